"""Errors in OpenAI's shape."""

import re

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ....core.encoding import from_json, to_json
from ....core.errors import InvalidRequest, TreadleError
from ....core.records import JsonObject
from ...problems import MEDIA_TYPE

PREFIX = "/v1"
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_FIELD = re.compile(r"([a-z_]+(?:\.\w+)*): ")  # an error about one field begins with that field's name
_NATIVE_FIELDS = {"client_tools": "tools", "tool_call_limit": "max_tool_calls"}


class AnswerFailed(TreadleError):
    """The request was accepted, but has no answer."""


def invalid(field: str, why: str, code: str = "invalid_value") -> InvalidRequest:
    return InvalidRequest(f"{field}: {why}", code=code)


def error_object(status: int, code: str, message: str) -> JsonObject:
    field = named[1] if (named := _FIELD.match(message)) else None
    kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {"message": message, "type": kind, "param": field and _NATIVE_FIELDS.get(field, field), "code": code}


class OpenAIErrors:
    """Rewrites the problems that are sent under `/v1`, so that those of the gate and the router are included."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_ours = scope["type"] == "http" and scope["path"].removeprefix(scope.get("root_path", "")).startswith(
            f"{PREFIX}/"
        )
        await self._app(scope, receive, _rewriting(send) if is_ours else send)


def _rewriting(send: Send) -> Send:
    start: Message | None = None

    async def rewrite(message: Message) -> None:
        nonlocal start
        if start:
            problem, headers = from_json(message["body"]), MutableHeaders(scope=start)
            start["status"] = status = 400 if start["status"] == 422 else start["status"]
            body = to_json({"error": error_object(status, problem["code"], problem["detail"])})
            headers.update({"content-type": "application/json", "content-length": str(len(body))})
            if "x-run-id" in headers and "retry-after" not in headers:
                headers["x-should-retry"] = "false"  # the run has failed, and another would repeat its tools
            await send(start)
            await send({**message, "body": body})
        elif message.get("status", 0) >= 400 and (b"content-type", MEDIA_TYPE.encode()) in message["headers"]:
            start = message
        else:
            await send(message)

    return rewrite
