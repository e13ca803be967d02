import asyncio
import sys
from uuid import uuid4

from timing import report

from treadle import ThreadStore, WorkflowContext, workflow


async def add_one(number: int) -> int:
    return number + 1


@workflow(session_store=ThreadStore(sys.argv[1]))
async def count(ctx: WorkflowContext, steps: int) -> int:
    total = 0
    for number in range(steps):
        total = await ctx.step(f"add {number}", add_one, total)
    return total


async def count_to(steps: int) -> int:
    return int((await count.run({"steps": steps}, session_id=uuid4().hex)).structured_data)


asyncio.run(report(count_to))
