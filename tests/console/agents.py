"""The agents that the browser talks to. A message's first word chooses what the model does."""

import asyncio
import io
import zipfile
from collections import Counter
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from treadle import (
    Agent,
    Approval,
    File,
    Knowledge,
    ModelError,
    Price,
    Reply,
    Source,
    StopAgentRun,
    ToolContext,
    ToolError,
    WorkflowContext,
    tool,
    workflow,
)
from treadle.core.models import Model
from treadle.testing import ScriptedModel, call

attempts = Counter()
refunded = []
PROXY_PAGE = "<html><head><title>502 Bad Gateway</title></head><body><h1>502 Bad Gateway</h1></body></html>"


async def wait_for(gate):
    """A test holds a run at a known point, and lets it go by creating this file."""
    while not Path(gate).exists():
        await asyncio.sleep(0.01)


@tool(risk="destructive")
def refund(order: int, amount: int) -> str:
    """Refund an order."""
    refunded.append((order, amount))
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


@tool(risk="read_only")
def report(ctx: ToolContext) -> str:
    """Report the weather to the page."""
    ctx.emit("weather", {"sky": "clear"})
    return "reported"


@tool(risk="read_only")
def sweep(ctx: ToolContext) -> str:
    """Report more than a run's result has room for."""
    for shelf in range(700):
        ctx.emit(f"shelf {shelf}", {"dust": "x" * 7000})
    return "swept"


@tool(risk="write")
async def ship(gate: str) -> str:
    """Ship a parcel, which takes until the gate opens."""
    await wait_for(gate)
    return "shipped"


@tool(risk="read_only")
def pack() -> File:
    """Pack the invoices."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("invoice.txt", "12")
    return File("invoices.zip", packed.getvalue())


@tool(risk="read_only", background=True)
async def audit(gate: str, ctx: ToolContext) -> str:
    """Audit the books."""
    ctx.progress(3, 4, "Reading ledgers")
    await wait_for(gate)
    return "the books balance"


@tool(approval=Approval(by="manager"))
def write_off(what: str) -> str:
    """Write off a debt."""
    return f"wrote off {what}"


async def answer(request):
    last = request.messages[-1]
    if last.name == "agent.search_knowledge":
        return "The handbook says so [1]."
    if last.role == "tool":
        return f"The tool said: {last.content}"
    word, _, rest = last.content.partition(" ")
    attempts[last.content] += 1
    if attempts[last.content] == 1:
        if word == "flaky":
            raise ModelError("The model is out to lunch.", "provider_rejected")
        if word == "busy":
            raise ModelError("Come back later.", "provider_unavailable", wait=float(rest.split()[0]))
        if word == "hang":
            await wait_for(rest)
    if word == "proxy":
        raise ModelError(f"The provider answered 502: {PROXY_PAGE}", "provider_rejected")
    return {
        "say": rest,
        "think": Reply(reasoning=rest, text="Thought it over."),
        "roll": f"Roll number {attempts[last.content]}.",
        "refund": [call("refund", order=int(order), amount=40) for order in rest.split() if order.isdigit()],
        "count": call("count", gate=rest),
        "ship": call("ship", gate=rest),
        "audit": call("audit", gate=rest),
        "fail": call("fail", reason=rest),
        "wait": call("wait"),
        "pack": call("pack"),
        "sweep": call("sweep"),
        "report": call("report"),
        "write-off": call("write_off", what=rest),
        "look-up": call("agent.search_knowledge", query=rest),
        "cite": Reply(text="See there.", sources=[Source(title="Terms", attachment_id=rest, page=2), Source(url=rest)]),
        "delegate": call("agent.member.clerk", task=rest),
        "both": [call("agent.member.clerk", task=f"count {rest}"), call("agent.member.porter", task="fail no")],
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


class Order(BaseModel):
    order: int = Field(description="Its number.")
    speed: Literal["standard", "express"] = "standard"
    gift: bool | None = None


@workflow
async def onboard(ctx: WorkflowContext, order: int) -> str:
    """Welcome a customer, once they have paid."""
    await ctx.step("charge", lambda: order)
    await ctx.wait_for("paid")
    draft = await ctx.run("draft", writer, f"say Thank you for order {order}")
    return draft.content if await ctx.ask("send", draft.content, schema=bool) else "Not sent."


model = ScriptedModel.answering(answer)
PRICES = {"scripted": Price(input=1000, output=1000)}
clerk = Agent(name="clerk", mode="member", model=model, tools=[count, refund])
porter = Agent(name="porter", mode="member", model=model, tools=[fail])
shop = Agent(
    name="shop",
    mode="delegator",
    model=model,
    tools=[refund, count, fail, wait, ship, pack, report, sweep, audit, write_off],
    members={"clerk": clerk, "porter": porter},
    prices=PRICES,
)
writer = Agent(name="writer", model=model, knowledge=[Knowledge("handbook")], memory=True)
story = Agent(name="story", model=Storyteller())
form = Agent(
    name="form",
    model=ScriptedModel.answering(lambda request: '{"total_due": 12}'),
    input_schema=Order.model_json_schema(),
    output_schema={"type": "object", "properties": {"total_due": {"type": "integer"}}},
)
SERVED = [shop, story, form, writer, onboard]
