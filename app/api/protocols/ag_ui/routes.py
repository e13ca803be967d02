"""The endpoints."""

from fastapi import Response

from ....service.agents import choose_agent
from ...deps import Cursor, Limit, Me, guarded_router, respond
from ...json_body import TAKES_HISTORY
from ..frontend.answering import answer_to
from ..frontend.responses import ANSWERS
from ..frontend.stored_history import StoredHistory
from .history import AgUiHistory, history_of
from .input import AgUiInput
from .stream import AgUiStream

router = guarded_router("protocols")


@router.post("/agents/{agent}/ag-ui", response_class=Response, responses=ANSWERS, openapi_extra=TAKES_HISTORY)
async def run_ag_ui(agent: str, body: AgUiInput, me: Me) -> Response:
    """A run in the AG-UI 1.0 protocol."""
    answer = await answer_to(me, await choose_agent(me.runtime, me.principal, agent), body.turn())
    thread = await me.runtime.threads.get(me.owner, body.thread_id)
    return AgUiStream(me, answer, body, thread.state).response()


@router.get("/agents/{agent}/ag-ui/{thread_id}/messages", response_model=AgUiHistory)
async def get_ag_ui_history(agent: str, thread_id: str, me: Me, limit: Limit = 1000, cursor: Cursor = None) -> Response:
    """The thread's newest messages and its state, as an AG-UI client holds them."""
    await choose_agent(me.runtime, me.principal, agent)
    return respond(history_of(me, await StoredHistory.load(me, thread_id, limit, cursor)))
