"""`treadle chat`."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer

from ..agent.runnable import Runnable
from ..agent.spec import AgentSpec
from ..core.conversation import Thread
from ..core.encoding import to_json_text
from ..core.errors import ConfigurationError, NotFound, TreadleError
from ..core.events import ExecutionEvent
from ..core.identity import OPERATOR
from ..core.models import Model
from ..core.runs import Decision, PendingCall, Run
from ..embedded import loops, values
from ..embedded.caller import Caller
from ..embedded.local_run import LocalRun
from ..embedded.printing import Printer, harmless
from ..embedded.store import ThreadStore, storage_of
from ..main import built_in_assistant
from ..service.runtime import prepare
from .agents_file import AgentsFile, load_agents


def chat(
    file: AgentsFile = None,
    agent: Annotated[str | None, typer.Option(help="Which agent, if the file has several.")] = None,
    thread: Annotated[str | None, typer.Option(help="Keep the chat in the database, under this id.")] = None,
) -> None:
    """Talk to an agent in the terminal. Ctrl-C cancels a run, and Ctrl-D leaves."""
    chosen = _choose(load_agents(file) if file else [built_in_assistant()], agent)
    store = (getattr(chosen, "session_store", None) or ThreadStore()) if thread else None
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` line editing and history)
    with suppress(EOFError, KeyboardInterrupt):
        _Chat(chosen, store, thread or Thread().id).converse()
    print()


def _choose(defined: Sequence[Runnable], name: str | None) -> AgentSpec:
    agents = [each for each in defined if isinstance(each, AgentSpec)]
    members = {member for agent in agents for member in agent.members.values()}
    leads = {agent.name: agent for agent in agents if agent.mode != "member" and (name or agent not in members)}
    if name is None and len(leads) == 1:
        return leads.popitem()[1]
    if name is None or name not in leads:
        raise ConfigurationError(f"Choose an agent with --agent: {', '.join(leads) or 'the file has only members'}.")
    return leads[name]


class _Screen(Printer):
    last: ExecutionEvent | None = None

    def __init__(self) -> None:
        from rich.console import Console

        super().__init__(sys.stdout)
        self._console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)

    def show(self, event: ExecutionEvent) -> None:
        self.last = event
        super().show(event)

    def write_note(self, note: str, style: str = "dim") -> None:
        self._console.print(note, style=style)


class _Chat:
    def __init__(self, agent: AgentSpec, store: ThreadStore | None, thread_id: str) -> None:
        self._agent, self._thread_id, self._screen = agent, values.as_name("thread", thread_id), _Screen()
        self._caller = Caller(agent, storage_of(store))

    def converse(self) -> None:
        model, waiting = loops.wait_for(self._get_ready())
        on = model.name if model else "a model of its own choice"
        self._screen.write_note(f"{self._agent.name} on {on}. Ctrl-C cancels a run, and Ctrl-D leaves.")
        if waiting:
            self._take_turn(waiting)
        while True:
            if text := input("\n> ").strip():
                self._take_turn(text)

    async def _get_ready(self) -> tuple[Model | None, Run | None]:
        """Gives the agent's model, and the run that has the thread, if any."""
        runtime = (await self._caller.storage.host()).runtime
        await prepare(runtime, self._agent)
        active = None
        with suppress(NotFound):
            if run_id := (await runtime.threads.get(OPERATOR, self._thread_id)).active_run_id:
                active = (await runtime.runs.get(OPERATOR, run_id)).run
        return self._agent.model_for(None, runtime.default_model), active

    def _take_turn(self, asked: str | Run) -> None:
        """Run to the end, asking at each pause."""
        paused = asked if isinstance(asked, Run) else None
        try:
            if not paused:
                options = {"session_id": self._thread_id}
                paused = self._show(loops.wait_for(self._caller.start(asked, options, streamed=True)))
            while paused and paused.pause and paused.pause.pending:
                decisions = [self._decide(call) for call in paused.pause.pending]
                paused = self._show(loops.wait_for(self._caller.resume(paused, decisions, None, None, {})))
        except KeyboardInterrupt:
            if paused:
                print()
                loops.wait_for(self._caller.cancel(paused, None, None))
            self._screen.end_line()
            self._screen.write_note("Cancelled.")
        except TreadleError as error:
            self._screen.write_note(harmless(error.detail), "red")

    def _show(self, going: LocalRun) -> Run | None:
        """The run, if it paused."""
        loops.wait_for(going.watch(self._screen.show))
        last = self._screen.last
        return last.data.run if last and last.type == "execution_paused" else None

    def _decide(self, call: PendingCall) -> Decision:
        self._screen.write_note(harmless(f"{call.tool_name} {to_json_text(call.arguments)}"), "bold yellow")
        if call.kind == "client_tool":
            return Decision(tool_call_id=call.tool_call_id, action="result", output=input("Its result: "))
        answer = input("Allow? [y]es, [N]o, or say why not: ").strip()
        if answer.lower() in ("y", "yes"):
            return Decision(tool_call_id=call.tool_call_id, action="approve")
        reason = None if answer.lower() in ("", "n", "no") else answer
        return Decision(tool_call_id=call.tool_call_id, action="deny", reason=reason)
