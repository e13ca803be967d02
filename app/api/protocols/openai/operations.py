"""What each endpoint does."""

from typing import TypeVar

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError

from ....agent.runnable import Runnable
from ....core.encoding import to_json
from ....core.records import JsonObject
from ....service.agents import visible_agents
from ...deps import Caller
from ...sse import event_stream
from .answer import Answer, stored_response
from .answering import answer_to, chosen_model
from .chat_input import ChatBody
from .chat_output import ChatStream, completion
from .compaction import compact
from .responses_input import EVENTS, ResponsesBody
from .responses_output import ResponseStream, response
from .retelling import Retelling

B = TypeVar("B", bound=BaseModel)


def _checked(kind: type[B], sent: JsonObject) -> B:
    """Refused as FastAPI would refuse it."""
    try:
        return kind.model_validate(sent)
    except ValidationError as error:
        raise RequestValidationError([{**each, "loc": ("body", *each["loc"])} for each in error.errors()]) from None
    finally:
        sent.clear()  # FastAPI holds on to it for as long as the answer takes, and it may have large files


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


async def list_models(me: Caller) -> Response:
    return _json({"object": "list", "data": list(map(_model, await visible_agents(me.runtime, me.principal)))})


async def get_model(me: Caller, model: str) -> Response:
    return _json(_model(await chosen_model(me, model)))


async def create_chat_completion(me: Caller, sent: JsonObject, key: str | None) -> Response:
    body = _checked(ChatBody, sent)
    answer = await answer_to(me, body.ask(), key)
    body.messages.clear()  # they may hold large files
    if body.stream:
        stream = ChatStream(me, answer, with_usage=bool(body.stream_options.get("include_usage")))
        return event_stream(stream.frames(), _headers(answer))
    if (told := await _whole(me, answer)).error:
        raise told.error
    return _json(completion(told), answer)


async def create_response(me: Caller, sent: JsonObject, key: str | None) -> Response:
    body = _checked(ResponsesBody, sent)
    answer = await answer_to(me, body.ask(), key)
    body.input = []  # it may hold large files
    if body.stream:
        return event_stream(ResponseStream(me, answer, with_events=EVENTS in body.include).frames(), _headers(answer))
    if body.background:
        return _json(response(Retelling(me, answer), "queued"), answer)
    if (told := await _whole(me, answer)).error and told.error.code != "run_cancelled":
        raise told.error
    return _json(response(told), answer)


async def compact_response(me: Caller, sent: JsonObject) -> Response:
    body = _checked(ResponsesBody, sent)
    instructions, body.instructions = body.instructions, None
    ask = body.ask()
    if instructions:
        ask.ignored["instructions"] = "They would say how to summarise, and nothing is summarised."
    return _json(await compact(me, ask))


async def get_response(me: Caller, response_id: str, stream: bool, starting_after: int, include: list[str]) -> Response:
    answer = await stored_response(me, response_id)
    if not stream:
        return _json(await _as_it_stands(me, answer), answer)
    events = ResponseStream(me, answer, after=starting_after, with_events=EVENTS in include)
    return event_stream(events.frames(), _headers(answer))


async def cancel_response(me: Caller, response_id: str) -> Response:
    """One that has ended stays as it is, and so does the run that a later response has carried on."""
    answer = await stored_response(me, response_id)
    if (whole := await _as_it_stands(me, answer))["status"] in ("queued", "in_progress"):
        await me.runtime.runs.cancel(me.owner, answer.run_id)
        whole = await _as_it_stands(me, answer)
    return _json(whole, answer)
