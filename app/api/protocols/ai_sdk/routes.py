"""The endpoints."""

from typing import Annotated

from fastapi import Query, Response

from ....service.agents import choose_agent
from ...deps import Cursor, Limit, Me, guarded_router, respond
from ...json_body import TAKES_HISTORY
from ..frontend.answering import answer_to, latest_answer
from ..frontend.responses import ANSWERS, STREAM
from ..frontend.stored_history import StoredHistory
from .history import AiSdkHistory, history_of
from .input import AiSdkInput
from .regenerate import with_its_question
from .stream import AiSdkStream

router = guarded_router("protocols")

# The SDK's requests do not say which version sent them.
SdkVersion = Annotated[int, Query(ge=6, description="The client's major version. From 7, text can be taken back.")]


@router.get("/agents/{agent}/ai-sdk/{thread_id}/messages", response_model=AiSdkHistory)
async def get_ai_sdk_history(
    agent: str, thread_id: str, me: Me, limit: Limit = 1000, cursor: Cursor = None
) -> Response:
    """The thread's newest messages, as the AI SDK's `UIMessage`s."""
    await choose_agent(me.runtime, me.principal, agent)
    return respond(history_of(me, await StoredHistory.load(me, thread_id, limit, cursor)))


@router.post("/agents/{agent}/ai-sdk", response_class=Response, responses=ANSWERS, openapi_extra=TAKES_HISTORY)
async def run_ai_sdk(agent: str, body: AiSdkInput, me: Me, version: SdkVersion = 6) -> Response:
    """A run as the Vercel AI SDK's UI message stream."""
    chosen, body = await choose_agent(me.runtime, me.principal, agent), await with_its_question(me, body)
    answer = await answer_to(me, chosen, body.turn())
    return AiSdkStream(me, answer, body.continued, version).response()


@router.get(
    "/agents/{agent}/ai-sdk/{thread_id}/stream",
    response_class=Response,
    responses={200: STREAM, 204: {"description": "The thread has no answer."}},
)
async def resume_ai_sdk(agent: str, thread_id: str, me: Me, version: SdkVersion = 6) -> Response:
    """The thread's latest answer from its start, for the AI SDK's `resumeStream`."""
    await choose_agent(me.runtime, me.principal, agent)
    answer = await latest_answer(me, thread_id)
    return AiSdkStream(me, answer, None, version).response() if answer else Response(status_code=204)
