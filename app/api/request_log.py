"""One log line for each request, under an id that the client is told."""

import logging
import re
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..core.records import ms_since, new_id
from ..telemetry.logs import about

log = logging.getLogger("treadle.requests")

USABLE_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
POLLED = {"health", "ready", "metrics"}  # routes that would drown out the rest


class RequestLog:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        offered = Headers(scope=scope).get("x-request-id", "")
        request_id = offered if USABLE_ID.fullmatch(offered) else new_id("req")
        fields: dict[str, object] = {}
        started = time.monotonic()

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id.encode())]
                fields["status"] = message["status"]
                if run_id := Headers(raw=message["headers"]).get("x-run-id"):
                    fields["run_id"] = run_id
            await send(message)

        with about(request_id=request_id):
            try:
                await self._app(scope, receive, send_with_id)
            except Exception:  # the client has had its 500; the server would log this without the id
                log.exception("The request failed.")
            finally:
                fields["duration_ms"] = ms_since(started)
                is_routine = fields.get("status") == 200 and getattr(scope.get("route"), "name", None) in POLLED
                level = logging.DEBUG if is_routine else logging.INFO
                log.log(level, "%s %s", scope["method"], scope["path"], extra={"fields": fields})
