"""An agent for a process of its own, which dies when told to."""

import asyncio
import os

from treadle import Agent, tool
from treadle.testing import ScriptedModel, call


@tool(risk="read_only")
async def die_when_cancelled() -> str:
    """Takes the process with it."""
    try:
        await asyncio.sleep(60)
    finally:
        os._exit(9)


def _answer(request):
    return call("die_when_cancelled") if request.messages[-1].content == "wait" else "Noted."


fragile = Agent(name="desk", model=ScriptedModel.answering(_answer), tools=[die_when_cancelled])
