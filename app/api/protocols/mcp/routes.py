"""The endpoints. They are left out of our OpenAPI document, since MCP's specification describes them."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response

from ....core.errors import NotFound, Unauthorized
from ....core.records import JsonObject
from ...deps import GuardedRoute, Key, Me, service_of
from ...origins import foreign_origin, is_foreign
from ...problems import problem_of
from ..addresses import own_address

PATH = "/mcp"
METADATA = "/.well-known/oauth-protected-resource"


class _Challenging(GuardedRoute):
    """Tells a client that has no token where to learn how to get one."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def challenging(request: Request) -> Response:
            try:
                return await handle(request)
            except Unauthorized as error:
                response = problem_of(error)
                response.headers["WWW-Authenticate"] += f' resource_metadata="{own_address(request)}{METADATA}{PATH}"'
                return response

        return challenging


async def serve_mcp(me: Me, key: Key = None) -> Response:
    from .transport import respond

    origins = me.runtime.settings.cors_origins
    if "*" not in origins and is_foreign(me.request.headers, origins):
        raise foreign_origin()
    return await respond(me, key)


async def describe_protected_resource(request: Request) -> JsonObject:
    """RFC 9728."""
    service = service_of(request)
    if not service.access.is_on:
        raise NotFound("Authentication is off, so no token is needed.")
    issuers = service.settings.jwt_issuer
    return {
        "resource": own_address(request) + PATH,
        "bearer_methods_supported": ["header"],
        **({"authorization_servers": issuers} if issuers else {}),
    }


router = APIRouter(include_in_schema=False)
for _method in ("GET", "POST"):
    router.add_api_route(PATH, serve_mcp, methods=[_method], route_class_override=_Challenging)
for _path in (METADATA, METADATA + PATH):
    router.add_api_route(_path, describe_protected_resource)
