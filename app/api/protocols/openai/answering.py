"""Finding the run that answers a request: a new one, a paused one to continue, or the one that a retry joins."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from ....agent.hooks import hooks_of
from ....agent.runnable import Runnable
from ....agent.spec import AgentSpec
from ....core.errors import Conflict, NotFound, TooMany, TreadleError
from ....core.messages import Message
from ....core.records import new_id
from ....core.runs import FINISHED, Decision, Run, RunOptions
from ....service.admission import RunRequest
from ....service.agents import choose_agent
from ....service.runs import Continuation
from ....service.sizes import check_text
from ....service.threads import Revision
from ....store import exchanges, idempotency
from ....store.database import Session
from ....store.exchanges import Exchange
from ....store.runs import StoredRun
from ....store.sql import micros
from ....store.threads import StoredThread
from ...deps import Caller
from ...large_bodies import release_body
from ..pauses import decisions_in
from .answer import UNHEARD, Answer, AnswerDetails, Pace
from .ask import Ask
from .errors import invalid
from .history import SentHistory, StartingPoint
from .importing import THREAD_METADATA, Import
from .pauses import asked_of_user
from .repeats import Repeats


class _Repeated(Exception):
    """Roll back: a request with the same key came first."""


async def chosen_model(me: Caller, name: str) -> Runnable:
    try:
        return await choose_agent(me.runtime, me.principal, name)
    except NotFound as error:
        raise NotFound(f"model: {error.detail}", code="model_not_found") from None


async def answer_to(me: Caller, ask: Ask, token: str | None) -> Answer:
    """`token` is the request's idempotency key."""
    if not ask.items or ask.items[-1].role == "assistant":
        raise invalid(ask.field_name, "it must end with a user's message or a tool's result.")
    agent = await chosen_model(me, ask.model)
    check_text(me.runtime.settings, "The system message", ask.instructions or "")
    check_text(me.runtime.settings, "The request's settings", ask.echo)
    if not isinstance(agent, AgentSpec):
        ask.options.tools = None  # a workflow has none to choose among
        if ask.limit:
            ask.ignored[ask.limit.field], ask.limit = "A workflow sets its own limits.", None
    elif None not in (limits := (ask.options.tool_call_limit, agent.tool_call_limit)):
        ask.options.tool_call_limit = min(limit or 0 for limit in limits)
    history = SentHistory(me, ask)
    answer = await _Answering(me, agent, ask, history, Repeats(me, agent, history, token)).answer()
    ask.items.clear()
    await release_body(me.request.scope)  # the response may not start until the run has ended
    return answer


@dataclass
class _Answering:
    me: Caller
    agent: Runnable
    ask: Ask
    history: SentHistory
    repeats: Repeats

    async def answer(self) -> Answer:
        if earlier := await self.repeats.earlier_answer():
            return earlier
        try:
            try:
                return await self._go_on(await self.history.starting_point())
            except Conflict:  # another request went on from there first, which a second look shows
                return await self._go_on(await self.history.starting_point())
        except _Repeated:
            return await self.answer()
        except (TooMany, Conflict):
            await self.repeats.note_refusal()
            raise

    def _details(self, point: StartingPoint) -> AnswerDetails:
        ask = self.ask
        return AnswerDetails(
            model=ask.model,
            pace=self._pace(),
            must_call=ask.must_call,
            one_call=ask.one_call,
            echo=ask.echo,
            context=self.history.context,
            request=self.repeats.request,
            replica=None if ask.is_background else self.me.runtime.worker.id,
            is_stored=ask.is_stored,
            limit=ask.limit,
            ignored=ask.ignored,
            is_plain=point.is_plain,
        )

    def _pace(self) -> Pace:
        """An answer that may be turned down and given again is held back."""
        ask, agent = self.ask, self.agent
        middleware = [*self.me.runtime.threads.inputs.services.middleware, *agent.middleware]
        is_checked = any("on_answer" in hooks_of(each) for each in middleware)
        if is_checked or agent.output or ask.options.output_schema is not None or ask.must_call:
            return "end"
        return "messages" if ask.is_background else "words"

    async def _record(
        self, details: AnswerDetails, imported: str | None, db: Session, run: Run, position: int = 0
    ) -> None:
        owner, text = self.me.owner, details.model_dump_json(exclude_none=True)
        if await idempotency.reserve(db, owner, self.repeats.key, Answer(run.id, position, details).name):
            raise _Repeated
        is_owed, unstored_at = self.me.request.get(UNHEARD) or None, None if details.is_stored else micros()
        exchange = Exchange(run.id, position, owner, text, self.history.whole, imported, is_owed, unstored_at)
        await exchanges.insert(db, exchange)

    async def _go_on(self, point: StartingPoint) -> Answer:
        if point.run and (answer := await self._continue(point, point.run)):
            return answer
        answer = await self._start(point)
        if point.run and point.is_current:  # the conversation has gone on without it
            await self.me.runtime.runs.cancel(self.me.owner, point.run.run.id)
        return answer

    async def _continue(self, point: StartingPoint, stored: StoredRun) -> Answer | None:
        """`None` if what the client sent is not for that run, but for a new one that knows what it did."""
        told = point.told
        assert told and told.run and told.run.pause and told.ending
        me, pause, position = self.me, told.run.pause, told.ending.position
        results = [item for item in point.rest if item.role == "tool"]
        others = point.rest[len(results) :]
        is_reply = not (told.calls or results) and len(others) == 1 and not others[0].files
        answered = decisions_in(others[0].text, asked_of_user(pause)) if is_reply else None
        details = self._details(point).model_copy(update={"spent": told.run.usage})
        record = partial(self._record, details, None)
        if point.is_stored != self.ask.is_stored and (answered or (point.is_current and self._must_continue(point))):
            raise invalid("store", "it must be the same as in the request whose run this one continues.")

        if not point.is_current:
            if answered and stored.run.agent == self.agent.name:
                async with me.runtime.database.transaction() as db:  # it is decided, so tell what came of that
                    await record(db, stored.run, position)
                return Answer(stored.run.id, position, details)
            if not told.calls:
                if stored.run.status not in FINISHED:
                    raise Conflict(f"Run {stored.run.id} has been continued, and has not ended.", code="thread_busy")
                point.told = None
            return None
        if len(others) > 1 or (others and others[0].role != "user") or not self._fits(point, stored):
            return None

        importing = Import(me, self.agent, self.ask)
        waiting = {call.tool_call_id: call for call in pause.pending}
        decisions, message = answered or [], None
        for item in results:
            if not (call := waiting.pop(item.call_id, None)) or call.kind != "client_tool":
                raise importing.unknown_call(item)
            decisions.append(Decision(tool_call_id=item.call_id, action="result", output=item.text))
        if others and not answered:  # the user has moved on
            reads_messages = isinstance(self.agent, AgentSpec)
            reason = None if reads_messages else others[0].text
            decisions += [Decision(tool_call_id=call_id, action="deny", reason=reason) for call_id in waiting]
            message = await importing.message(others[0]) if reads_messages else None
        continuation = Continuation(decisions, message, me.is_trusted, also_store=record)
        _, position = await me.runtime.runs.resume(me.principal, stored.run.id, continuation)
        return Answer(stored.run.id, position, details)

    def _must_continue(self, point: StartingPoint) -> bool:
        """A new run could not take over a workflow, or the decision on a call."""
        return not isinstance(self.agent, AgentSpec) or any(call.kind != "client_tool" for call in point.pending)

    def _fits(self, point: StartingPoint, stored: StoredRun) -> bool:
        """A run keeps its settings. A request with others gets a new run, where it can."""
        if stored.run.agent != self.agent.name:
            return False
        if self._must_continue(point):
            return True
        config, ask = stored.state.config, self.ask
        has_same_options = all(config[name] == ask.options[name] for name in RunOptions.model_fields)
        has_files = any(item.files for item in point.rest if item.role == "tool")
        kept = config.instructions, config.max_output_tokens, point.is_stored
        return has_same_options and kept == (ask.instructions, ask.max_output_tokens, ask.is_stored) and not has_files

    async def _start(self, point: StartingPoint) -> Answer:
        me, importing = self.me, Import(self.me, self.agent, self.ask)
        question = await importing.message(point.rest[-1]) if point.rest and point.rest[-1].role == "user" else None
        earlier = point.rest[:-1] if question else point.rest
        async with importing.messages(point, earlier) as added:
            thread = point.thread
            is_free = thread and thread.thread.message_count == point.count and not thread.thread.active_run_id
            # A thread is deleted whole, so it never has both a request that is to be stored and one that is not.
            if not thread or (is_free and point.is_stored == self.ask.is_stored):
                return await self._run(point, thread, added, question)
            branch = await me.runtime.threads.branch(thread, point.count, added)
            try:
                return await self._run(point, branch, added, question, is_added=True)
            except (TreadleError, _Repeated):
                with suppress(TreadleError):
                    await me.runtime.runs.delete_thread(me.owner, branch.thread.id)
                raise

    async def _run(
        self,
        point: StartingPoint,
        thread: StoredThread | None,
        added: Sequence[Message],
        question: Message | None,
        *,
        is_added: bool = False,
    ) -> Answer:
        to_add = () if is_added else added
        ask, details, imported = self.ask, self._details(point), None
        if len(ask.items) - len(point.rest) < self.history.answered:
            unanswered = sum(1 for _ in takewhile(lambda message: message.role == "user", reversed(added)))
            details.imported_count = (thread.thread.message_count if thread else 0) + len(to_add) - unanswered
            imported = self.history.answered_digest
        request = RunRequest(
            agent=self.agent,
            thread_id=thread.thread.id if thread else new_id("thread"),
            message=question,
            create_thread=not thread,
            thread_metadata=THREAD_METADATA,
            options=ask.options,
            instructions=ask.instructions,
            max_output_tokens=ask.max_output_tokens,
            metadata=ask.metadata,
            streamed=ask.is_streamed and details.pace == "words",
            revision=Revision(thread, added=to_add),
            also_store=partial(self._record, details, imported),
        )
        return Answer((await self.me.runtime.runs.start(self.me.principal, request)).id, 0, details)
