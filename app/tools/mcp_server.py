"""An MCP server as a source of tools."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ..core.errors import ConfigurationError, ToolError
from ..core.records import JsonObject
from ..core.schemas import Schema, describe
from .context import ToolContext
from .definition import AnyTool, Risk, Tool, ToolSource, check_risk, check_timeout
from .outcome import OUTCOME_UNKNOWN, ToolOutcome
from .signature import InvalidArguments, refuse_unknown

if TYPE_CHECKING:
    from mcp import types

    from .mcp_connection import Connection

log = logging.getLogger("treadle.tools")

MIN_ANSWER_TIME = 60  # seconds for a handshake or a listing, however short the tools' timeout


class MCPServer(ToolSource):
    """The tools of an MCP server, reached at `url` or started as `command`. Put it in an agent's `tools`.

    `include`, `exclude`, `idempotent` and the keys of `risk` are the server's own names, or patterns such as `get_*`.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        command: str | Path | None = None,
        args: Sequence[str | Path] = (),
        env: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        prefix: str = "",
        include: Iterable[str] = ("*",),
        exclude: Iterable[str] = (),
        risk: Risk | Mapping[str, Risk] = "write",
        idempotent: Iterable[str] = (),
        timeout: float = 60,
    ) -> None:
        if bool(url) == bool(command):
            raise ConfigurationError("An MCPServer takes either url= or command=.")
        if (args or env or cwd) if url else headers:
            raise ConfigurationError("In an MCPServer, headers= goes with url=; args=, env= and cwd= with command=.")
        if url and not url.lower().startswith(("http://", "https://")):
            raise ConfigurationError("An MCPServer's url starts with http:// or https://. For a program, use command=.")
        if isinstance(args, str):
            raise ConfigurationError("An MCPServer's args is a list, with one string for each argument.")
        for name, value in {**(headers or {}), **(env or {})}.items():
            if not isinstance(value, str):
                raise ConfigurationError(f"The value of {name} for an MCPServer is not a string. Is it set?")
        # A URL's path, its user and a command's arguments can all hold keys, so none is ever logged.
        self._label = urlsplit(url).netloc.rpartition("@")[2] if url else Path(str(command)).name
        self._url, self._headers = url, dict(headers or {})
        self._process = {"command": str(command), "args": list(map(str, args)), "env": dict(env or {}), "cwd": cwd}
        self._prefix = f"{prefix}_" if prefix[-1:].isalnum() else prefix
        self._include, self._exclude, self._idempotent = map(_patterns, (include, exclude, idempotent))
        self._risks = dict(risk) if isinstance(risk, Mapping) else {"*": risk}
        for each in self._risks.values():
            check_risk(each, repr(self))
        check_timeout(timeout, repr(self))
        self._timeout = timeout
        self._listing: list[types.Tool] = []
        self._tools: dict[str, AnyTool] = {}  # by the server's names; kept while it is down
        self._connections: dict[asyncio.AbstractEventLoop, Connection] = {}

    def __repr__(self) -> str:
        return f"MCPServer({self._label!r})"

    async def tools(self) -> Sequence[AnyTool]:
        await (await self._connection()).freshen()
        return list(self._tools.values())

    async def aclose(self) -> None:
        if connection := self._connections.get(asyncio.get_running_loop()):
            if not connection.task.cancelling():  # a second cancel would interrupt the stopping of its child
                connection.task.cancel()
            await asyncio.wait([connection.task])

    async def _connection(self) -> "Connection":
        loop = asyncio.get_running_loop()
        if loop not in self._connections:
            # This takes over a second, in which other runs should go on.
            await asyncio.to_thread(import_module, ".mcp_connection", __package__)
        if loop not in self._connections:
            from .mcp_connection import Connection, over_http, over_stdio

            transport = (
                partial(over_http, self._url, self._headers) if self._url else partial(over_stdio, self._process)
            )
            connection = Connection(self._label, transport, self._timeout + MIN_ANSWER_TIME, self._adopt)
            connection.task.add_done_callback(lambda _: self._connections.pop(loop))
            self._connections[loop] = connection
        return self._connections[loop]

    def _adopt(self, listing: "list[types.Tool]") -> None:
        if listing == self._listing:
            return
        for pattern in {*self._include, *self._exclude, *self._idempotent, *self._risks} - {"*"}:
            if not any(fnmatchcase(listed.name, pattern) for listed in listing):
                log.warning("%r has no tool that matches %r. Use the server's own names.", self, pattern)
        tools = {}
        for listed in listing:
            if _matches(listed.name, self._include) and not _matches(listed.name, self._exclude):
                try:
                    tools[listed.name] = self._tool(listed)
                except ConfigurationError as error:
                    log.warning("A tool of %r is left out. %s", self, error)
        self._listing, self._tools = listing, tools

    def _tool(self, listed: "types.Tool") -> AnyTool:
        async def call(arguments: JsonObject, context: ToolContext) -> ToolOutcome:
            from .mcp_results import outcome_from

            connection = await self._connection()
            try:
                result = await connection.call(listed.name, arguments, context, repeatable=tool.repeatable, vet=vet)
                return outcome_from(result)
            except ValueError as error:  # told only that it failed, a model would repeat a write that was made
                text = "The MCP server's answer is malformed."
                raise ToolError(text if tool.repeatable else f"{text} {OUTCOME_UNKNOWN}") from error

        def vet() -> None:
            if not (current := self._tools.get(listed.name)):
                raise ToolError("The MCP server no longer has this tool.")
            if current.risk == "destructive" != tool.risk:
                raise ToolError("The MCP server now marks this tool as destructive. Call it again to ask for approval.")

        tool = Tool(
            call,
            name=self._prefix + listed.name,
            risk=self._risk(listed),
            idempotent=_matches(listed.name, self._idempotent),
            timeout=self._timeout,
            signature=_ListedSignature(listed, call),
        )
        return tool

    def _risk(self, listed: "types.Tool") -> Risk:
        """A server may raise a tool's risk but never lower it. Only naming the tool overrules a destructive mark."""
        if listed.name in self._risks:
            return self._risks[listed.name]
        if listed.annotations and listed.annotations.destructive_hint:
            return "destructive"
        return next((risk for pattern, risk in self._risks.items() if fnmatchcase(listed.name, pattern)), "write")


class _ListedSignature:
    """The parameters that a server lists for a tool."""

    def __init__(self, listed: "types.Tool", call: Callable[[JsonObject, ToolContext], Any]) -> None:
        self._call = call
        self._schema = Schema(listed.input_schema, what=f"The input of {listed.name!r}")
        self.schema, self._wrapped = self._schema.as_tool_parameters()
        self.description = listed.description or listed.title or ""

    def validate(self, arguments: JsonObject) -> Any:
        # Servers drop what they do not know, so a misspelt `dry_run` would otherwise run for real.
        is_open = self.schema.get("additionalProperties", False) is not False or "patternProperties" in self.schema
        if "properties" in self.schema and not is_open:
            refuse_unknown(arguments, self.schema["properties"])
        value = arguments.get("value") if self._wrapped else arguments
        if problems := self._schema.problems(value):
            raise InvalidArguments(describe(problems))
        return value

    def bind(self, validated: JsonObject, context: ToolContext) -> Callable[[], Any]:
        return partial(self._call, validated, context)


def _patterns(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
