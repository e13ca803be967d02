"""Cases, scorers, and that an eval leaves the world alone."""

import asyncio
import itertools
import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.support.service import ok, refused
from tests.tools.test_mcp import arrivals, child
from treadle import (
    Agent,
    Approval,
    InvalidRequest,
    Middleware,
    Price,
    Settings,
    WorkflowContext,
    create_app,
    tool,
    workflow,
)
from treadle.evals import Case, Score, evaluate, evaluate_sync, load_cases
from treadle.testing import ScriptedModel, call

effects = []


@pytest.fixture(autouse=True)
def no_effects_yet():
    effects.clear()


@tool
def note(text: str) -> dict:
    """Writes."""
    effects.append("note")
    return {"ticket": 7}


@tool(risk="destructive")
def refund(order: int) -> str:
    """Needs approval."""
    effects.append("refund")
    return "Refunded."


@tool(risk="read_only")
def look(order: int) -> str:
    """Reads."""
    return "Live."


def calling(*calls):
    """It makes the calls one by one, and then says their results."""

    def step(request):
        results = list(itertools.takewhile(lambda each: each.role != "user", reversed(request.messages)))[::-1]
        said = [each.content for each in results if each.role == "tool"]
        return calls[len(said)] if len(said) < len(calls) else " ".join(said) or "Hello there."

    return ScriptedModel.answering(step)


def desk(instructions):
    def step(request):
        if request.messages[-1].content == "Hi":
            return "Hello."
        results = [each.content for each in request.messages if each.role == "tool"]
        if not results:
            return call("note", text="It broke")
        if "refund" in request.system and len(results) == 1:
            return call("refund", order=1)
        code = "1234" in request.messages[2].content
        return f"{'Refunded' if 'refund' in request.system else 'Bad luck'}: {results[0]}, {code}"

    return Agent(name="desk", instructions=instructions, model=ScriptedModel.answering(step), tools=[note, refund])


def test_a_thumbs_down_becomes_a_case_that_fails_until_the_prompt_is_mended(serve, database_url, tmp_path):
    api = serve(desk("Be brief."))
    api.run("Hi", "one")
    file = ok(api.post("/attachments", files={"file": ("receipt.txt", b"Code 1234")}), 201)
    answer = api.run({"content": "It broke", "attachments": [{"id": file["id"]}]}, "one")["new_messages"][-1]
    ok(api.put(f"/threads/one/messages/{answer['id']}/feedback", json={"rating": -1, "comment": "No refund!"}))
    (run,) = ok(api.get("/admin/runs?rating=-1"))["data"]
    (cases := tmp_path / "cases.jsonl").write_bytes(api.post(f"/admin/runs/{run['id']}/case").content)
    effects.clear()

    def verdict(request):
        evidence = json.loads(request.messages[0].content)
        assert "No refund!" in evidence["statement"]
        return json.dumps({"reason": "As seen.", "passed": "Refunded" in evidence["answer"]})

    before = evaluate_sync(desk("Be brief."), cases, judge=ScriptedModel.answering(verdict))
    with pytest.raises(AssertionError, match=r"(?s)differs_from.*judge: As seen"):
        before.check()
    after = evaluate_sync(desk("Give a refund."), cases, judge=ScriptedModel.answering(verdict))
    after.check()
    (attempt,) = after.cases[0].attempts
    assert attempt.content == 'Refunded: {"ticket":7}, True'
    assert ([each.name for each in attempt.not_run], effects) == (["refund"], [])
    assert len(ok(api.get("/admin/runs"))["data"]) == 2

    own = ok(api.post(f"/admin/runs/{run['id']}/case", json={"name": "mine", "expect": {"contains": "sorry"}}))
    assert (own["name"], own["expect"]) == ("mine", {"contains": ["sorry"]})
    refused(api.post(f"/admin/runs/{run['id']}/case", json={"expect": {"contain": "sorry"}}), 422)


async def test_nothing_is_written_through_members_nested_agents_schedules_hooks_or_webhooks(tmp_path):
    class Notify(Middleware):
        def on_end(self, ctx, run):
            effects.append("ended")

        def on_pause(self, ctx, run):
            effects.append("paused")

    @tool(risk="read_only")
    def consult() -> str:
        """Starts an agent of its own."""
        return Agent(model=calling(call("note", text="nested")), tools=[note]).run_sync("Go").content

    async def hear(_reader, writer):
        effects.append("webhook")
        writer.close()

    member = Agent(name="clerk", model=calling(call("refund", order=1), call("note", text="a")), tools=[note, refund])
    calls = (
        call("agent.member.clerk", task="Go"),
        call("consult"),
        call("beep"),
        call("agent.schedule", message="Hi", in_seconds=60),
    )
    lead = Agent(model=calling(*calls), mode="delegator", members={"clerk": member}, tools=[consult], scheduling=True)
    async with await asyncio.start_server(hear, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        settings = Settings(data_dir=tmp_path / "data", webhook_url=url, webhook_secret="whsec_" + "a" * 32)
        app = create_app([lead], settings=settings, middleware=[Notify()])
        report = await evaluate(app, [{"input": "Go", "options": {"client_tools": [{"name": "beep"}]}}])
    report.check()
    assert [each.name for each in report.cases[0].attempts[0].not_run] == [
        "refund",
        "note",
        "note",
        "beep",
        "agent.schedule",
    ]
    assert effects == [] and not (tmp_path / "data").exists()
    await Agent(model=calling(call("note", text="real")), tools=[note]).run("Go")
    assert effects == ["note"]


async def test_a_recorded_result_answers_a_matching_call():
    calls = [call("look", order=order) for order in (1, 1, 1, 2, 3)]
    recorded = [{"name": "look", "arguments": {"order": 1}, "result": result} for result in ("First.", "Second.")]
    recorded += [{"name": "look", "arguments": {"order": 2}, "error": "Gone."}, {"name": "note", "result": "Any."}]
    agent = Agent(model=calling(*calls, call("note", text="x")), tools=[look, note])
    case = {"input": "Go", "tool_results": recorded, "expect": {"equals": "First. Second. Second. Gone. Live. Any."}}
    (await evaluate(agent, [case])).check()


async def test_a_case_begins_with_its_state():
    model = ScriptedModel("Yes.")
    agent = Agent(model=model, instructions=lambda ctx: f"The plan is {ctx.state['plan']}.")
    await evaluate(agent, [Case(input="Hi", state={"plan": "gold"})])
    assert "The plan is gold." in model.requests[0].system


async def test_each_scorer_passes_and_fails():
    pairs = {
        "equals": ("Live. Live.", "Live."),
        "differs_from": ("Live.", "Live. Live."),
        "contains": ("LIVE", ["live", "dead"]),
        "excludes": ("dead", "LIVE"),
        "matches": (r"^L\w+\.", r"\d"),
        "tools": (
            ["look", {"name": "look", "arguments": {"order": 2}}],
            [{"name": "look", "arguments": {"order": 2}}, "look"],
        ),
        "tools_include": ("look", [{"name": "look", "arguments": {"order": 3}}]),
        "tools_exclude": ("note", "look"),
        "max_cost_usd": (1, 0),
        "max_seconds": (100, 1e-9),
    }
    model = calling(call("look", order=1), call("look", order=2))
    agent = Agent(name="a", model=model, tools=[look], prices={"scripted": Price(input=1, output=1)})
    shaped = Agent(
        name="b", model=ScriptedModel.answering(lambda _: '{"n": 1, "m": 2}'), output_schema={"type": "object"}
    )
    cases = [Case(name=name, agent="a", input="Go", expect={name: each}) for name in pairs for each in pairs[name]]
    cases += [
        Case(agent="b", input="Go", expect=each)
        for each in ({"data": {"n": 1}}, {"data": {"n": True}}, {}, {"max_cost_usd": 9})
    ]
    report = await evaluate([agent, shaped], cases)
    assert [case.passed for case in report.cases] == [True, False] * (len(pairs) + 2)


async def test_functions_score_and_failures_are_told():
    async def is_long(case, attempt):
        assert len(attempt.content) > 99, "too short"

    scorers = [
        is_long,
        lambda *_: True,
        lambda *_: 0.1,
        lambda case, _: Score(name="own", passed=False, reason=case.notes),
    ]
    report = await evaluate(Agent(model=calling()), [{"input": "Hi", "notes": "why"}], scorers=scorers)
    assert [score.passed for score in report.cases[0].attempts[0].scores] == [False, True, False, False]
    assert report.cases[0].failures()[-1] == "own: why"

    for timeout in 1, 4, 16:  # on a busy machine, even a refusal may outlast a short one
        agent = Agent(model=ScriptedModel(lambda _: asyncio.sleep(60)))
        report = await evaluate(agent, [{"input": "Hi"}] * 2, timeout=timeout, concurrency=1)
        if "took over" not in report.cases[1].failures()[0]:
            break
    assert [case.failures()[0][:18] for case in report.cases] == ["run: it took over ", "run: provider_reje"]
    with pytest.raises(InvalidRequest, match="must be one of assistant"):
        await evaluate(agent, [{"input": "Hi", "agent": "lost"}])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_file_reads_as_people_save_it(tmp_path, encoding, end):
    (file := tmp_path / "cases.jsonl").write_bytes(
        end.join(["", '{"input": "Zoë\u2028"}', "  ", '{"input": "b"}']).encode(encoding)
    )
    assert [(case.name, case.input) for case in load_cases(file)] == [("line 2", "Zoë\u2028"), ("line 4", "b")]


@pytest.mark.parametrize(
    "line",
    [
        b'{"input": ',
        b"[]",
        b"{}",
        b'{"input": "a", "expect": {"contain": "a"}}',
        b'{"input": "a", "expect": {"matches": "("}}',
        b'{"input": "\xe9"}',
        b'{"name": "line 1", "input": "a"}',
        b'{"history": [{"role": "boss"}]}',
        b'{"input": "a", "user_id": ""}',
    ],
)
def test_a_bad_line_is_named(tmp_path, line):
    (file := tmp_path / "cases.jsonl").write_bytes(b'{"input": "a"}\r\n\r\n' + line)
    with pytest.raises(InvalidRequest, match="line 3: "):
        load_cases(file)


AGENTS = """
import itertools, os
from treadle import Agent
from treadle.testing import ScriptedModel

answers = itertools.cycle(os.environ["ANSWERS"].split())
agent = Agent(model=ScriptedModel.answering(lambda request: next(answers)))

def is_one_word(case, attempt):
    return " " not in attempt.content
"""


@pytest.mark.slow
def test_the_command_prints_writes_compares_and_repeats(tmp_path, monkeypatch):
    (tmp_path / "agents.py").write_text(AGENTS)
    (tmp_path / "cases.jsonl").write_text('{"name": "[/b]<\\u001b>", "input": "Hi", "expect": {"equals": "yes"}}')

    def run(answers, *options):
        monkeypatch.setenv("ANSWERS", answers)
        command = [sys.executable, "-m", "treadle", "eval", "agents.py", "cases.jsonl", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    first = run("yes no", "--repeat", "4", "--json", "first.json", "--junit", "junit.xml")
    assert first.returncode == 1 and "FLAKY 2/4" in first.stdout and "[/b]<\ufffd>" in first.stdout, first.stderr
    assert '"no" is not "yes"' in ElementTree.parse(tmp_path / "junit.xml").find(".//failure").text
    assert json.loads((tmp_path / "first.json").read_text())["passed"] is False
    second = run("yes", "--compare", "first.json", "--scorer", "is_one_word")
    assert second.returncode == 0 and "1 fixed, 0 regressed" in second.stdout, second.stderr


@pytest.mark.slow
async def test_nothing_is_written_through_workflows_tasks_memory_or_mcp(tmp_path):
    @workflow
    async def ship(ctx: WorkflowContext) -> None:
        await ctx.step("send", effects.append, "workflow")

    @workflow(background=True)
    async def export(ctx: WorkflowContext) -> None:
        await ctx.step("send", effects.append, "task")

    @tool(approval=Approval(by="manager"))
    def pay() -> None:
        """Waits for a manager, as a task."""
        effects.append("pay")

    writes = call("ship"), call("export"), call("pay"), call("agent.remember", text="Tea."), call("erase")
    model = calling(*writes, call("add", a=1, b=2))
    agent = Agent(model=model, tools=[ship, export, pay, child(tmp_path, risk={"add": "read_only"})], memory=True)
    report = await evaluate(agent, [{"input": "Go", "user_id": "ann", "expect": {"contains": '{"sum":3}'}}])
    report.check()
    assert [each.name for each in report.cases[0].attempts[0].not_run] == [each.name for each in writes]
    assert (effects, arrivals(tmp_path, "erase")) == ([], 0)
    with pytest.raises(InvalidRequest, match="workflow"):
        await evaluate(ship, [{"input": {}}])


async def test_a_case_need_not_name_the_only_agent_beside_a_workflow():
    @workflow
    async def lend(ctx: WorkflowContext) -> None:
        effects.append("lend")

    agent = Agent(model=calling(call("lend")), tools=[lend])
    (await evaluate([lend, agent], [{"input": "Hi", "expect": {"tools": ["lend"]}}])).check()
    assert not effects
