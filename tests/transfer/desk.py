"""A support desk, and threads that use every kind of thing that is stored. The fixtures were made with it."""

from tests.attachments.samples import pdf, writing
from tests.attachments.uploads import about, upload
from tests.support.mock_provider import MockProvider
from tests.support.service import ok
from treadle import Agent, File, Reply, tool
from treadle.testing import call

KEY = "k" * 32
USER = {"Authorization": f"Bearer {KEY}", "X-User-Id": "user-1"}
INVOICE = pdf(writing("Invoice 7 is for 42 euros."))
AWKWARD = "NUL \0, line separator \u2028, emoji 🙂"
REASONING = "The order comes first."


def _answer(request):
    last = request.messages[-1]
    if last.role == "tool":
        return f"Result: {last.content.splitlines()[0]}"
    if "Look up" in last.content:
        return Reply(reasoning=REASONING, tool_calls=[call("lookup", order=7)])
    if "Refund" in last.content:
        return call("refund", order=7) if "refund" in request.tools else call("agent.member.billing", task="Refund 7.")
    return "Noted."


class Desk(MockProvider):
    def __init__(self):
        super().__init__(default=_answer)
        self.refunds = []

    def agent(self):
        @tool(risk="read_only")
        def lookup(order: int) -> dict:
            """Find an order."""
            return {"order": order, "big": 2**70, "receipt": File("receipt.csv", b"order,total\n7,42\n")}

        @tool(risk="destructive")
        def refund(order: int) -> str:
            """Refund an order."""
            self.refunds.append(order)
            return "refunded"

        billing = Agent(name="billing", mode="member", model=self.model(), tools=[refund])
        return Agent(name="desk", mode="delegator", model=self.model(), tools=[lookup], members={"billing": billing})


def signed_in(api):
    api.headers.update(USER)
    return api


def populate(api):
    """`orders` is at rest, and has a fork. `refund` waits for an approval in a member, with a run in line behind it."""
    ok(api.post("/threads", json={"id": "orders", "metadata": {"team": AWKWARD}}), 201)
    api.run(about(upload(api, INVOICE, "invoice.pdf"), text=f"Look up order 7. {AWKWARD}"), "orders")
    ok(api.post("/threads/orders/fork"), 201)
    assert api.run("Refund order 7.", "refund")["run"]["status"] == "paused"
    api.start("Thank you.", "refund", on_conflict="enqueue")


def check_that_it_carries_on(api, desk):
    """The threads of `populate` are whole, and work."""
    orders = api.messages("orders")
    assert [message["role"] for message in orders] == ["user", "assistant", "tool", "assistant"]
    assert api.get(orders[0]["attachments"][0]["url"]).content == INVOICE
    assert api.get(orders[0]["attachments"][0]["preview_url"]).content.startswith(b"\xff\xd8")
    assert len(ok(api.get("/threads", params={"metadata.team": AWKWARD}))["data"]) == 2
    result = api.result(orders[1]["run_id"])
    assert result["execution"]["tool_calls"][0]["result"]["big"] == 2**70
    assert api.events(orders[1]["run_id"])[-1].data["content"] == orders[3]["content"]

    assert api.run("And now?", "orders")["content"] == "Noted."
    asked, reply, looked_up, *_ = desk.requests[-1].messages
    assert "42 euros" in asked.content and AWKWARD in asked.content and "7,42" in looked_up.content
    assert reply.reasoning == REASONING  # which the provider takes only with its signature

    queued, paused = ok(api.get("/threads/refund/runs"))["data"]
    [pending] = paused["pause"]["pending"]
    before = api.events(paused["id"])
    approved = ok(api.decide(paused["id"], {"tool_call_id": pending["tool_call_id"], "action": "approve"}))
    assert (approved["content"], desk.refunds) == ("Result: Result: refunded", [7])
    assert api.events(paused["id"], after=before[-1].id)[0].type == "execution_resumed"
    assert api.result(queued["id"])["content"] == "Noted."
    assert api.messages("refund")[-2]["content"] == "Thank you."
    assert not desk.rejections
