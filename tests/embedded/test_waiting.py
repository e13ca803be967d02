"""Taking a workflow through its waits, one by one, as a user's test would."""

import asyncio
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
