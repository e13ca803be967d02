"""The agents that the chaos benchmark's replicas serve. Each side effect is a line in the file `ledger`."""

import asyncio
from contextlib import suppress
from pathlib import Path

from treadle import Agent, OutcomeUnknown, WorkflowContext, tool, workflow


def side_effect(name, risk):
    async def act(token: str) -> str:
        with Path("ledger").open("a") as ledger:
            ledger.write(f"{name}:{token}\n")
        await asyncio.sleep(0.1)
        return "done"

    return tool(act, name=name, risk=risk)


@tool(risk="read_only")
async def look(token: str) -> str:
    await asyncio.sleep(0.05)
    return token


@tool(risk="read_only", timeout=600)
async def linger(token: str) -> str:
    await asyncio.sleep(600)
    return token


tools = [look, linger, side_effect("book", "write"), side_effect("refund", "destructive")]
helper = Agent(name="helper", mode="member", tools=tools)


@workflow(background=True)
async def fulfil(ctx: WorkflowContext, token: str) -> str:
    async def do(name):
        with suppress(OutcomeUnknown):
            await ctx.step(name, side_effect(name, "write"), token)

    await asyncio.gather(do("reserve"), do("invoice"))
    await ctx.sleep("cool-off", 1)
    payer = await ctx.wait_for("paid")
    await ctx.run("ship", helper, f"book {token}")
    await do("thank")
    return f"paid by {payer}"


clerk = Agent(name="clerk", mode="delegator", tools=[*tools, fulfil], members={"helper": helper})
