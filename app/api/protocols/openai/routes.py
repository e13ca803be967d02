"""The endpoints. They are left out of our OpenAPI document, since OpenAI's describes them."""

from typing import Annotated

from fastapi import Query, Response

from ....agent.runnable import Runnable
from ....core.encoding import to_json
from ....core.records import JsonObject
from ....service.agents import visible_agents
from ...deps import Caller, Key, Me, guarded_router
from ...json_body import TAKES_HISTORY
from ...sse import event_stream
from . import websocket
from .answer import Answer, stored_response
from .answering import answer_to, chosen_model
from .chat_input import ChatBody
from .chat_output import ChatStream, completion
from .compaction import compact
from .errors import PREFIX
from .responses_input import EVENTS, ResponsesBody
from .responses_output import ResponseStream, response
from .retelling import Retelling

router = guarded_router("openai")
router.prefix, router.include_in_schema = PREFIX, False
router.add_api_websocket_route("/responses", websocket.serve)


def _headers(answer: Answer) -> dict[str, str]:
    return {"X-Run-Id": answer.run_id}


def _json(body: JsonObject, answer: Answer | None = None) -> Response:
    return Response(to_json(body), headers=_headers(answer) if answer else None, media_type="application/json")


def _model(agent: Runnable) -> JsonObject:
    return {"id": agent.name, "object": "model", "created": 0, "owned_by": "treadle"}


async def _whole(me: Caller, answer: Answer) -> Retelling:
    await (told := Retelling(me, answer)).wait()
    return told


async def _as_it_stands(me: Caller, answer: Answer) -> JsonObject:
    told = Retelling(me, answer)
    return response(told, "in_progress" if await told.recall() else "queued")


@router.get("/models")
async def list_models(me: Me) -> Response:
    return _json({"object": "list", "data": list(map(_model, await visible_agents(me.runtime, me.principal)))})


@router.get("/models/{model}")
async def get_model(model: str, me: Me) -> Response:
    return _json(_model(await chosen_model(me, model)))


@router.post("/chat/completions", openapi_extra=TAKES_HISTORY)
async def create_chat_completion(body: ChatBody, me: Me, key: Key = None) -> Response:
    answer = await answer_to(me, body.ask(), key)
    body.messages.clear()  # they may hold large files
    if body.stream:
        stream = ChatStream(me, answer, with_usage=bool(body.stream_options.get("include_usage")))
        return event_stream(stream.frames(), _headers(answer))
    if (told := await _whole(me, answer)).error:
        raise told.error
    return _json(completion(told), answer)


@router.post("/responses", openapi_extra=TAKES_HISTORY)
async def create_response(body: ResponsesBody, me: Me, key: Key = None) -> Response:
    answer = await answer_to(me, body.ask(), key)
    body.input = []  # it may hold large files
    if body.stream:
        return event_stream(ResponseStream(me, answer, with_events=EVENTS in body.include).frames(), _headers(answer))
    if body.background:
        return _json(response(Retelling(me, answer), "queued"), answer)
    if (told := await _whole(me, answer)).error and told.error.code != "run_cancelled":
        raise told.error
    return _json(response(told), answer)


@router.post("/responses/compact", openapi_extra=TAKES_HISTORY)
async def compact_response(body: ResponsesBody, me: Me) -> Response:
    body.instructions = None  # they would say how to summarise, and nothing is left out
    return _json(await compact(me, body.ask()))


@router.get("/responses/{response_id}")
async def get_response(
    response_id: str,
    me: Me,
    stream: bool = False,
    starting_after: Annotated[int, Query(ge=-1)] = -1,
    include: Annotated[list[str] | None, Query(alias="include[]")] = None,
    include_obfuscation: bool = False,
) -> Response:
    answer = await stored_response(me, response_id)
    if not stream:
        return _json(await _as_it_stands(me, answer), answer)
    events = ResponseStream(me, answer, after=starting_after, with_events=EVENTS in (include or ()))
    return event_stream(events.frames(), _headers(answer))


@router.post("/responses/{response_id}/cancel")
async def cancel_response(response_id: str, me: Me) -> Response:
    """One that has ended stays as it is, and so does the run that a later response has carried on."""
    answer = await stored_response(me, response_id)
    if (whole := await _as_it_stands(me, answer))["status"] in ("queued", "in_progress"):
        await me.runtime.runs.cancel(me.owner, answer.run_id)
        whole = await _as_it_stands(me, answer)
    return _json(whole, answer)
