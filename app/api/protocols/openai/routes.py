"""The endpoints. They are left out of our OpenAPI document, since OpenAI's describes them.

Each imports its work when it is first called, so that a service which has no such clients starts sooner.
"""

from typing import Annotated

from fastapi import Query, Response, WebSocket

from ....core.records import JsonObject
from ...deps import Key, Me, guarded_router
from ...json_body import TAKES_HISTORY
from .errors import PREFIX

router = guarded_router("openai")
router.prefix, router.include_in_schema = PREFIX, False


@router.get("/models")
async def list_models(me: Me) -> Response:
    from . import operations

    return await operations.list_models(me)


@router.get("/models/{model}")
async def get_model(model: str, me: Me) -> Response:
    from . import operations

    return await operations.get_model(me, model)


@router.post("/chat/completions", openapi_extra=TAKES_HISTORY)
async def create_chat_completion(body: JsonObject, me: Me, key: Key = None) -> Response:
    from . import operations

    return await operations.create_chat_completion(me, body, key)


@router.post("/responses", openapi_extra=TAKES_HISTORY)
async def create_response(body: JsonObject, me: Me, key: Key = None) -> Response:
    from . import operations

    return await operations.create_response(me, body, key)


@router.post("/responses/compact", openapi_extra=TAKES_HISTORY)
async def compact_response(body: JsonObject, me: Me) -> Response:
    from . import operations

    return await operations.compact_response(me, body)


@router.get("/responses/{response_id}")
async def get_response(
    response_id: str,
    me: Me,
    stream: bool = False,
    starting_after: Annotated[int, Query(ge=-1)] = -1,
    include: Annotated[list[str] | None, Query(alias="include[]")] = None,
    include_obfuscation: bool = False,
) -> Response:
    from . import operations

    return await operations.get_response(me, response_id, stream, starting_after, include or [])


@router.post("/responses/{response_id}/cancel")
async def cancel_response(response_id: str, me: Me) -> Response:
    from . import operations

    return await operations.cancel_response(me, response_id)


async def serve(socket: WebSocket) -> None:
    from . import websocket

    await websocket.serve(socket)


router.add_api_websocket_route("/responses", serve)
