"""Taking a workflow through its waits, one by one, as a user's test would."""

import asyncio
import gc
import weakref
from datetime import timedelta

import pytest

from treadle import Decision, Principal, WorkflowContext, workflow
from treadle.testing import skip_time

BORROWER, KEEPER = Principal("borrower", "shed"), Principal("keeper", "shed", ["keeper"])


@pytest.mark.parametrize("ending", ["returned", "overdue"])
async def test_a_run_is_idle_at_each_wait_and_goes_on_after_it(store, ending):
    has_ended = asyncio.Event()

    @workflow(session_store=store)
    async def lend(ctx: WorkflowContext) -> str:
        await ctx.ask("allow", "Lend it?", schema=bool, by="keeper")
        await ctx.sleep("fetch", 60)
        try:
            outcome = await ctx.wait_for("back", timeout=timedelta(days=7))
        except TimeoutError:
            outcome = "overdue"
        has_ended.set()
        return outcome

    with skip_time(sleeps=False) as clock:
        run = await lend.start(principal=BORROWER)
        assert (await lend.wait_until_idle(run)).run.wait.reason == "approval"
        (asked,) = await store.approvals(KEEPER)
        await store.decide(KEEPER, Decision(tool_call_id=asked.tool_call_id, action="approve"))
        assert (await lend.wait_until_idle(run)).run.wait.name == "fetch"
        clock.advance(60)
        assert (await lend.wait_until_idle(run)).run.wait.name == "back"
        if ending == "returned":
            await lend.signal(run.id, "back", "returned", principal=BORROWER)
        else:
            clock.advance(timedelta(days=7))
        await has_ended.wait()  # with no caller that waits for the run
        assert (await lend.wait_until_idle(run)).content == ending


async def test_runs_that_nobody_waits_for_are_forgotten_once_they_have_ended():
    class Deps:
        pass

    ended, alive = asyncio.Queue(), weakref.WeakSet()

    @workflow
    async def note(ctx: WorkflowContext) -> str:
        ended.put_nowait(None)
        return "Noted."

    held = await note.start(user_id="ann")
    for _ in range(130):
        alive.add(deps := Deps())
        await note.start(deps=deps)
        await ended.get()
    gc.collect()
    assert len(alive) < 115
    assert (await note.wait(held.id)).content == "Noted."
