"""What a user sends, checked and guarded before any of it is stored."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..agent.context import run_context
from ..agent.inputs import as_guarded, checked_input, input_guards
from ..agent.runnable import Runnable
from ..agent.services import Services
from ..agent.validation import check_input
from ..core.encoding import to_json_text
from ..core.errors import InvalidRequest
from ..core.identity import Principal
from ..core.messages import Author, Message, PrivateMetadata
from ..core.runs import Decision, RunState, StateChange
from ..durable.thread_state import ThreadState, checked
from ..settings import Settings
from ..store import threads
from ..store.database import Database
from .sizes import check_metadata, check_text


@dataclass
class Input:
    message: Message | None
    asked: Any  # as `Run.input` shows it
    change: StateChange | None = None


@dataclass
class Inputs:
    settings: Settings
    database: Database
    services: Services

    def with_deps(self, deps: Any) -> "Inputs":
        return self if deps is None else replace(self, services=replace(self.services, deps=deps))

    async def for_run(
        self,
        agent: Runnable | None,
        state: RunState,
        message: Message | None,
        structured: Any = None,
        thread_state: StateChange | None = None,
        author: Author | None = None,
        was_guarded: bool = False,
    ) -> Input:
        """Every message for a run comes through here. `thread_state` is the client's change to that state."""
        if message and structured is not None:
            raise InvalidRequest("Send a message or an input, not both.")
        if structured is not None:
            check_text(self.settings, "input", structured)
            message = Message(
                role="user", content=structured if isinstance(structured, str) else to_json_text(structured)
            )
        if message and author:
            message.author = author
        if message and agent:
            check_input(agent, message.content if structured is None else structured)
        sent = message.content if message else None
        message, change = await self._guarded(agent, state, message, thread_state)
        if not message:
            return Input(None, None, change)
        message = _with_author(message, state.run.user_id)
        if was_guarded:  # guards may still refuse it, but must not rewrite what they wrote
            message.content = sent or ""
        return Input(message, as_guarded(structured, sent, message.content), change)

    async def reasons(self, agent: Runnable | None, state: RunState, decisions: Sequence[Decision]) -> list[Decision]:
        """A decision's reason is the user's words to the model, so it is guarded like a message."""
        guarded = []
        for each in decisions:
            said = Message(role="user", content=each.reason) if each.reason else None
            said, _ = await self._guarded(agent, state, said, None)
            guarded.append(each.model_copy(update={"reason": said.content}) if said else each)
        return guarded

    async def for_thread(
        self, principal: Principal, agent: Runnable | None, thread_id: str, message: Message
    ) -> Message:
        """A message that is added with no run. If no agent is known yet, the one that later reads it guards it."""
        message = _with_author(message, principal.id)
        if message.role != "user":
            return message
        state = RunState.new(principal, id="", thread_id=thread_id, agent=agent.name if agent else "")
        guarded = (await self._guarded(agent, state, message, None))[0] or message
        if agent and input_guards(agent.middleware):
            guarded.backstage = guarded.ensure_backstage().model_copy(update={"checked_by": agent.name})
        return guarded

    async def _guarded(
        self, agent: Runnable | None, state: RunState, message: Message | None, asked: StateChange | None
    ) -> tuple[Message | None, StateChange | None]:
        guards = input_guards([*self.services.middleware, *(agent.middleware if agent else ())]) if message else []
        if not guards and asked is None:
            return message, None
        async with self.database.read() as db:
            stored = await threads.find(db, state.principal.owner, state.run.thread_id)
        thread_state, emitted = ThreadState(stored.thread.state if stored else {}), list[tuple[str, Any]]()
        if asked:
            thread_state.apply(checked(asked.changed), asked.removed)
        if message:
            ctx = run_context(state, self.services.deps, thread_state.values, lambda *event: emitted.append(event))
            message = await checked_input(guards, ctx, message)
            check_text(self.settings, "The message's text", message.content)
            check_metadata(self.settings, message.metadata)
        change = thread_state.take_change() or StateChange(changed={})
        change.events = emitted
        return message, change if change.changed or change.removed or emitted else None


def _with_author(message: Message, user_id: str | None) -> Message:
    """Whatever its role, it is that user's own. Only the server's or a Python caller's code can have named another."""
    if not message.author:
        return message.model_copy(update={"author": Author(type="user", id=user_id)})
    if message.author.type == "staff" and not (message.backstage and message.backstage.staff_tag):
        tagged = (message.backstage or PrivateMetadata()).model_copy(
            update={"staff_tag": f"staff-{secrets.token_hex(6)}"}
        )
        return message.model_copy(update={"backstage": tagged})
    return message
