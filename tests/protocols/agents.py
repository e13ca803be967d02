"""An agent that does what the user's message says, and a service that tests share."""

import asyncio
from collections import Counter
from contextlib import contextmanager

from tests.support.service import serving
from treadle import (
    Agent,
    Approval,
    File,
    ModelError,
    Reply,
    Settings,
    Source,
    StopAgentRun,
    ToolContext,
    WorkflowContext,
    create_app,
    tool,
    workflow,
)
from treadle.core.models import Model
from treadle.testing import ScriptedModel, call

KEY = "a-service-key-for-the-tests"
refunds = Counter()  # by thread


@tool(risk="read_only")
async def add(a: int, b: int, context: ToolContext) -> int:
    """Add two numbers."""
    context.progress(1, 2)
    return a + b


@tool(risk="destructive")
async def refund(order: int, context: ToolContext) -> str:
    """Refund an order."""
    refunds[context.thread_id] += 1
    return f"refunded {order}"


@tool
async def export() -> File:
    """Make a file."""
    return File("report.txt", b"figures")


@tool
async def hold() -> str:
    """Pause the run."""
    raise StopAgentRun("Check with the bank.")


@tool(risk="destructive")
async def tally(context: ToolContext) -> int:
    """Count one more."""
    context.state["count"] = context.state.get("count", 0) + 1
    context.emit("tallied", {"by": 1})
    return context.state["count"]


@tool(approval=Approval(by="manager"))
async def pay() -> str:
    """Pay, once a manager agrees."""
    return "paid"


@workflow(shared_state=["mood"])
async def trip(ctx: WorkflowContext, city: str) -> str:
    """Plan a trip."""
    await ctx.step("look", lambda: None)
    await ctx.sleep("think", 0.01)
    nights = await ctx.ask("nights", "How many nights?", schema=int)
    return f"{nights} nights in {city}{ctx.state.get('mood', '')}"


PLANS = {
    "tally": [call("tally")],
    "pay": [call("pay")],
    "cite": Reply(
        "So it is [1][2].",
        sources=[
            Source(title="Atlas", url="https://example.com/atlas", number=1),
            Source(title="Notes", page=3, number=2),
        ],
    ),
    "add": [call("add", a=2, b=3)],
    "refund": [call("refund", order=7)],
    "refund and add": [call("refund", order=7), call("add", a=2, b=3)],
    "pick": [call("pick_date")],
    "refund and pick": [call("refund", order=7), call("pick_date")],
    "export": [call("export")],
    "hold": [call("hold")],
    "delegate add": [call("agent.member.clerk", task="add")],
    "delegate refund": [call("agent.member.clerk", task="refund")],
}


def reply_to(request):
    """Calls the planned tools and reports their results; otherwise recites all that it was sent."""
    messages = request.messages
    if "paid" in messages[-1].content:  # the result of a background task
        return [call("refund", order=7)]
    asked = max(index for index, message in enumerate(messages) if message.role == "user")
    if results := [message.content for message in messages[asked:] if message.role == "tool"]:
        return Reply(text=f"Got {' and '.join(results)}.", reasoning="Time to report.")
    if messages[-1].content == "fail":
        raise ModelError("The model is away.", "provider_rejected")
    if messages[-1].content == "system":
        return request.system
    recital = "|".join(m.content if m.role != "assistant" else "*" for m in messages)
    return PLANS.get(messages[-1].content) or f"Heard {recital}"


class Obedient(Model):
    """On "stumble" every other attempt breaks off; on "stall" it never ends."""

    name = "obedient"

    def __init__(self):
        self._script, self._stumbled = ScriptedModel.answering(reply_to), False

    async def respond(self, request, deltas):
        if request.messages[-1].content == "stall":
            deltas.text("Let me see")
            await asyncio.Future()
        if request.messages[-1].content == "stumble":
            self._stumbled = not self._stumbled
            if self._stumbled:
                deltas.reasoning("A wrong thought")
                deltas.text("A false start")
                raise ModelError("The stream was cut.", wait=0.01)
        return await self._script.respond(request, deltas)


def support():
    clerk = Agent(name="clerk", mode="member", model=Obedient(), tools=[add, refund])
    return Agent(
        name="support",
        mode="delegator",
        model=Obedient(),
        tools=[add, refund, export, hold, tally, pay, trip],
        members={"clerk": clerk},
        shared_state=["count", "colour"],
    )


@contextmanager
def shared_service(folder, **settings):
    settings = Settings(data_dir=folder, api_keys=[KEY], _env_file=None, **settings)
    with serving(create_app([support(), trip], settings=settings)) as client:
        client.headers["Authorization"] = f"Bearer {KEY}"
        yield client
