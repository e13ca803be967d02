"""Takes the pictures in the docs, from a scripted shop: `python -m tests.console.pictures`."""

import asyncio
import random
import tempfile
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import patch

from playwright.sync_api import expect, sync_playwright

from tests.console.conftest import launch
from tests.console.driver import Console
from tests.support.service import ok, serving
from treadle import Agent, ModelError, Price, Reply, Settings, Usage, create_app, tool
from treadle.testing import ScriptedModel, call

DOCS = Path(__file__).parents[2] / "docs"
KEY = "a-key-for-the-pictures"
TENANTS = ["north", "south"]
QUESTION = "The teapot in order 4127 arrived cracked. Can we refund it?"
OTHERS = [
    "Summarise December's returns",
    "Where is order 3981?",
    "Invoice totals by region",
    "Draft a reply about a delay",
]
ADVICE = """The carrier confirms damage in transit, so the teapot qualifies for a **full refund**.

| Item | Condition | Refund |
|---|---|--:|
| Stoneware teapot | Cracked | $48.00 |
| Four cups | Intact | $0.00 |"""
chance = random.Random(1)


@tool(risk="read_only")
async def lookup_order(order_id: int) -> dict:
    """Look an order up."""
    await asyncio.sleep(0.35 if order_id == 4127 else 0)
    return {"items": ["Stoneware teapot", "Four cups"], "total": 72}


@tool(risk="read_only")
async def track_parcel(order_id: int) -> str:
    """Ask the carrier."""
    await asyncio.sleep(0.6)
    return "A crushed corner was logged at the depot."


@tool(risk="destructive")
def refund(order_id: int, amount: int, reason: str) -> str:
    """Refund an order."""
    return "Refunded."


async def answer(request):
    last = request.messages[-1]
    step = {
        QUESTION: Reply(
            reasoning="First the order, then the carrier.", tool_calls=[call("lookup_order", order_id=4127)]
        ),
        "lookup_order": Reply(tool_calls=[call("agent.member.shipping", task="Was order 4127 damaged in transit?")]),
        "Was order 4127 damaged in transit?": Reply(tool_calls=[call("track_parcel", order_id=4127)]),
        "track_parcel": Reply(text="Yes. The depot logged a crushed corner."),
        "agent.member.shipping": Reply(
            text=ADVICE, tool_calls=[call("refund", order_id=4127, amount=48, reason="Damaged in transit")]
        ),
        "refund": Reply(text="I have refunded **$48.00**. It reaches the customer's card within three days."),
    }.get(last.name or last.content)
    if not step and last.content not in OTHERS and chance.random() < 0.05:
        raise ModelError("The provider refused the request.", "provider_rejected")
    await asyncio.sleep(0.3 if step else chance.lognormvariate(-3, 0.4))
    step = step or Reply(text="Here is what I found.")
    read, written = chance.randint(900, 4000), chance.randint(40, 500)
    step.usage = Usage(prompt_tokens=read, completion_tokens=written, total_tokens=read + written)
    return step


@contextmanager
def shop():
    """A service with a week of runs behind it."""
    model = ScriptedModel.answering(answer, name="scripted")
    shipping = Agent(name="shipping", mode="member", model=model, tools=[track_parcel])
    support = Agent(
        name="support", mode="delegator", model=model, tools=[lookup_order, refund], members={"shipping": shipping}
    )
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(data_dir=folder, api_keys=[KEY], _env_file=None)
        for days_ago, runs in zip(range(6, -1, -1), (22, 31, 27, 44, 38, 52, 41), strict=True):
            app = create_app([support], settings=settings, prices={"scripted": Price(input=3, output=15)})
            with earlier_by(timedelta(days=days_ago)), serving(app) as client:
                client.headers["Authorization"] = f"Bearer {KEY}"
                for _ in range(runs):
                    user = {"X-User-Id": f"user-{chance.randint(1, 30)}", "X-Tenant-Id": chance.choice(TENANTS)}
                    client.run(f"Where is order {chance.randint(3000, 4000)}?", headers=user)
                if not days_ago:
                    for question in OTHERS:
                        client.run(question)
                    yield client


def earlier_by(span):
    class Earlier(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) - span

    return patch("treadle.core.records.datetime", Earlier)


def main():
    with shop() as client, sync_playwright() as playwright:
        page = launch(playwright).new_page(viewport={"width": 1240, "height": 900}, device_scale_factor=1.25)
        page.on("pageerror", lambda error: print(error.stack))
        console = Console(page, client.url).open()
        console.sign_in(KEY)
        console.send(QUESTION)
        expect(console.button("Approve")).to_be_enabled()
        page.screenshot(path=DOCS / "console.png", animations="disabled")
        console.button("Approve").click()
        expect(console.answers.last).to_contain_text("three days")
        [run] = ok(client.get(f"/threads/{console.thread}/runs"))["data"]

        console.visit("operate?days=7")
        expect(page.get_by_role("heading", name="Replicas")).to_be_attached()
        page.screenshot(path=DOCS / "console-overview.png")
        page.emulate_media(color_scheme="dark")
        console.visit(f"operate/runs/{run['id']}")
        page.locator("summary", has_text="scripted").first.click()
        expect(page.locator(".payload").first).to_be_visible()
        page.screenshot(path=DOCS / "console-run.png", animations="disabled")


if __name__ == "__main__":
    main()
