"""`treadle chat`."""

import sys
from collections.abc import Awaitable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import typer

from ..agent import tool_names
from ..agent.middleware import Middleware
from ..agent.runnable import Runnable
from ..agent.spec import AgentSpec
from ..core.conversation import Thread
from ..core.encoding import from_json, to_json_text
from ..core.errors import ConfigurationError, NotFound, Refuse, TreadleError
from ..core.identity import OPERATOR
from ..core.messages import ToolCall
from ..core.runs import FINISHED, Decision, PendingCall, Run, RunKind
from ..embedded import loops, values
from ..embedded.caller import Caller
from ..embedded.local_run import LocalRun
from ..embedded.printing import Printer, harmless
from ..embedded.store import ThreadStore, storage_of
from ..main import built_in_assistant
from ..service.agents import leads_among
from ..service.runtime import prepare
from ..tools import ToolContext
from .agents_file import AgentsFile, load_agents

RECENT_RUNS = 50


def chat(
    file: AgentsFile = None,
    agent: Annotated[str | None, typer.Option(help="Which agent, if the file has several.")] = None,
    thread: Annotated[str | None, typer.Option(help="Keep the chat in the database, under this id.")] = None,
) -> None:
    """Talk to an agent in the terminal. Ctrl-C cancels a run, and Ctrl-D leaves."""
    chosen = _choose(load_agents(file) if file else [_assistant()], agent)
    store = (getattr(chosen, "session_store", None) or ThreadStore()) if thread else None
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` line editing and history)
    with suppress(EOFError, KeyboardInterrupt):
        _Chat(chosen, store, thread or Thread().id).converse()
    print()


def _choose(defined: Sequence[Runnable], name: str | None) -> AgentSpec:
    agents = {each.name: each for each in defined if isinstance(each, AgentSpec) and each.is_served}
    if name is None and len(leads := leads_among(agents.values())) == 1:
        name = leads[0].name
    if not agents:
        raise ConfigurationError("The file has only members or workflows, and a chat needs an agent.")
    if name not in agents:
        raise ConfigurationError(f"Choose an agent with --agent: {', '.join(agents)}.")
    return agents[name]


def _assistant() -> AgentSpec:
    return replace(built_in_assistant(), middleware=[_NoReminders()])


class _NoReminders(Middleware):
    """The tool stays on offer, since the starter model is coached only with all of the built-in assistant's tools."""

    async def check_call(self, ctx: ToolContext, call: ToolCall) -> ToolCall:
        if call.name == tool_names.SCHEDULE:
            raise Refuse("A reminder needs a server, so I cannot set one here. Ask me under `treadle serve`.")
        return call


class _Screen(Printer):
    def __init__(self) -> None:
        from rich.console import Console

        super().__init__(sys.stdout)
        self._console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)

    def write_note(self, note: str, style: str = "dim") -> None:
        self._console.print(note, style=style)


class _Chat:
    def __init__(self, agent: AgentSpec, store: ThreadStore | None, thread_id: str) -> None:
        self._agent, self._thread_id, self._screen = agent, values.as_name("thread", thread_id), _Screen()
        self._caller = Caller(agent, storage_of(store))
        self._shown: set[str] = set()  # the ids of turns

    def converse(self) -> None:
        runtime = loops.wait_for(self._caller.storage.host()).runtime
        loops.wait_for(prepare(runtime, self._agent))
        model = self._agent.model_for(None, runtime.default_model)
        on = model.name if model else "a model of its own choice"
        self._screen.write_note(f"{self._agent.name} on {on}. Ctrl-C cancels a run, and Ctrl-D leaves.")
        self._shown.update(run.id for run in self._runs("turn"))
        while True:
            if self._catch_up():
                self._screen.write_note("A task goes on in the background. Press Enter to see whether it has ended.")
            if text := input("\n> ").strip():
                self._catch_up()
                with self._reporting():
                    self._show(self._caller.start(text, {"session_id": self._thread_id}, streamed=True))

    def _catch_up(self) -> bool:
        """Show the turns that answer tasks, and ask for each decision that is due. Returns whether a task goes on."""
        while True:
            tasks, turns = self._runs("task"), self._runs("turn")  # in this order, since a task's end makes a turn
            if paused := next(filter(_calls_for_user, [*turns, *tasks]), None):
                with self._reporting():
                    self._answer(paused)
            elif unseen := next((turn for turn in turns if turn.id not in self._shown), None):
                self._shown.add(unseen.id)
                with self._reporting():
                    self._show(self._caller.attach(unseen, None, {}))
            else:
                return any(task.status not in FINISHED for task in tasks)

    def _answer(self, paused: Run) -> None:
        try:
            decisions = [self._decide(call) for call in _calls_for_user(paused)]
        except KeyboardInterrupt:
            print()
            loops.wait_for(self._caller.cancel(paused, None, None))
            raise
        resuming = self._caller.resume(paused, decisions, None, None, {})
        if paused.kind == "task":
            loops.wait_for(_set_going(resuming))
        else:
            self._show(resuming)

    def _runs(self, kind: RunKind) -> list[Run]:
        """The thread's latest, oldest first."""
        runs = loops.wait_for(self._caller.storage.host()).runtime.runs
        with suppress(NotFound):
            return loops.wait_for(runs.newest(OPERATOR, self._thread_id, RECENT_RUNS, None, False, kind)).data[::-1]
        return []

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Neither Ctrl-C nor a refusal ends the chat."""
        try:
            yield
        except KeyboardInterrupt:
            self._screen.end_line()
            self._screen.write_note("Cancelled.")
        except TreadleError as error:
            self._screen.write_note(harmless(error.detail), "red")

    def _show(self, making: Coroutine[Any, Any, LocalRun]) -> None:
        """Until the run ends or pauses."""
        local = loops.wait_for(making)
        local.owns_run = True  # Ctrl-C also cancels a turn that a task has set off
        try:
            loops.wait_for(local.watch(self._screen.show))
        finally:
            self._shown.add(local.run_id)

    def _decide(self, call: PendingCall) -> Decision:
        decision = partial(Decision, tool_call_id=call.tool_call_id)
        self._screen.write_note(harmless(f"{call.tool_name} {to_json_text(call.arguments)}"), "bold yellow")
        if "approve" in call.actions:
            answer = input("Allow? [y]es, [N]o, or say why not: ").strip()
            if answer.lower() in ("y", "yes"):
                return decision(action="approve")
            return decision(action="deny", reason=None if answer.lower() in ("", "n", "no") else answer)
        if not (answer := input("Your answer, or nothing to decline: ").strip()):
            return decision(action="deny")
        if call.parameters.get("type") != "string":
            with suppress(ValueError):
                return decision(action="result", output=from_json(answer))
        return decision(action="result", output=answer)


def _calls_for_user(run: Run) -> list[PendingCall]:
    return [call for call in run.pause.pending if not call.by] if run.pause and run.status == "paused" else []


async def _set_going(making: Awaitable[LocalRun]) -> None:
    await (await making).begin()
