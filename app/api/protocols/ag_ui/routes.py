"""The endpoints."""

from dataclasses import replace

from fastapi import Response

from ....core.errors import NotFound
from ....core.records import JsonObject
from ....core.runs import StateChange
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
    sent, turn = body.state or {}, body.turn()  # a client that knows of no state sends an empty one
    before = await _state_of(me, body.thread_id) if sent else {}
    shared = chosen.shared_state or ({*before, *sent} if me.is_operator else ())  # the server's code may trust the rest
    if sent and shared:
        changed = {key: value for key, value in sent.items() if key in shared}
        turn = replace(turn, state=StateChange(changed=changed, removed=[key for key in shared if key not in sent]))
    answer = await answer_to(me, chosen, turn)
    for key, value in sent.items():
        if key not in shared and (key not in before or before[key] != value):  # a page sends back what it was shown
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
