"""An MCP server as a source of tools."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from inspect import isroutine
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import ConfigurationError
from ..definition import AnyTool, Risk, ToolSource, check_risk, check_timeout
from .options import Address, Options, Stdio
from .pool import shared_server

if TYPE_CHECKING:
    import httpx2


class MCPServer(ToolSource):
    """The tools of an MCP server, reached at `url` or started as `command`. Put it in an agent's `tools`.

    `include`, `exclude`, `idempotent` and the keys of `risk` are the server's own names, or patterns such as `get_*`.
    `auth` is one of the MCP SDK's, or a function that gives the current token. Equal servers share a connection.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        auth: "httpx2.Auth | Callable[[], str | Awaitable[str]] | None" = None,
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
        idle_timeout: float = 300,
    ) -> None:
        if bool(url) == bool(command):
            raise ConfigurationError("An MCPServer takes either url= or command=.")
        if (args or env or cwd) if url else (headers or auth):
            raise ConfigurationError(
                "An MCPServer's headers= or auth= goes with url=; args=, env= and cwd= with command=."
            )
        if url and not url.lower().startswith(("http://", "https://")):
            raise ConfigurationError("An MCPServer's url starts with http:// or https://. For a program, use command=.")
        if isinstance(args, str):
            raise ConfigurationError("An MCPServer's args is a list, with one string for each argument.")
        for name, value in {**(headers or {}), **(env or {})}.items():
            if not isinstance(value, str):
                raise ConfigurationError(f"The value of {name} for an MCPServer is not a string. Is it set?")
        if auth is not None and not (callable(auth) or _is_http_auth(auth)):
            raise ConfigurationError(
                "An MCPServer's auth is an httpx2.Auth, such as those of mcp.client.oauth, or a function that gives "
                "a token. A token that never changes goes in headers=."
            )
        self._target: Address | Stdio
        if url:
            # A method is a new object each time that it is named, and equals only that of the same instance.
            self._target = Address(url, frozenset((headers or {}).items()), auth, auth if isroutine(auth) else id(auth))
        else:
            folder = str(cwd) if cwd else None
            self._target = Stdio(str(command), tuple(map(str, args)), frozenset((env or {}).items()), folder)
        risks = dict(risk) if isinstance(risk, Mapping) else {"*": risk}
        for each in risks.values():
            check_risk(each, repr(self))
        check_timeout(timeout, repr(self))
        check_timeout(idle_timeout, f"the idle connection of {self!r}")
        options = Options(
            target=self._target,
            prefix=f"{prefix}_" if prefix[-1:].isalnum() else prefix,
            include=_patterns(include),
            exclude=_patterns(exclude),
            idempotent=_patterns(idempotent),
            risks=tuple(risks.items()),
            timeout=timeout,
            idle_timeout=idle_timeout,
        )
        self._shared = shared_server(options)

    def __repr__(self) -> str:
        return f"MCPServer({self._target.label!r})"

    @property
    def is_listed(self) -> bool:
        """Whether the server has ever listed its tools. Until then, `tools()` is empty because they are unknown."""
        return self._shared.catalog.listing is not None

    async def tools(self) -> Sequence[AnyTool]:
        await (await self._shared.connection(holder=self)).freshen()
        return list(self._shared.catalog.tools.values())

    async def aclose(self) -> None:
        await self._shared.release(holder=self)


def _is_http_auth(auth: object) -> bool:
    import httpx2

    return isinstance(auth, httpx2.Auth)


def _patterns(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
