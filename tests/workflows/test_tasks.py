"""Background tasks."""

import asyncio
from datetime import timedelta

import pytest

from tests.attachments.uploads import about, inline
from tests.durability.scene import approval, replica_in_thread, until
from tests.support.servers import wait_until
from tests.support.service import ok, read_events, refused
from treadle import Agent, StopAgentRun, ToolContext, ToolError, WorkflowContext, tool, workflow
from treadle.middleware import Redact
from treadle.testing import ScriptedModel, call

from .helpers import reaches, settled, signal


def obey(request):
    """It calls the tool that it is told to, and says back whatever else it hears."""
    last = request.messages[-1]
    name, _, task = last.content.removeprefix("call ").partition(" ")
    if last.role == "user" and last.content.startswith("call "):
        return call(name, **({"task_id": task} if name == "agent.cancel_task" else {"task": task} if task else {}))
    return f"Heard: {last.content}"


def desk(*tools, **options):
    return Agent(model=ScriptedModel.answering(obey), tools=tools, **options)


@workflow(background=True)
async def export(ctx: WorkflowContext) -> str:
    ctx.progress(1, 2)
    return f"exported {await ctx.wait_for('ready')}"


def task_of(api, thread):
    return ok(api.get(f"/threads/{thread}/tasks"))["data"][0]


def test_the_thread_stays_usable_and_the_result_arrives_once(database_url, tmp_path):
    with replica_in_thread(database_url, tmp_path, desk(export)) as api:
        result = api.run("call export", "t")
        task = task_of(api, "t")
        assert result["execution"]["tool_calls"][0]["result"]["task_id"] == task["id"]
        with api.stream("GET", task["events_url"]) as response:
            assert until(read_events(response), "tool_progress")[-1].data["progress"] == 1
        for policy in "reject", "interrupt", "steer", "enqueue":
            assert api.run("thanks", "t", on_conflict=policy)["content"] == "Heard: thanks"
        assert task["id"] in api.run("call agent.list_tasks", "t")["content"]
        assert ok(api.get(f"/threads/{ok(api.post('/threads/t/fork'), 201)['id']}/tasks"))["data"] == []
    with replica_in_thread(database_url, tmp_path, desk(export)) as api:
        ok(signal(api, task["id"], "ready", 7), 202)
        *_, arrived, answer = messages = settled(api, "t", 18)
    assert (arrived["role"], arrived["content"], arrived["author"]) == (
        "task",
        "exported 7",
        {"type": "task", "id": task["id"]},
    )
    assert "the user did not write it" in answer["content"] and answer["content"].endswith("exported 7")
    assert len(messages) == 18


def test_a_result_waits_for_the_thread_and_outlasts_an_interrupt(serve):
    api = serve(desk(export, tool(lambda: "", name="wipe", risk="destructive")))
    api.run("call export", "t")
    api.run("call wipe", "t")
    ok(signal(api, (task := task_of(api, "t"))["id"], "ready", 1), 202)
    reaches(api, task["id"], "completed")
    api.run("never mind", "t", on_conflict="interrupt")
    assert [message["content"] for message in api.messages("t") if message["role"] == "task"] == ["exported 1"]


def test_model_client_and_a_delete_each_cancel_a_task(serve, database_url):
    api, tasks = serve(desk(export)), []
    for _ in range(3):
        api.run("call export", "t")
        tasks.append(reaches(api, task_of(api, "t")["id"], "waiting")["id"])
    assert "no such task" in api.run(f"call agent.cancel_task {tasks[0]}", "other")["content"]
    api.run(f"call agent.cancel_task {tasks[0]}", "t")
    reaches(api, tasks[0], "cancelled")
    assert ok(api.post(f"/runs/{tasks[1]}/cancel"))["status"] == "cancelled"
    assert "task" not in [message["role"] for message in api.messages("t")]
    ok(api.delete("/threads/t"), 204)
    refused(api.get(f"/runs/{tasks[2]}"), 404)


def test_a_members_task_is_guarded_by_its_lead_and_a_failure_arrives_too(serve):
    @tool(background=True)
    def look_up(ctx: ToolContext):
        raise ToolError(f"No account for ann@example.com in {ctx.metadata['plan']}.")

    member = desk(look_up, name="clerk", mode="member")
    api = serve(desk(mode="delegator", members={"clerk": member}, middleware=[Redact()]))
    api.run("call agent.member.clerk call look_up", "t", metadata={"plan": "pro"})
    arrived = settled(api, "t", 6)[4]
    assert (arrived["content"], arrived["outcome"]) == ("No account for [REDACTED:email] in pro.", "failed")
    assert task_of(api, "t")["error"]["code"] == "tool_failed"


def test_a_hidden_result_reaches_only_the_model(serve):
    model = ScriptedModel(call("count"), "Counting.", lambda request: str("secret" in request.messages[-1].content))
    api = serve(
        Agent(model=model, tools=[tool(lambda: "secret", name="count", background=True)], stream_tool_results=False)
    )
    api.run("Count.", "t")
    messages = settled(api, "t", 6)
    assert messages[-1]["content"] == "True"
    assert "secret" not in str([messages, api.events(task_of(api, "t")["id"]), api.result(task_of(api, "t")["id"])])


def test_tasks_have_a_limit_and_take_no_slot_of_the_users(serve):
    api = serve(desk(export), user_max_runs=1, user_max_waiting_runs=1)
    api.run("call export", "t")
    assert "TREADLE_USER_MAX_WAITING_RUNS" in api.run("call export", "t")["content"]


async def test_in_process_an_approved_task_runs_once_with_the_callers_deps():
    calls = []

    @tool(background=True, risk="destructive")
    async def rebuild(ctx: ToolContext) -> str:
        await asyncio.sleep(0.05)
        return calls.append(ctx.deps) or "rebuilt"

    agent = desk(rebuild)
    paused = await agent.run("call rebuild", deps="pool")
    result = await agent.continue_run(
        paused, [{"tool_call_id": paused.run.pause.pending[0].tool_call_id, "action": "approve"}]
    )
    thread = await agent.wait_for_tasks(result)
    assert ([message.role for message in thread.messages[-2:]], calls) == (["task", "assistant"], ["pool"])


def test_a_task_that_sleeps_for_days_wakes(serve, clock):
    @workflow(background=True)
    async def remind(ctx: WorkflowContext) -> str:
        await ctx.sleep("tomorrow", timedelta(days=1))
        return "Call Ann."

    api = serve(desk(remind))
    api.run("call remind", "t")
    reaches(api, task_of(api, "t")["id"], "waiting")
    clock.advance(timedelta(days=1))
    assert settled(api, "t", 6)[-1]["content"].endswith("Call Ann.")


def test_a_task_that_would_stop_its_turn_still_sends_its_result(serve):
    @tool(background=True)
    def escalate():
        raise StopAgentRun("A person takes over.")

    api = serve(desk(escalate))
    api.run("call escalate", "t")
    assert settled(api, "t", 6)[-2]["content"] == "A person takes over."


def test_a_hidden_task_shows_itself_to_ask_a_question(serve):
    @workflow(background=True)
    async def send(ctx: WorkflowContext, task: str) -> bool:
        return await ctx.ask("send", "Send it?", schema=bool)

    model = ScriptedModel(call("send", task="secret"), "Begun.", lambda request: request.messages[-1].content[-4:])
    api = serve(Agent(model=model, tools=[send], stream_tool_events=False))
    api.run("Go.", "t")
    wait_until(lambda: ok(api.get("/threads/t/tasks"))["data"], "the task to show")
    task = reaches(api, task_of(api, "t")["id"], "paused")
    [question] = task["pause"]["pending"]
    result = ok(api.decide(question["run_id"], {"tool_call_id": question["tool_call_id"], "action": "approve"}))
    assert settled(api, "t", 6)[-1]["content"] == "true"
    assert "secret" not in str([task, result, api.events(task["id"])])


def test_the_turn_that_answers_a_task_keeps_the_requests_limits(serve):
    model = ScriptedModel(call("count"), "Counting.", [call("count"), call("count")], "Done.", "Again.", "Again.")
    api = serve(Agent(model=model, tools=[tool(lambda: "1", name="count", background=True)]))
    api.run("Count.", "t", tool_call_limit=1)
    assert "the limit of 1 tool calls" in str(settled(api, "t", 9))


def test_a_task_has_the_files_that_its_call_had(serve):
    @workflow(background=True)
    async def count(ctx: WorkflowContext) -> str:
        await ctx.wait_for("go")
        return " ".join([(await ctx.step(file.id, ctx.read, file)).decode() for file in ctx.attachments])

    api = serve(Agent(model=ScriptedModel("Seen.", call("count"), "Begun.", "Seen.", "Done."), tools=[count]))
    for text in "first", "second", "later":
        api.run(about(inline(text.encode(), "note.txt")), "t")
    ok(signal(api, task_of(api, "t")["id"], "go"), 202)
    assert settled(api, "t", 10)[-2]["content"] == "first second"


def test_a_tasks_change_of_state_outlasts_an_edit_of_a_later_message(serve):
    @tool(background=True)
    def book(ctx: ToolContext):
        ctx.state["is_booked"] = True

    api = serve(desk(book))
    api.run("call book", "t")
    settled(api, "t", 6)
    api.run("Thanks", "t")
    api.run("Thank you", "t", replace_from=api.messages("t")[-2]["id"])
    assert ok(api.get("/threads/t"))["state"] == {"is_booked": True}


def test_an_edit_cancels_the_tasks_of_the_calls_that_it_sets_aside(serve, database_url):
    api, tasks = serve(desk(export)), []
    for _ in range(2):
        api.run("call export", "t")
        tasks.append(reaches(api, task_of(api, "t")["id"], "waiting")["id"])
    api.run(thread="t", replace_from=api.messages("t")[7]["id"])  # the second call stays, and gets another answer
    assert [ok(api.get(f"/runs/{task}"))["status"] for task in tasks] == ["waiting", "waiting"]
    api.run("never mind", "t", replace_from=api.messages("t")[4]["id"])
    reaches(api, tasks[1], "cancelled")
    ok(signal(api, tasks[0], "ready", 1), 202)
    assert settled(api, "t", 8)[-2]["content"] == "exported 1"


def test_a_look_at_another_version_neither_ends_a_task_nor_takes_its_result(serve):
    api = serve(desk(export))
    api.run("hello", "t")
    api.run("call export", "t", replace_from=api.messages("t")[0]["id"])
    task, [branch] = task_of(api, "t"), ok(api.get("/threads/t/versions"))["data"]
    switch = f"/threads/t/versions/{branch['versions'][0]['id']}/switch"
    assert task["id"] in refused(api.post(switch), 409, "thread_busy")
    ok(signal(api, task["id"], "ready", 1), 202)
    settled(api, "t", 6)
    assert ok(api.post(switch))["message_count"] == 2


@pytest.mark.parametrize("ahead", ["a paused agent", "a cancelled agent", "a workflow"])
def test_a_result_outlasts_a_cancel_of_the_turn_that_was_to_answer_it(serve, database_url, ahead):
    @workflow
    async def hold(ctx: WorkflowContext) -> None:
        await ctx.ask("go", "Go on?", schema=bool)

    api = serve(desk(export, tool(lambda: "", name="wipe", risk="destructive")), hold)
    api.run("call export", "t", agent="assistant")
    asked = {"agent": "hold"} if ahead == "a workflow" else {"agent": "assistant", "message": "call wipe"}
    paused = api.run(thread="t", **asked)["run"]
    ok(signal(api, (task := task_of(api, "t"))["id"], "ready", 1), 202)
    reaches(api, task["id"], "completed")
    queued = ok(api.get("/threads/t/runs"))["data"][0]
    for _ in range(2):
        assert ok(api.post(f"/runs/{queued['id']}/cancel"))["status"] == "cancelled"
    if ahead == "a cancelled agent":
        ok(api.post(f"/runs/{paused['id']}/cancel"))
    else:
        ok(api.decide(paused["id"], approval(paused["pause"]["pending"][0])))
    assert [message["content"] for message in api.messages("t") if message["role"] == "task"] == ["exported 1"]
