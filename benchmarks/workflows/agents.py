"""The workflows that the server of this benchmark has."""

import time

from treadle import WorkflowContext, workflow


async def add_one(number: int) -> int:
    return number + 1


@workflow
async def nap(ctx: WorkflowContext, seconds: float) -> float:
    await ctx.sleep("nap", seconds)
    return time.time()


@workflow
async def count_and_wait(ctx: WorkflowContext, steps: int) -> int:
    total = 0
    for number in range(steps):
        total = await ctx.step(f"add {number}", add_one, total)
    await ctx.wait_for("go")
    return total
