"""The agents that the browser talks to. A message's first word chooses what the model does."""

import asyncio
from collections import Counter
from pathlib import Path

from treadle import Agent, ModelError, Reply, StopAgentRun, ToolContext, ToolError, tool
from treadle.core.models import Model
from treadle.testing import ScriptedModel, call

attempts = Counter()


async def wait_for(gate):
    """A test holds a run at a known point, and lets it go by creating this file."""
    while not Path(gate).exists():
        await asyncio.sleep(0.01)


@tool(risk="destructive")
def refund(order: int, amount: int) -> str:
    """Refund an order."""
    return f"refunded {amount} on order {order}"


@tool(risk="read_only")
async def count(gate: str, ctx: ToolContext) -> dict:
    """Count the stock."""
    ctx.progress(1, 4, "Counting shelves")
    await wait_for(gate)
    return {"boxes": 12}


@tool(risk="read_only")
def fail(reason: str) -> str:
    """Fail."""
    raise ToolError(reason)


@tool(risk="read_only")
def wait() -> str:
    """Pause the run."""
    raise StopAgentRun("the shop is closed")


def answer(request):
    last = request.messages[-1]
    if last.role == "tool":
        return f"The tool said: {last.content}"
    word, _, rest = last.content.partition(" ")
    attempts[last.content] += 1
    if word == "flaky" and attempts[last.content] == 1:
        raise ModelError("The model is out to lunch.", "provider_rejected")
    return {
        "say": rest,
        "think": Reply(reasoning=rest, text="Thought it over."),
        "roll": f"Roll number {attempts[last.content]}.",
        "refund": [call("refund", order=int(order), amount=40) for order in rest.split() if order.isdigit()],
        "count": call("count", gate=rest),
        "fail": call("fail", reason=rest),
        "wait": call("wait"),
        "delegate": call("agent.member.clerk", task=rest),
    }.get(word, f"You wrote: {last.content}")


class Storyteller(Model):
    """Streams half of its paragraphs, waits at the gate that the message names, and streams the rest."""

    name = "storyteller"

    async def respond(self, request, deltas):
        words = [f"word{number}" + (" " if number % 3 else "\n\n") for number in range(40)]
        for number, word in enumerate(words):
            if number == 20:
                await wait_for(request.messages[-1].content)
            deltas.text(word)
        return Reply(text="".join(words))


model = ScriptedModel.answering(answer)
clerk = Agent(name="clerk", mode="member", model=model, tools=[count, refund])
shop = Agent(name="shop", mode="delegator", model=model, tools=[refund, count, fail, wait], members={"clerk": clerk})
story = Agent(name="story", model=Storyteller())
form = Agent(
    name="form",
    model=ScriptedModel.answering(lambda request: '{"total_due": 12}'),
    input_schema={"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]},
    output_schema={"type": "object", "properties": {"total_due": {"type": "integer"}}},
)
