"""The protocols' endpoints."""

from typing import Annotated, Any

from fastapi import Query, Response

from ...core.errors import Conflict, TooMany
from ...service.agents import choose_agent
from ..deps import Cursor, Limit, Me, guarded_router, respond
from ..json_body import TAKES_HISTORY
from ..openapi import described_headers, event_content
from ..problems import documented
from .ag_ui_input import AgUiInput
from .ag_ui_stream import AgUiStream
from .ai_sdk_input import AiSdkInput
from .ai_sdk_regenerate import with_its_question
from .ai_sdk_stream import AiSdkStream
from .chat import Chat, latest_answer
from .stored_history import AgUiHistory, AiSdkHistory, StoredHistory

router = guarded_router("protocols")

_STREAM = {
    "description": "The protocol's events.",
    "content": event_content(),
    "headers": described_headers("X-Run-Id"),
}
_ANSWERS: dict[int | str, dict[str, Any]] = {200: _STREAM, **documented(Conflict, TooMany)}
# The SDK's requests do not say which version sent them.
SdkVersion = Annotated[int, Query(ge=6, description="The client's major version. From 7, text can be taken back.")]


@router.post("/agents/{agent}/ag-ui", response_class=Response, responses=_ANSWERS, openapi_extra=TAKES_HISTORY)
async def run_ag_ui(agent: str, body: AgUiInput, me: Me) -> Response:
    """A run in the AG-UI 1.0 protocol."""
    answer = await Chat(me, await choose_agent(me.runtime, me.principal, agent), body.turn()).answer()
    thread = await me.runtime.threads.get(me.owner, body.thread_id)
    return AgUiStream(me, answer, body, thread.state).response()


@router.get("/agents/{agent}/ag-ui/{thread_id}/messages", response_model=AgUiHistory)
async def get_ag_ui_history(agent: str, thread_id: str, me: Me, limit: Limit = 1000, cursor: Cursor = None) -> Response:
    """The thread's newest messages and its state, as an AG-UI client holds them."""
    await choose_agent(me.runtime, me.principal, agent)
    return respond((await StoredHistory.load(me, thread_id, limit, cursor)).as_ag_ui())


@router.get("/agents/{agent}/ai-sdk/{thread_id}/messages", response_model=AiSdkHistory)
async def get_ai_sdk_history(
    agent: str, thread_id: str, me: Me, limit: Limit = 1000, cursor: Cursor = None
) -> Response:
    """The thread's newest messages, as the AI SDK's `UIMessage`s."""
    await choose_agent(me.runtime, me.principal, agent)
    return respond((await StoredHistory.load(me, thread_id, limit, cursor)).as_ai_sdk())


@router.post("/agents/{agent}/ai-sdk", response_class=Response, responses=_ANSWERS, openapi_extra=TAKES_HISTORY)
async def run_ai_sdk(agent: str, body: AiSdkInput, me: Me, version: SdkVersion = 6) -> Response:
    """A run as the Vercel AI SDK's UI message stream."""
    chosen, body = await choose_agent(me.runtime, me.principal, agent), await with_its_question(me, body)
    answer = await Chat(me, chosen, body.turn()).answer()
    return AiSdkStream(me, answer, body.continued, version).response()


@router.get(
    "/agents/{agent}/ai-sdk/{thread_id}/stream",
    response_class=Response,
    responses={200: _STREAM, 204: {"description": "The thread has no answer."}},
)
async def resume_ai_sdk(agent: str, thread_id: str, me: Me, version: SdkVersion = 6) -> Response:
    """The thread's latest answer from its start, for the AI SDK's `resumeStream`."""
    await choose_agent(me.runtime, me.principal, agent)
    answer = await latest_answer(me, thread_id)
    return AiSdkStream(me, answer, None, version).response() if answer else Response(status_code=204)
