"""A runtime of its own for an eval: an empty temporary database, with no schedule, webhook, budget or bucket."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..agent.spec import AgentSpec
from ..core.messages import Thread
from ..core.results import AgentResult
from ..core.runs import Decision, StateChange
from ..features.evals import Case
from ..service.admission import RunRequest
from ..service.runs import Continuation
from ..service.runtime import Runtime, Setup, open_runtime
from ..settings import Settings
from ..store.migrate import open_database

DATABASE = "treadle.db"


def _settings(folder: str, **values: Any) -> Settings:
    """The environment is not read, so that no setting can lead outside."""
    values.update(data_dir=Path(folder), max_runs=sys.maxsize)
    return Settings.model_construct(**values)


@cache
def _empty_database() -> bytes:
    """To copy it is quicker than to migrate, for each test of a suite."""

    async def migrate(folder: str) -> None:
        await (await open_database(_settings(folder))).driver.close()

    with TemporaryDirectory(prefix="treadle-eval-") as folder:
        asyncio.run(migrate(folder))
        return Path(folder, DATABASE).read_bytes()


@asynccontextmanager
async def sandbox(settings: Settings, setup: Setup) -> AsyncIterator[Runtime]:
    kept = {
        name: value for name, value in settings if name in ("model", "ocr") or name.startswith(("max_", "extraction_"))
    }
    with TemporaryDirectory(prefix="treadle-eval-") as folder:
        Path(folder, DATABASE).write_bytes(await asyncio.to_thread(_empty_database))
        async with open_runtime(_settings(folder, **kept), replace(setup, agents={}, declared=())) as runtime:
            yield runtime


async def play(runtime: Runtime, agent: AgentSpec, case: Case) -> AgentResult:
    """Run a case in a new thread. Every call is approved, since none that writes is run."""
    principal, deps, runs = case.principal(), runtime.setup.deps, runtime.runs
    thread = await runtime.threads.create(principal, Thread(), [each.message() for each in case.history], agent=agent)
    request = RunRequest(
        agent,
        thread.id,
        message=(question := case.question()),
        input=None if question else case.input,
        options=case.options,
        instructions=case.instructions,
        metadata=case.metadata,
        state=StateChange(changed=case.state) if case.state else None,
        in_process=True,
        deps=deps,
    )
    run_id = (await runs.start(principal, request)).id
    try:
        while True:
            await runs.wait(run_id)
            if not (pending := (await runs.get(principal.owner, run_id)).undecided):
                return await runs.result(principal.owner, run_id, for_clients=False)
            decisions = [
                Decision(tool_call_id=call.tool_call_id, action="approve" if call.kind == "approval" else "result")
                for call in pending
            ]
            await runs.resume(principal, run_id, Continuation(decisions, is_trusted=True, agent=agent, deps=deps))
    except asyncio.CancelledError:
        await runs.cancel(principal.owner, run_id)
        raise
