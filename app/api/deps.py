"""What routes are given: the caller, and the service as that caller may use it."""

import hashlib
import json
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from ..core.encoding import from_json, nests_deeper, to_json
from ..core.errors import Forbidden, InvalidRequest, NotFound, TooLarge, Unauthorized, Unavailable
from ..core.records import is_name
from ..runtime.service import Runtime
from ..store.idempotency import IdempotencyKey
from .links import Links
from .problems import documented
from .service import Service

OPENS_BY_LINK = {"x-opens-by-link": True}
"""As a route's `openapi_extra`: a signed link to the object in its path stands in for credentials."""

Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[str | None, Query(description="The last page's `next_cursor`.")]
Key = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        pattern=r"^[ -~]{1,255}$",
        description="A repeat within a day gets the same object, on any replica.",
    ),
]


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


@dataclass
class Caller:
    owner: str
    runtime: Runtime
    links: Links
    request: Request

    def key(self, token: str | None, content: BaseModel | str | None) -> IdempotencyKey | None:
        """An idempotency key, tied to what this request asks for."""
        if token is None:
            return None
        # How the answer is to be delivered is not part of what is asked for.
        asked = content.model_dump(exclude={"stream", "background"}) if isinstance(content, BaseModel) else content
        whole = json.dumps([self.request.scope["route"].name, self.request.path_params, asked], sort_keys=True)
        return IdempotencyKey(token, hashlib.sha256(whole.encode()).hexdigest())


class JsonRequest(Request):
    async def json(self) -> Any:
        body, depth = await self.body(), service_of(self).settings.max_json_depth
        try:
            value = from_json(body.decode(json.detect_encoding(body)))
        except ValueError as error:
            if "recursion limit" not in str(error):
                raise InvalidRequest(f"The body is not valid JSON: {error}.", code="invalid_json") from None
        else:
            if body.count(b"[") + body.count(b"{") <= depth or not nests_deeper(value, depth):
                return value
        raise InvalidRequest(f"The body nests more than {depth} levels (TREADLE_MAX_JSON_DEPTH).", code="json_too_deep")


class GuardedRoute(APIRoute):
    """Finds out who is asking before any of the body is read."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(plain: Request) -> Response:
            request = JsonRequest(plain.scope, plain.receive)
            request.scope["treadle.owner"] = await self._owner(request)
            for name, value in request.path_params.items():
                if not is_name(value):
                    raise NotFound.of(name.removesuffix("_id"), value[:255])
            return await handle(request)

        return guarded

    async def _owner(self, request: Request) -> str:
        service = service_of(request)
        opens_by_link = service.access.is_on and OPENS_BY_LINK.items() <= (self.openapi_extra or {}).items()
        if (
            opens_by_link
            and "authorization" not in request.headers
            and (signature := request.query_params.get("signature"))
        ):
            return service.signer.owner_of(signature, *request.path_params.values())
        return await service.access.owner(request)


def guarded_router(tag: str) -> APIRouter:
    errors = Unauthorized, Forbidden, NotFound, TooLarge, InvalidRequest, Unavailable
    return APIRouter(route_class=GuardedRoute, tags=[tag], responses=documented(*errors))


async def _caller(request: Request) -> Caller:
    service, owner = service_of(request), request.scope["treadle.owner"]
    signer = service.signer if service.access.is_on else None
    return Caller(owner, service.runtime, Links(request.scope.get("root_path", ""), owner, signer), request)


Me = Annotated[Caller, Depends(_caller)]


def respond(body: BaseModel, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Our own objects need no second validation on their way out."""
    return Response(to_json(body), status, headers, "application/json")
