"""What every request passes before it is routed."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..core.errors import Forbidden, TooLarge, TreadleError
from .large_bodies import LargeBodies
from .origins import is_foreign
from .problems import problem_of
from .service import Service

FORWARDING_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via")
MULTIPART_OVERHEAD = 16 * 1024


def is_loopback(host: str | None) -> bool:
    try:
        address = ip_address(host or "")
    except ValueError:
        return host is not None and host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Gate:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._service, self._settings = service, service.settings
        self._app = LargeBodies(app)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            try:
                if not self._service.access.is_on:
                    self._check_local(scope, headers)
                receive = self._limit_body(headers, receive)
                await self._service.start()
            except TreadleError as error:
                await problem_of(error)(scope, receive, send)
                return
        await self._app(scope, receive, send)

    def _check_local(self, scope: Scope, headers: Headers) -> None:
        """Without authentication, nothing may reach us through the network, a proxy, or another site's page."""
        if not is_loopback((scope.get("client") or [None])[0]):
            cause = "it comes from another machine"
        # A bare nginx adds no header, but unlike any browser it speaks HTTP/1.0.
        elif scope["http_version"] == "1.0" or any(name in headers for name in FORWARDING_HEADERS):
            cause = "it came through a proxy"
        elif not is_loopback(_hostname(headers.get("host", ""))):
            cause = "its Host is not a loopback address"
        elif is_foreign(headers, self._settings.cors_origins):
            cause = "its Origin is not in TREADLE_CORS_ORIGINS"
        else:
            return
        detail = f"Without TREADLE_API_KEYS or a JWT setting only local requests are served, and {cause}."
        raise Forbidden(detail, code="local_only")

    def _limit_body(self, headers: Headers, receive: Receive) -> Receive:
        if headers.get("content-type", "").lower().startswith("multipart/"):
            limit, slack, name = self._settings.max_attachment_bytes, MULTIPART_OVERHEAD, "attachment"
        else:
            limit, slack, name = self._settings.max_body_bytes, 0, "body"

        def check(size: int) -> None:
            if size > limit + slack:
                detail = f"The {name} is over the limit of {limit} bytes (TREADLE_MAX_{name.upper()}_BYTES)."
                raise TooLarge(detail, code=f"{name}_too_large")

        if (declared := headers.get("content-length", "")).isdecimal():
            check(int(declared))
            return receive
        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            check(received)
            return message

        return counting


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
