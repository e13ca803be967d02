"""The tools that an MCP server lists, as our tools."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Any

from ...core.errors import ConfigurationError, ToolError
from ...core.records import JsonObject
from ...core.schemas import Schema, describe
from ..arguments import as_meant
from ..context import ToolContext
from ..definition import AnyTool, Risk, Tool
from ..outcome import OUTCOME_UNKNOWN, ToolOutcome
from ..signature import InvalidArguments, refuse_unknown
from .options import Options

if TYPE_CHECKING:
    from mcp import types

    from .connection import Connection

log = logging.getLogger("treadle.tools")


class Catalog:
    def __init__(self, options: Options, connection: "Callable[[], Awaitable[Connection]]") -> None:
        self._options, self._connection = options, connection
        self._label, self._risks = options.target.label, dict(options.risks)
        self.listing: list[types.Tool] | None = None  # until the server first answers
        self.tools: dict[str, AnyTool] = {}  # by the server's names; kept while it is down

    def adopt(self, listing: "list[types.Tool]") -> None:
        if listing == self.listing:
            return
        options = self._options
        for pattern in {*options.include, *options.exclude, *options.idempotent, *self._risks} - {"*"}:
            if not any(fnmatchcase(listed.name, pattern) for listed in listing):
                log.warning("The MCP server %s has no tool that matches %r. Use its own names.", self._label, pattern)
        tools = {}
        for listed in listing:
            if _matches(listed.name, options.include) and not _matches(listed.name, options.exclude):
                try:
                    tools[listed.name] = self._tool(listed)
                except ConfigurationError as error:
                    log.warning("A tool of the MCP server %s is left out. %s", self._label, error)
        self.listing, self.tools = listing, tools

    def _tool(self, listed: "types.Tool") -> AnyTool:
        async def call(arguments: JsonObject, context: ToolContext) -> ToolOutcome:
            from .results import outcome_from

            connection = await self._connection()
            try:
                result = await connection.call(listed.name, arguments, context, repeatable=tool.repeatable, vet=vet)
                return outcome_from(result)
            except ValueError as error:  # told only that it failed, a model would repeat a write that was made
                text = "The MCP server's answer is malformed."
                raise ToolError(text if tool.repeatable else f"{text} {OUTCOME_UNKNOWN}") from error

        def vet() -> None:
            if not (current := self.tools.get(listed.name)):
                raise ToolError("The MCP server no longer has this tool.")
            if current.risk == "destructive" != tool.risk:
                raise ToolError("The MCP server now marks this tool as destructive. Call it again to ask for approval.")

        tool = Tool(
            call,
            name=self._options.prefix + listed.name,
            risk=self._risk(listed),
            idempotent=_matches(listed.name, self._options.idempotent),
            timeout=self._options.timeout,
            signature=_ListedSignature(listed, call),
        )
        return tool

    def _risk(self, listed: "types.Tool") -> Risk:
        """A server may raise a tool's risk but never lower it. Only naming the tool overrules a destructive mark."""
        if listed.name in self._risks:
            return self._risks[listed.name]
        if listed.annotations and _is_destructive(listed.annotations):
            return "destructive"
        return next((risk for pattern, risk in self._risks.items() if fnmatchcase(listed.name, pattern)), "write")


def _is_destructive(hints: "types.ToolAnnotations") -> bool:
    """In the protocol, a tool that is not read-only is destructive unless it says otherwise. A title is no hint."""
    given = (hints.read_only_hint, hints.destructive_hint, hints.idempotent_hint, hints.open_world_hint)
    return any(each is not None for each in given) and not hints.read_only_hint and hints.destructive_hint is not False


class _ListedSignature:
    """The parameters that a server lists for a tool."""

    def __init__(self, listed: "types.Tool", call: Callable[[JsonObject, ToolContext], Any]) -> None:
        self._call = call
        self._schema = Schema(listed.input_schema, what=f"The input of {listed.name!r}")
        self.schema, self._wrapped = self._schema.as_tool_parameters()
        self.description = listed.description or listed.title or (listed.annotations and listed.annotations.title) or ""

    def validate(self, arguments: JsonObject) -> Any:
        # Servers drop what they do not know, so a misspelt `dry_run` would otherwise run for real.
        is_open = self.schema.get("additionalProperties", False) is not False or "patternProperties" in self.schema
        if "properties" in self.schema and not is_open:
            refuse_unknown(arguments, self.schema["properties"])
        value = arguments.get("value") if self._wrapped else arguments
        if self._schema.problems(value):
            value = as_meant(value, self._schema.json)
            if problems := self._schema.problems(value):
                raise InvalidArguments(describe(problems))
        return value

    def bind(self, validated: JsonObject, context: ToolContext) -> Callable[[], Any]:
        return partial(self._call, validated, context)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
