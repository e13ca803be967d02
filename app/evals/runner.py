"""Running cases side by side."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from starlette.applications import Starlette

from ..agent.runnable import Runnable
from ..agent.spec import AgentSpec
from ..core.errors import InvalidRequest, Refuse, TreadleError
from ..core.models import Model
from ..embedded import loops
from ..features import FEATURES
from ..features.evals import Case, Trial
from ..service.agents import leads_among
from ..service.runtime import Runtime, Setup, prepare
from ..settings import Settings
from .files import load_cases
from .judge import by_judge, judge_with
from .report import Attempt, CaseReport, Report, Score
from .sandbox import play, sandbox
from .scorers import Scorer, built_in, by_function

Subject = Runnable | Iterable[Runnable] | Starlette
Cases = str | PathLike[str] | Iterable[Case | Mapping[str, Any]]


async def evaluate(
    agents: Subject,
    cases: Cases,
    *,
    scorers: Sequence[Scorer] = (),
    judge: str | Model | None = None,
    repeat: int = 1,
    concurrency: int = 8,
    timeout: float = 300,
    deps: Any = None,
    on_attempt: Callable[[Case, Attempt], object] | None = None,
) -> Report:
    """Run every case, with no side effect, and score it.

    Args:
        agents: An agent, several, or an app from `create_app`, whose middleware and prices then apply.
        cases: A file of them, or the cases themselves.
        scorers: Functions of the case and the attempt, for every case.
        judge: The model for `expect.judge`. By default, the default model.
        repeat: How often each case is run. It passes only if it always does.
        concurrency: The most runs at once.
        timeout: Seconds after which a run is cancelled, and fails.
        deps: What tools and middleware get as `ctx.deps`.
        on_attempt: Called as each attempt ends.
    """
    if min(repeat, concurrency) < 1 or timeout <= 0:
        raise InvalidRequest("repeat and concurrency are at least 1, and timeout is above 0.")
    settings, setup = _setup_of(agents)
    paired = [(case, _agent_for(case, setup)) for case in _as_cases(cases)]
    async with sandbox(settings, replace(setup, deps=deps)) as runtime:
        evaluation = _Evaluation(
            runtime, judge_with(judge), scorers, asyncio.Semaphore(concurrency), timeout, on_attempt
        )
        for agent in {agent for _, agent in paired} | {evaluation.judge for case, _ in paired if case.expect.judge}:
            await prepare(runtime, agent)
        async with asyncio.TaskGroup() as group:
            tasks = [[group.create_task(evaluation.attempt(*pair)) for _ in range(repeat)] for pair in paired]
    reports = (
        CaseReport(name=case.name, attempts=[task.result() for task in its])
        for (case, _), its in zip(paired, tasks, strict=True)
    )
    return Report(cases=list(reports))


def evaluate_sync(agents: Subject, cases: Cases, **options: Any) -> Report:
    """`evaluate`, for code that is not async."""
    return loops.wait_for(evaluate(agents, cases, **options))


@dataclass
class _Evaluation:
    runtime: Runtime
    judge: AgentSpec
    scorers: Sequence[Scorer]
    slots: asyncio.Semaphore
    timeout: float
    on_attempt: Callable[[Case, Attempt], object] | None

    async def attempt(self, case: Case, agent: AgentSpec) -> Attempt:
        async with self.slots:
            trial, attempt = Trial(case.tool_results), Attempt()
            try:
                async with asyncio.timeout(self.timeout):
                    with trial.under_way():
                        await self._run(case, agent, attempt)
            except TimeoutError:
                attempt.scores.append(Score(name="run", passed=False, reason=f"it took over {self.timeout:g} seconds"))
            except TreadleError as error:
                attempt.scores.append(Score(name="run", passed=False, reason=f"{error.code}: {error.detail}"))
            attempt.tool_calls, attempt.not_run = trial.calls, trial.not_run
            if attempt.passed:
                attempt.scores += built_in(case.expect, attempt)
                attempt.scores += [await by_function(scorer, case, attempt) for scorer in self.scorers]
                attempt.scores += [await self._judged(each, case, attempt) for each in case.expect.judge]
        if self.on_attempt:
            self.on_attempt(case, attempt)
        return attempt

    async def _run(self, case: Case, agent: AgentSpec, attempt: Attempt) -> None:
        try:
            result = await play(self.runtime, agent, case)
        except Refuse as refusal:  # which is what the user would be told, and so may be what is expected
            attempt.content = refusal.detail
            return
        attempt.content, attempt.structured_data = result.content or "", result.structured_data
        attempt.version, attempt.usage = result.run.version, result.run.usage
        attempt.seconds = round(result.execution.duration_ms / 1000, 3)
        if error := result.run.error:
            raise TreadleError(error.message, code=error.code)

    async def _judged(self, statement: str, case: Case, attempt: Attempt) -> Score:
        try:
            return await asyncio.wait_for(by_judge(self.runtime, self.judge, statement, case, attempt), self.timeout)
        except (TreadleError, TimeoutError) as error:
            return Score(name="judge", passed=False, reason=f"it gave no verdict: {str(error) or 'it took too long'}")


def _setup_of(agents: Subject) -> tuple[Settings, Setup]:
    if isinstance(agents, Starlette):
        if not (service := getattr(agents.state, "service", None)):
            raise InvalidRequest("evaluate takes the app that create_app made, and not one that mounts it.")
        return service.settings, service.setup
    given = [agents] if isinstance(agents, Runnable) else agents
    return Settings(), Setup({agent.name: agent for agent in given}, FEATURES)


def _as_cases(given: Cases) -> list[Case]:
    if isinstance(given, str | PathLike):
        return load_cases(given)
    if not (cases := [Case.model_validate(each) for each in given]):
        raise InvalidRequest("There is no case to run.")
    return [case.model_copy(update={"name": case.name or f"case {number}"}) for number, case in enumerate(cases, 1)]


def _agent_for(case: Case, setup: Setup) -> AgentSpec:
    known = {each.name: each for runnable in setup.agents.values() for each in runnable.team()} | dict(setup.agents)
    leads = [each.name for each in leads_among(setup.agents.values()) if isinstance(each, AgentSpec)]
    agent = known.get(case.agent or (leads[0] if len(leads) == 1 else ""))
    if not agent:
        names = ", ".join(name for name, each in known.items() if isinstance(each, AgentSpec))
        cause = f'its "agent" must be one of {names}' if names else "an eval runs agents, and there are only workflows"
        raise InvalidRequest(f"Case {case.name!r}: {cause}.")
    if not isinstance(agent, AgentSpec):
        raise InvalidRequest(f"Case {case.name!r}: {agent.name!r} is a workflow, whose steps would really run.")
    return agent
