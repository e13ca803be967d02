"""What routes are given: the caller, and the service as that caller may use it."""

import hashlib
import json
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from ..core.encoding import to_json
from ..core.errors import Forbidden, InvalidRequest, NotFound, TooLarge, Unauthorized, Unavailable, UnsupportedMediaType
from ..core.identity import ADMIN_ROLE, OPERATOR, Principal, tenant_of, user_of
from ..service.runtime import Runtime
from ..store.idempotency import IdempotencyKey
from .auth import offered_link
from .json_body import JsonRequest
from .links import SIGNATURE, Grant, Links, link_subject
from .problems import documented
from .repeats import KEY_PATTERN, once
from .service import Service
from .shape import Shape, unreadable_body

OPENS_BY_LINK = {"x-opens-by-link": True}
"""As a route's `openapi_extra`: a signed link to the object in its path stands in for credentials."""
CHECKS_OWN_LINK = {"x-checks-own-link": True}
"""The same, for a route that checks the signature itself. Its caller is then nobody, and is not trusted."""

Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[str | None, Query(description="The last page's `next_cursor`.")]
NameFilter = Annotated[str | None, Query(pattern=r"^[^\x00-\x1f\x7f]{1,255}$")]
Key = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        pattern=KEY_PATTERN,
        description="A repeat within a day gets the same object, on any replica.",
    ),
]


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


@dataclass
class Caller:
    principal: Principal
    is_trusted: bool  # a service key or the local user, and so no end user
    runtime: Runtime
    links: Links
    request: Request

    @property
    def owner(self) -> str:
        return self.principal.owner

    @property
    def is_operator(self) -> bool:
        return _is_operator(self.principal, self.is_trusted)

    def tenant_filter(self, asked: str | None = None) -> str | None:
        """The tenant that an operator's request is about: their own if they have one, or else the one `asked` for."""
        if self.principal.tenant and asked not in (None, self.principal.tenant):
            raise Forbidden("You are an operator of your own tenant only.", code="other_tenant")
        return self.principal.tenant or asked

    def oversees(self, owner: str) -> bool:
        """Whether the caller is an operator who may see that owner's data."""
        return self.is_operator and self.principal.tenant in (None, tenant_of(owner))

    def key(self, token: str | None, content: BaseModel | str | None) -> IdempotencyKey | None:
        """An idempotency key, tied to what this request asks for."""
        if token is None:
            return None
        # How the answer is to be delivered is not part of what is asked for.
        asked = content.model_dump(exclude={"stream", "background"}) if isinstance(content, BaseModel) else content
        whole = json.dumps([self.request.scope["route"].name, self.request.path_params, asked], sort_keys=True)
        return IdempotencyKey(token, hashlib.sha256(whole.encode()).hexdigest())


def _is_operator(principal: Principal, is_trusted: bool) -> bool:
    return (is_trusted and principal.id is None) or ADMIN_ROLE in principal.roles


class GuardedRoute(APIRoute):
    """Finds out who is asking, and refuses what the route does not take, before any of the body is read."""

    @property
    def is_for_operators(self) -> bool:
        return _depends_on(self.dependant, _operator)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        opens_by_link = OPENS_BY_LINK.items() <= (self.openapi_extra or {}).items()
        checks_own_link = CHECKS_OWN_LINK.items() <= (self.openapi_extra or {}).items()
        shape, is_for_operators = Shape(self, opens_by_link or checks_own_link), self.is_for_operators
        # A route that takes the key as a parameter stores it with what it makes.
        has_key = any(field.alias == "Idempotency-Key" for field in self.dependant.header_params)
        is_repeated_whole = not has_key and "GET" not in (self.methods or ())

        async def guarded(plain: Request) -> Response:
            service = service_of(plain)
            request = JsonRequest(plain, service.settings)
            if opens_by_link and service.access.is_on and (signature := offered_link(request)):
                grant = service.signer.verify(signature, link_subject(request.path_params))
                principal, is_trusted = Principal(user_of(grant.owner), tenant_of(grant.owner)), False
            elif checks_own_link and SIGNATURE in request.query_params:
                principal, is_trusted, grant = Principal(None), False, Grant(OPERATOR)
            else:
                principal, is_trusted = await service.access.identify(request)
                grant = Grant(principal.owner)
                if principal.id:
                    service.runtime.on_caller(principal, service.access.tells_roles(request, is_trusted))
            request.scope["treadle.caller"] = principal, is_trusted, grant
            request.scope["treadle.owner"] = principal.owner
            if is_for_operators and not _is_operator(principal, is_trusted):
                detail = f"This takes a service key that acts for no user, or the role {ADMIN_ROLE}."
                raise Forbidden(detail, code="operator_required")
            shape.check(request)
            try:
                if is_repeated_whole and "idempotency-key" in request.headers:
                    return await once(service.runtime.database, principal.owner, request, handle)
                return await handle(request)
            except HTTPException as error:
                raise unreadable_body(error) from None

        return guarded


def guarded_router(tag: str) -> APIRouter:
    errors = Unauthorized, Forbidden, NotFound, TooLarge, UnsupportedMediaType, InvalidRequest, Unavailable
    return APIRouter(route_class=GuardedRoute, tags=[tag], responses=documented(*errors))


async def _caller(request: Request) -> Caller:
    service, (principal, is_trusted, grant) = service_of(request), request.scope["treadle.caller"]
    signer = service.signer if service.access.is_on else None
    prefix = request.scope.get("root_path", "").rstrip("/")
    return Caller(principal, is_trusted, service.runtime, Links(prefix, grant, signer), request)


async def _operator(request: Request) -> Caller:
    """`GuardedRoute` knows a route by this, and has refused everyone else."""
    return await _caller(request)


def _depends_on(dependant: Dependant, call: object) -> bool:
    return dependant.call is call or any(_depends_on(each, call) for each in dependant.dependencies)


Me = Annotated[Caller, Depends(_caller)]
Operator = Annotated[Caller, Depends(_operator)]
"""A service key that acts for no user, the local user, or a principal with the role `treadle:admin`.

One who has a tenant is confined to it: go by `tenant_filter` in a list, and by `oversees` for one object.
"""


def respond(body: BaseModel, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Our own objects need no second validation on their way out."""
    return Response(to_json(body), status, headers, "application/json")
