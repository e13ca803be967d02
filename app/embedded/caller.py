"""Turns what a Python caller asks of an agent into requests to the service."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import ValidationError

from ..agent.runnable import Runnable
from ..core.conversation import AgentResult, Thread
from ..core.errors import Forbidden, InvalidRequest, NotFound
from ..core.identity import OPERATOR, Principal, owner_of
from ..core.messages import Message
from ..core.records import JsonObject, new_id
from ..core.runs import FINISHED, Decision, Run
from ..core.schemas import describe, problems_in
from ..service.admission import RunRequest
from ..service.runs import Continuation
from ..service.runtime import prepare
from ..store.runs import StoredRun
from . import values
from .host import Host
from .local_run import LocalRun
from .mirror import Mirror
from .options import Options, Overrides, refuse_unknown, stored_options, variant_of
from .storage import Begun, Storage

AnyRun = AgentResult | Run | str
Decisions = Sequence[Decision | JsonObject]


@dataclass
class Caller:
    agent: Runnable
    storage: Storage

    async def start(self, asked: Any, options: Mapping[str, Any], *, streamed: bool) -> LocalRun:
        refuse_unknown(options, Options)
        agent, session_id = variant_of(self.agent, options), options.get("session_id")
        asked = agent.default_input if asked is None else asked
        thread = _thread_for(asked, session_id)
        principal = _principal_of(thread, options.get("user_id"), options.get("principal"))
        await _check_allowed(agent, principal)
        host = await self.storage.host()
        await prepare(host.runtime, agent)
        settings = host.runtime.settings
        request = RunRequest(
            agent,
            thread.id,
            create_thread=True,
            options=stored_options(agent, options),
            metadata=values.as_metadata(settings, options.get("metadata")),
            streamed=streamed,
            in_process=True,
            deps=options.get("deps"),
        )
        if isinstance(asked, str | Message):
            request.message = values.as_message(settings, asked)
        elif not isinstance(asked, Thread):
            request.input = values.as_input(settings, asked)

        mirror, stored = await self.storage.open_thread(
            host, principal.owner, thread, is_session=session_id is not None
        )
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

        return LocalRun(self.storage, host, agent, mirror, begin, request.deps)

    async def start_in_background(self, asked: Any, options: Mapping[str, Any]) -> Run:
        if options.get("session_id") is None:  # only a session's thread is kept while no caller holds it
            options = {**options, "session_id": asked.id if isinstance(asked, Thread) else new_id("thread")}
        local = await self.start(asked, options, streamed=False)
        run, _ = await local.begin()
        await self.storage.note_started(local.host, run, Begun(local.mirror.owner, local.agent, local.deps))
        return run

    async def resume(
        self,
        run: AnyRun,
        decisions: Decisions,
        message: Message | str | None,
        user_id: str | None,
        overrides: Mapping[str, Any],
    ) -> LocalRun:
        host = await self.storage.host()
        stored, agent, deps = await self._take_up(host, run, user_id, overrides)
        settings, principal = host.runtime.settings, overrides.get("principal") or stored.state.principal
        try:
            decided = [Decision.model_validate(each) for each in values.as_json(settings, "decisions", decisions)]
        except ValidationError as error:
            raise InvalidRequest(f"decisions: {describe(problems_in(error))}") from None
        said = None if message is None else values.as_message(settings, message)
        request = Continuation(decided, said, is_trusted=True, agent=agent, deps=deps)
        begin = partial(host.runtime.runs.resume, principal, stored.run.id, request)
        return LocalRun(self.storage, host, agent, self._mirror_of(host, stored, run), begin, deps)

    async def attach(self, run: AnyRun, user_id: str | None, overrides: Mapping[str, Any]) -> LocalRun:
        """Follow a run that has already begun, and carry it on if nobody else does."""
        host = await self.storage.host()
        stored, agent, deps = await self._take_up(host, run, user_id, overrides)

        async def begin() -> tuple[Run, int]:
            host.runtime.runs.adopt(stored, agent, deps)
            return stored.run, 0

        return LocalRun(self.storage, host, agent, self._mirror_of(host, stored, run), begin, deps, owns_run=False)

    async def wait_for_tasks(self, result: AgentResult) -> Thread:
        host, (owner, _) = await self.storage.host(), self.identify(result, None, None)
        runs = host.runtime.runs
        while going := await runs.going_on(owner, result.thread.id):
            for stored in going:
                if stored.run.agent == self.agent.name:
                    runs.adopt(stored, self.agent, None)
            await runs.wait(going[0].root_id)
        await self.storage.reopen_thread(host, owner, result.thread.id, result.thread).pull()
        return result.thread

    async def cancel(self, run: AnyRun, user_id: str | None, principal: Principal | None) -> bool:
        host = await self.storage.host()
        owner, run_id = self.identify(run, user_id, principal)
        try:
            stored = await host.runtime.runs.get(owner, run_id)
        except NotFound:
            return False
        if stored.run.status in FINISHED:
            return False
        if stored.run.agent == self.agent.name:  # so that its `on_end` is called
            host.runtime.runs.adopt(stored, self.agent, None)
        await host.cancel(owner, run_id)
        if stored.run.status == "paused":  # so no caller is left to tidy up after it
            self.storage.unfinished.pop(run_id, None)
            await self._mirror_of(host, stored, run).pull()
        return True

    def identify(self, run: AnyRun, user_id: str | None, principal: Principal | None) -> tuple[str, str]:
        """The run's owner and id."""
        if isinstance(run, str):
            begun = self.storage.unfinished.get(run) if user_id is None else None
            run_id, owner = values.as_name("A run's id", run), begun.owner if begun else values.as_owner(user_id)
        else:
            run = run.run if isinstance(run, AgentResult) else run
            run_id, owner = run.id, values.as_owner(run.user_id if user_id is None else user_id, run.tenant)
        return principal.owner if principal else owner, run_id

    async def _take_up(
        self, host: Host, run: AnyRun, user_id: str | None, overrides: Mapping[str, Any]
    ) -> tuple[StoredRun, Runnable, Any]:
        """A stored root run, and the agent and deps that it is to go on with."""
        refuse_unknown(overrides, Overrides)
        runs, agent = host.runtime.runs, self.agent
        owner, run_id = self.identify(run, user_id, overrides.get("principal"))
        stored = await runs.get(owner, (await runs.get(owner, run_id)).root_id)
        if (root := stored.run).agent != agent.name:
            raise InvalidRequest(f"Run {root.id} is agent {root.agent!r}'s, so {agent.name!r} cannot continue it.")
        begun = self.storage.unfinished.get(root.id, Begun(owner, agent, None))
        agent = variant_of(begun.agent if begun.agent.original is agent.original else agent, overrides)
        await _check_allowed(agent, overrides.get("principal") or stored.state.principal)
        await prepare(host.runtime, agent)
        return stored, agent, overrides.get("deps", begun.deps)

    def _mirror_of(self, host: Host, stored: StoredRun, run: AnyRun) -> Mirror:
        """A result's own `Thread` is kept up to date."""
        thread = run.thread if isinstance(run, AgentResult) else None
        return self.storage.reopen_thread(host, stored.owner, stored.run.thread_id, thread)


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
