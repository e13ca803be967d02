"""Every error as `application/problem+json` (RFC 9457)."""

from http.client import responses
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from ..core.encoding import shorten, to_json
from ..core.errors import InvalidRequest, TreadleError, Unauthorized

MEDIA_TYPE = "application/problem+json"
MAX_FAULTS = 10
MAX_DETAIL = 4000  # it may quote what the client sent


class Problem(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str
    title: str
    status: int
    code: str = Field(description="Stable: branch on this.", examples=["thread_busy"])
    detail: str = Field(description="What to change.")


def _title(status: int) -> str:
    return responses.get(status, "Error")


def problem(status: int, code: str, detail: str, headers: dict[str, str] | None = None, **extra: Any) -> Response:
    body = {"type": "about:blank", "title": _title(status), "status": status, "code": code}
    return Response(to_json({**body, "detail": shorten(detail, MAX_DETAIL), **extra}), status, headers, MEDIA_TYPE)


def problem_of(error: TreadleError) -> Response:
    headers = {"Retry-After": str(error.retry_after)} if error.retry_after else {}
    if isinstance(error, Unauthorized):
        headers["WWW-Authenticate"] = "Bearer"
    if run_id := error.extra.get("run_id"):
        headers["X-Run-Id"] = run_id
    return problem(error.status, error.code, error.detail, headers, **error.extra)


def documented(*errors: type[TreadleError]) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {error.status: {"description": error.__doc__, "content": content} for error in errors}


def _fault(fault: dict[str, Any]) -> str:
    where = ".".join(map(str, fault["loc"][1:] or fault["loc"]))
    is_unknown = fault["type"] == "extra_forbidden"
    cause = "There is no such field; /docs lists them" if is_unknown else fault["msg"].removeprefix("Value error, ")
    if cause.startswith("Expected UploadFile"):
        cause = "Send it as a file, with a name (curl: -F file=@PATH)"
    return f"{where[:200]}: {cause}"


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(TreadleError)
    async def refused(_request: Request, error: TreadleError) -> Response:
        return problem_of(error)

    @app.exception_handler(RequestValidationError)
    async def malformed(_request: Request, error: RequestValidationError) -> Response:
        return problem_of(InvalidRequest("; ".join(map(_fault, error.errors()[:MAX_FAULTS]))))

    @app.exception_handler(HTTPException)
    async def raised(request: Request, error: HTTPException) -> Response:
        """An `HTTPException` comes from the router, or from the user's `authenticate`."""
        status, detail = error.status_code, str(error.detail)
        if status in (404, 405) and detail == _title(status):
            detail = f"There is no {request.method} at this path. /docs lists the routes."
        return problem(status, _title(status).lower().replace(" ", "_"), detail, dict(error.headers or {}))

    @app.exception_handler(Exception)
    async def crashed(_request: Request, error: Exception) -> Response:
        return problem_of(TreadleError(f"The request failed with {type(error).__name__}. The server's log has more."))
