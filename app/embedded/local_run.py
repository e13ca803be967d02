"""One stretch of a run for a Python caller: from its start or continuation to its end or pause."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any

from pydantic import ValidationError

from ..agent.runnable import Runnable
from ..agent.spec import AgentSpec
from ..core.conversation import AgentResult, Thread
from ..core.errors import Forbidden, InvalidRequest, NotFound, StructuredOutputError, TreadleError
from ..core.events import ExecutionEvent
from ..core.identity import OPERATOR, Principal, owner_of
from ..core.messages import Message
from ..core.models import Model
from ..core.records import JsonObject, new_id
from ..core.runs import FINISHED, Decision, Run
from ..core.schemas import describe, problems_in
from ..service.admission import RunRequest
from ..service.runs import Continuation
from ..service.runtime import prepare
from ..store.runs import StoredRun
from . import values
from .mirror import Mirror
from .options import Options, Overrides, refuse_unknown, stored_options, variant_of
from .runtime import EmbeddedRuntime
from .store import ThreadStore

Decisions = Sequence[Decision | JsonObject]


@dataclass
class LocalRun:
    """A run that is checked and ready. Entering sets it going; leaving by an exception cancels it."""

    store: ThreadStore
    host: EmbeddedRuntime
    agent: Runnable
    mirror: Mirror
    begin: Callable[[], Awaitable[tuple[Run, int]]]  # gives the run, and the position that its new events follow
    deps: Any
    run_id: str = ""
    owns_run: bool = True  # a caller that only looks on does not cancel it by leaving

    async def __aenter__(self) -> int:
        beginning = asyncio.ensure_future(self._begin())
        try:
            return await asyncio.shield(beginning)
        except BaseException as error:
            await asyncio.gather(beginning, return_exceptions=True)  # or a run could be stored with nobody to end it
            await self.__aexit__(type(error))
            raise

    async def _begin(self) -> int:
        run, cursor = await self.begin()
        self.run_id = run.id
        self.store._unfinished[run.id] = self.mirror.owner, self.agent, self.deps
        self.host.follow(run.id)
        return cursor

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self.host.is_closing or not self.run_id:  # a run that is left is ended by its thread's next message
            return
        try:
            with suppress(*([TreadleError] if failure else [])):
                if failure and self.owns_run:
                    await self.host.cancel(self.mirror.owner, self.run_id)
                await self.mirror.pull()
        finally:
            self.host.unfollow(self.run_id, keep_going=bool(failure) and not self.owns_run)
            if self.mirror.thread.active_run_id != self.run_id:
                self.store._unfinished.pop(self.run_id, None)

    async def finish(self) -> AgentResult:
        async with self:
            await self.host.runtime.runs.wait(self.run_id)
        return await self.outcome()

    async def watch(self, show: Callable[[ExecutionEvent], None]) -> None:
        async def itself() -> LocalRun:
            return self

        async with aclosing(events_of(itself)) as events:
            async for event in events:
                show(event)

    async def outcome(self) -> AgentResult:
        runs, owner, thread = self.host.runtime.runs, self.mirror.owner, self.mirror.thread
        told = await runs.result(owner, self.run_id, for_clients=False)
        run, output, data = told.run, self.agent.output, told.structured_data
        if run.error and run.error.code == StructuredOutputError.code and told.retry_history:
            rejected = (await runs.get(owner, run.id)).state.progress.rejected_answer
            raise StructuredOutputError(run.error.message, told.retry_history[-1]["errors"], rejected)
        held = {message.id: message for message in thread.messages}
        return AgentResult(
            thread=thread,
            new_messages=[held.get(message.id, message) for message in told.new_messages],
            content=told.content,
            structured_data=output.load(data) if output and data is not None else data,
            validation_retries=told.validation_retries,
            retry_history=told.retry_history,
            execution=told.execution,
            run=run,
        )


async def events_of(make: Callable[[], Awaitable[LocalRun]]) -> AsyncGenerator[ExecutionEvent, None]:
    """Callers get this very generator: a loop that ends closes nested ones in any order, which breaks their cleanup."""
    local = await make()
    last: ExecutionEvent | None = None
    async with local as cursor, aclosing(local.host.runtime.feed.follow(local.run_id, cursor)) as batches:
        async for batch in batches:
            for entry in filter(lambda entry: entry.is_known, batch):
                if last:  # that pause was lifted at once, by another caller's decision
                    yield last
                event = entry.event()
                is_last = event.run_id == local.run_id and event.type in ("execution_complete", "execution_paused")
                if not (last := event if is_last else None):
                    yield event
    if last:  # only now, so that a caller who stops at it finds the thread up to date
        yield last


async def start(agent: Runnable, store: ThreadStore, asked: Any, given: Mapping[str, Any], streamed: bool) -> LocalRun:
    refuse_unknown(given, Options)
    agent, session_id = variant_of(agent, given), given.get("session_id")
    asked = agent.default_input if asked is None else asked
    thread = _thread_for(asked, session_id)
    principal = _principal_of(thread, given.get("user_id"), given.get("principal"))
    owner = principal.owner
    await _check_allowed(agent, principal)
    host = await store._host()
    await prepare(host.runtime, agent)
    settings = host.runtime.settings
    request = RunRequest(
        agent,
        thread.id,
        create_thread=True,
        options=stored_options(agent, given),
        metadata=values.as_metadata(settings, given.get("metadata")),
        streamed=streamed,
        in_process=True,
        deps=given.get("deps"),
    )
    if isinstance(asked, str | Message):
        request.message = values.as_message(settings, asked)
    elif not isinstance(asked, Thread):
        request.input = values.as_input(settings, asked)

    mirror, stored = await store._open(host, owner, thread, session=session_id is not None)
    if thread is asked:
        new = await mirror.unsaved(stored)
        if new and new[-1].role == "user":
            request.message = new.pop()
        if stored or new or thread.title or thread.metadata:
            await mirror.push(stored, new, principal, agent)
        if new:
            await mirror.pull()  # now, in case the run is refused
    elif stored:
        await mirror.pull()
    prompts = [values.as_message(settings, each).content for each in thread.messages if each.role == "system"]
    request.instructions = "\n\n".join(prompts) or None

    async def begin() -> tuple[Run, int]:
        return await host.runtime.runs.start(principal, request), 0

    return LocalRun(store, host, agent, mirror, begin, request.deps)


async def _check_allowed(agent: Runnable, principal: Principal) -> None:
    """A program that names no user runs its own agent for itself."""
    if principal.owner != OPERATOR and not await agent.allows(principal):
        raise Forbidden(
            f"The allow function of {agent.name!r} refuses user {principal.id!r}.", code="agent_not_allowed"
        )


def _thread_for(asked: Any, session_id: str | None) -> Thread:
    if asked is None or (isinstance(asked, Message) and asked.role != "user"):
        raise InvalidRequest("Run an agent on a Thread, a user's Message, a string or structured input.")
    if not isinstance(asked, Thread):
        return Thread() if session_id is None else Thread(id=values.as_name("session_id", session_id))
    if session_id not in (None, asked.id):
        raise InvalidRequest("session_id is a thread's id, so give a Thread or a session_id, not both.")
    return asked


def _principal_of(thread: Thread, user_id: str | None, principal: Principal | None) -> Principal:
    if principal is None:
        if None not in (user_id, thread.user_id) and user_id != thread.user_id:
            raise InvalidRequest(f"The thread belongs to user {thread.user_id!r}, not to {user_id!r}.")
        return values.as_principal(thread.user_id if user_id is None else user_id, thread.tenant)
    if not isinstance(principal, Principal) or user_id not in (None, principal.id):
        raise InvalidRequest("Give a user_id or a principal=Principal(...), not both.")
    if (thread.user_id or thread.tenant) and owner_of(thread.user_id, thread.tenant) != principal.owner:
        raise InvalidRequest(f"The thread belongs to user {thread.user_id!r}, not to {principal.id!r}.")
    return principal


def identify(
    store: ThreadStore, run: AgentResult | Run | str, user_id: str | None, principal: Principal | None = None
) -> tuple[str, str]:
    """The run's owner and id."""
    if isinstance(run, str):
        known = store._unfinished.get(run) if user_id is None else None
        run_id, owner = values.as_name("A run's id", run), known[0] if known else values.as_owner(user_id)
    else:
        run = run.run if isinstance(run, AgentResult) else run
        run_id, owner = run.id, values.as_owner(run.user_id if user_id is None else user_id, run.tenant)
    return principal.owner if principal else owner, run_id


async def resume(
    agent: Runnable,
    store: ThreadStore,
    paused: AgentResult | Run | str,
    decisions: Decisions,
    message: Message | str | None = None,
    user_id: str | None = None,
    given: Mapping[str, Any] = MappingProxyType({}),
) -> LocalRun:
    host = await store._host()
    runs, settings = host.runtime.runs, host.runtime.settings
    stored, agent, deps = await _take_up(agent, store, paused, user_id, given)
    run, owner, principal = stored.run, stored.owner, given.get("principal") or stored.state.principal
    try:
        decided = [Decision.model_validate(each) for each in values.as_json(settings, "decisions", decisions)]
    except ValidationError as error:
        raise InvalidRequest(f"decisions: {describe(problems_in(error))}") from None
    said = None if message is None else values.as_message(settings, message)
    mirror = store._reopen(host, owner, run.thread_id, paused.thread if isinstance(paused, AgentResult) else None)
    request = Continuation(decided, said, is_trusted=True, agent=agent, deps=deps)
    return LocalRun(store, host, agent, mirror, partial(runs.resume, principal, run.id, request), request.deps)


async def _take_up(
    agent: Runnable,
    store: ThreadStore,
    given_run: AgentResult | Run | str,
    user_id: str | None,
    given: Mapping[str, Any],
) -> tuple[StoredRun, Runnable, Any]:
    """A stored root run, and the agent and deps that it is to go on with."""
    refuse_unknown(given, Overrides)
    runtime = (await store._host()).runtime
    owner, run_id = identify(store, given_run, user_id, given.get("principal"))
    stored = await runtime.runs.get(owner, (await runtime.runs.get(owner, run_id)).root_id)
    run = stored.run
    if run.agent != agent.name:
        raise InvalidRequest(f"Run {run.id} is agent {run.agent!r}'s, so agent {agent.name!r} cannot continue it.")
    _, began_with, deps = store._unfinished.get(run.id, (owner, agent, None))
    agent = variant_of(began_with if began_with.original is agent.original else agent, given)
    await _check_allowed(agent, given.get("principal") or stored.state.principal)
    await prepare(runtime, agent)
    return stored, agent, given.get("deps", deps)


async def start_in_background(agent: Runnable, store: ThreadStore, asked: Any, given: Mapping[str, Any]) -> Run:
    session = {"session_id": asked.id if isinstance(asked, Thread) else new_id("thread")}  # so that the thread is kept
    local = await start(
        agent, store, asked, session | {k: v for k, v in given.items() if v is not None}, streamed=False
    )
    run, _ = await local.begin()
    store._unfinished[run.id] = local.mirror.owner, local.agent, local.deps
    return run


async def attach(
    agent: Runnable, store: ThreadStore, run: AgentResult | Run | str, user_id: str | None, given: Mapping[str, Any]
) -> LocalRun:
    host = await store._host()
    stored, agent, deps = await _take_up(agent, store, run, user_id, given)

    async def begin() -> tuple[Run, int]:
        host.runtime.runs.adopt(stored, agent, deps)
        return stored.run, 0

    mirror = store._reopen(
        host, stored.owner, stored.run.thread_id, run.thread if isinstance(run, AgentResult) else None
    )
    return LocalRun(store, host, agent, mirror, begin, deps, owns_run=False)


async def wait_for_tasks(agent: Runnable, store: ThreadStore, result: AgentResult) -> Thread:
    host, (owner, _) = await store._host(), identify(store, result, None)
    runs = host.runtime.runs
    while going := await runs.going_on(owner, result.thread.id):
        for stored in going:
            if stored.run.agent == agent.name:
                runs.adopt(stored, agent, None)
        await runs.wait(going[0].root_id)
    await store._reopen(host, owner, result.thread.id, result.thread).pull()
    return result.thread


async def get_ready(agent: AgentSpec, store: ThreadStore, thread_id: str) -> tuple[Model | None, Run | None]:
    """Prepare ahead of the first message. Gives the agent's model, and the run that has the thread, if any."""
    host = await store._host()
    await prepare(host.runtime, agent)
    active = None
    with suppress(NotFound):
        if run_id := (await host.runtime.threads.get(OPERATOR, values.as_name("thread", thread_id))).active_run_id:
            active = (await host.runtime.runs.get(OPERATOR, run_id)).run
    return agent.model_for(None, host.runtime.default_model), active


async def cancel(
    agent: Runnable,
    store: ThreadStore,
    run: AgentResult | Run | str,
    user_id: str | None = None,
    principal: Principal | None = None,
) -> bool:
    host = await store._host()
    owner, run_id = identify(store, run, user_id, principal)
    try:
        stored = await host.runtime.runs.get(owner, run_id)
    except NotFound:
        return False
    if (found := stored.run).status in FINISHED:
        return False
    if found.agent == agent.name:  # so that its `on_end` is called
        host.runtime.runs.adopt(stored, agent, None)
    await host.cancel(owner, run_id)
    if found.status == "paused":  # so no caller is left to tidy up after it
        store._unfinished.pop(run_id, None)
        await store._reopen(host, owner, found.thread_id, run.thread if isinstance(run, AgentResult) else None).pull()
    return True
