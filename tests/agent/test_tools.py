import asyncio
import threading
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel

from tests.agent.drivers import Refused, calls, of_type, outcomes
from treadle import Reply, RetryAgentRun, ToolCall, ToolContext, ToolError, tool
from treadle.testing import ScriptedModel, call


def add(a: int, b: int) -> int:
    return a + b


def test_a_call_is_run_and_reported(use):
    model = ScriptedModel(call("add", a=1, b=2), "It is 3.")
    result = use(model=model, tools=[add]).run()
    assert (result["content"], result["run"]["stop_reason"], outcomes(result)) == ("It is 3.", "end_turn", [3])
    assert [message["role"] for message in result["new_messages"]] == ["assistant", "tool", "assistant"]
    assert result["run"]["total_tool_calls"] == 1
    spent = [m["metrics"]["usage"]["total_tokens"] for m in result["new_messages"] if m["role"] == "assistant"]
    assert result["execution"]["total_tokens"] == sum(spent) > 0


def test_reads_run_together_and_writes_in_order(use):
    meeting, order = threading.Barrier(10, timeout=60), []

    @tool(risk="read_only")
    def read(n: int) -> int:
        meeting.wait()
        order.append("read")
        return n

    async def write(n: int) -> None:
        await asyncio.sleep(0.01 if n == 1 else 0)
        order.append(n)

    plan = [call("write", n=1), call("write", n=2), *(call("read", n=n) for n in range(10)), call("write", n=3)]
    model = ScriptedModel(plan, "Done.")
    use(model=model, tools=[read, write]).run()
    assert order == [1, 2, *["read"] * 10, 3]
    assert [message.content for message in model.requests[1].messages[4:14]] == list("0123456789")


def test_bad_calls_become_errors_that_the_model_can_correct(use):
    def fail(politely: bool) -> None:
        raise ToolError("Out of stock.") if politely else KeyError("a secret")

    @tool(timeout=0.01)
    async def hang() -> None:
        await asyncio.Event().wait()

    plan = [call("nope"), call("add", a="x"), call("fail", politely=True), call("fail", politely=False), call("hang")]
    result = use(model=ScriptedModel(plan, "Sorry."), tools=[add, fail, hang]).run()
    unknown, invalid, polite, rude, late = outcomes(result)
    assert "no tool 'nope'" in unknown and "Invalid arguments" in invalid and "timed out" in late
    assert (polite, rude, result["success"]) == ("Out of stock.", "The tool failed with KeyError.", True)


@pytest.mark.parametrize("arguments", ['{"text":"ab', {}])
def test_a_call_that_was_cut_off_is_not_run(use, arguments):
    ran = []

    def save(text: str = "") -> None:
        ran.append(text)

    model = ScriptedModel(Reply(tool_calls=[ToolCall(name="save", arguments=arguments)], finish="length"), "Sorry.")
    assert "cut off" in outcomes(use(model=model, tools=[save]).run())[0]
    assert not ran
    assert model.requests[1].messages[1].tool_calls[0].arguments == {}


class Price(BaseModel):
    amount: Decimal


def nested(levels):
    return [nested(levels - 1)] if levels else 0


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (datetime(2026, 1, 2, tzinfo=UTC), "2026-01-02T00:00:00Z"),
        (Price(amount=Decimal("1.10")), {"amount": "1.10"}),
        (None, None),
        ("a\0b\ud800", "a\0b\ufffd"),
        ({"\ud800": float("nan")}, {"\ufffd": None}),
        (nested(99), nested(99)),
        (nested(199), "The tool did run, but its result (list) cannot be written as JSON."),
    ],
    ids=["datetime", "model", "none", "surrogate", "nan", "deep", "too deep"],
)
def test_any_result_is_stored_and_the_run_goes_on(use, value, stored):
    result = use(model=ScriptedModel(call("get"), "Fine."), tools=[tool(lambda: value, name="get")]).run()
    assert (outcomes(result), result["content"]) == ([stored], "Fine.")


def test_bytes_become_an_attachment_that_the_model_reads(use):
    model = ScriptedModel(call("export"), "Fine.")
    result = use(model=model, tools=[tool(lambda: b"a,b\n1,2\n", name="export")]).run()
    assert result["new_messages"][1]["attachments"][0]["size"] == 8
    assert "1,2" in model.requests[1].messages[-1].content


def test_a_huge_result_is_stored_whole_and_read_in_parts(use):
    text = "x" * 5_000_000 + " the needle"

    def search(request):
        excerpt = request.messages[-1]
        assert len(excerpt.content) < 41_000
        assert "agent.read_result" in [spec.name for spec in request.tools]
        return call("agent_read_result", tool_call_id=excerpt.tool_call_id, query="NEEDLE")

    result = use(model=ScriptedModel(call("dump"), search, "Found."), tools=[tool(lambda: text, name="dump")]).run()
    whole, found = outcomes(result)
    assert whole == text and "the needle" in found


def test_the_agent_sets_the_length_of_excerpts_and_pages(use):
    def read_on(request):
        return call("agent.read_result", tool_call_id=request.messages[-1].tool_call_id, offset=300)

    model = ScriptedModel(call("dump"), read_on, "Read.")
    use(model=model, tools=[tool(lambda: "#" * 300 + "%" * 1000, name="dump")], max_excerpt_chars=300).run()
    excerpt, page = (request.messages[-1].content for request in model.requests[1:])
    assert (excerpt.count("#"), excerpt.count("%"), page.count("#")) == (300, 0, 0)
    assert "%" in page and len(page) <= 300


def test_a_tool_knows_its_run_and_reports_progress(use):
    def look(ctx: ToolContext) -> list:
        ctx.progress(1, 2, "half")
        ctx.progress(float("nan"), float("inf"))
        seen = [ctx.thread_id, ctx.run_id, ctx.idempotency_key, dict(ctx.metadata)]
        ctx.metadata["spoiled"] = object()
        return seen

    driver = use(model=ScriptedModel(call("look"), "Seen."), tools=[look])
    result = driver.run(metadata={"plan": "pro"})
    assert outcomes(result) == [[driver.thread, result["run"]["id"], calls(result)[0]["tool_call_id"], {"plan": "pro"}]]
    reports = of_type(result["execution"]["events"], "tool_progress")
    assert [(each["progress"], each["total"], each["message"]) for each in reports] == [(1, 2, "half"), (0, None, None)]
    assert result["run"]["metadata"] == {"plan": "pro"}


def test_feedback_skips_the_later_calls_and_the_model_plans_again(use):
    def check() -> None:
        raise RetryAgentRun("Use 2 and 2.")

    plan = [call("add", a=0, b=1), call("check"), call("add", a=1, b=1)]
    result = use(model=ScriptedModel(plan, call("add", a=2, b=2), "4"), tools=[add, check]).run()
    assert outcomes(result) == [1, "Use 2 and 2.", "Skipped: check asked for a new plan.", 4]


def test_tools_change_from_the_next_model_call(use):
    def learn() -> None:
        driver.agent.add_tool(add)

    model = ScriptedModel(call("learn"), call("add", a=1, b=1), "2", "None left.")
    driver = use(model=model, tools=[learn])
    assert outcomes(driver.run()) == [None, 2]
    driver.agent.set_tools([])
    driver.run()
    offered = [[spec.name for spec in request.tools] for request in model.requests]
    assert offered == [["learn"], ["learn", "add"], ["learn", "add"], []]


def test_a_run_may_narrow_the_tools(use):
    driver = use(model=ScriptedModel(call("add", a=1, b=1), "No."), tools=[add, tool(add, name="plus")])
    assert "The tools are: plus." in outcomes(driver.run(tools=["plus"]))[0]
    with pytest.raises(Refused, match="unknown_tool"):
        driver.run(tools=["minus"])


def test_a_refund_is_stored_though_the_model_then_fails(use):
    driver = use(model=ScriptedModel(call("add", a=1, b=1), RuntimeError("a secret")), tools=[add])
    result = driver.run()
    assert not result["success"] and "secret" not in str(result)
    assert [(each["role"], each["content"]) for each in driver.messages()][1:] == [("assistant", ""), ("tool", "2")]


# References


@tool(risk="read_only")
def find(name: str) -> dict:
    if name == "nobody":
        raise ToolError("Not found.")
    return {"id": 7, "a/b": [5, 6]}


def test_an_argument_may_be_an_earlier_result(use):
    first, second = {"$ref": 0, "path": "/id"}, {"$ref": 0, "path": "/a~1b/1"}
    plan = [call("find", name="x"), call("add", a=first, b=second), call("add", a={"$ref": 1}, b=1)]
    model = ScriptedModel(plan, "14")
    result = use(model=model, tools=[find, tool(add, risk="read_only")], strict_dependency_mode=True).run()
    assert outcomes(result)[1:] == [13, 14]
    assert "$ref" in model.requests[0].system


@pytest.mark.parametrize("target", [1, 2, -1, "0", True, None])
def test_a_reference_to_no_earlier_call_rejects_the_whole_plan(use, target):
    model = ScriptedModel([call("add", a=1, b=1), call("add", a={"$ref": target}, b=1)], "Sorry.")
    result = use(model=model, tools=[add], strict_dependency_mode=True).run()
    assert ["Plan again" in outcome for outcome in outcomes(result)] == [True, True]


def test_a_failed_call_skips_only_those_that_depend_on_it(use):
    plan = [
        call("find", name="nobody"),
        call("add", a={"$ref": 0}, b=1),
        call("find", name="x"),
        call("add", a={"$ref": 2, "path": "/missing"}, b=1),
        call("add", a=1, b=1),
    ]
    found = outcomes(use(model=ScriptedModel(plan, "."), tools=[find, add], strict_dependency_mode=True).run())
    assert "call 0, which failed" in found[1] and "nothing at '/missing'" in found[3] and found[4] == 2


def test_the_excerpt_of_a_result_that_became_a_file_is_no_argument(in_process):
    def size(text: str) -> int:
        return len(text)

    model = ScriptedModel([call("dump"), call("size", text={"$ref": 0})], "Done.")
    tools = [tool(lambda: "x" * 7_000_000, name="dump"), size]
    result = in_process(model=model, tools=tools, strict_dependency_mode=True).run()
    assert outcomes(result)[1] == "Not run: it depends on call 0, whose result could not be kept whole."
