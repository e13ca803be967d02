"""The endpoints."""

from fastapi import Response

from ....core.errors import NotFound
from ....core.records import JsonObject
from ....service.agents import choose_agent
from ...deps import Caller, Cursor, Limit, Me, guarded_router, respond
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
    chosen = await choose_agent(me.runtime, me.principal, agent)
    unshared = {key: value for key, value in (body.state or {}).items() if key not in chosen.shared_state}
    before = await _state_of(me, body.thread_id) if unshared else {}
    answer = await answer_to(me, chosen, body.turn())
    for key, value in unshared.items():
        if key not in before or before[key] != value:  # a page sends back the keys that it was shown
            answer.ignored[f"state.{key}"] = f"The key is not in the shared_state of {chosen.name!r}."
    return AgUiStream(me, answer, body, await _state_of(me, body.thread_id)).response()


async def _state_of(me: Caller, thread_id: str) -> JsonObject:
    try:
        return (await me.runtime.threads.get(me.owner, thread_id)).state
    except NotFound:
        return {}


@router.get("/agents/{agent}/ag-ui/{thread_id}/messages", response_model=AgUiHistory)
async def get_ag_ui_history(agent: str, thread_id: str, me: Me, limit: Limit = 1000, cursor: Cursor = None) -> Response:
    """The thread's newest messages and its state, as an AG-UI client holds them."""
    await choose_agent(me.runtime, me.principal, agent)
    return respond(history_of(me, await StoredHistory.load(me, thread_id, limit, cursor)))
