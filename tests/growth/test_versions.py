"""Editing, regenerating, and switching between the versions that they leave."""

import pytest

from tests.protocols.agents import support
from tests.protocols.wire import AgUi, AiSdk
from tests.support.service import ok, refused
from tests.transfer.commands import treadle
from treadle import Agent, ModelError, ToolContext, tool
from treadle.testing import ScriptedModel, call

from .test_sharing import numbering


def branches(api, thread="chat"):
    return {each["sequence"]: each["versions"] for each in ok(api.get(f"/threads/{thread}/versions"))["data"]}


def switch(api, version, thread="chat", **options):
    return api.post(f"/threads/{thread}/versions/{version['id']}/switch", **options)


def texts(api, thread="chat"):
    return [message["content"] for message in api.messages(thread)]


def replace(api, sequence, message=None, **body):
    return api.run(message, "chat", replace_from=api.messages("chat")[sequence - 1]["id"], **body)


def test_regenerate_twice_and_then_edit(serve, database_url):
    api = serve(Agent(model=ScriptedModel("A", "B", "C", "D")))
    results = [api.run("One?", "chat"), replace(api, 2), replace(api, 2)]
    answers = [each["new_messages"][0]["id"] for each in results]
    assert [(each["message_id"], each["id"] is None) for each in branches(api)[2]] == [
        *zip(answers, (0, 0, 1), strict=True)
    ]

    results.append(replace(api, 1, "Two?"))
    assert (texts(api), list(branches(api))) == (["Two?", "D"], [1])
    assert [thread["id"] for thread in ok(api.get("/threads"))["data"]] == ["chat"]
    assert [run["id"] for run in ok(api.get("/threads/chat/runs"))["data"]] == [
        each["run"]["id"] for each in results[::-1]
    ]

    first, _ = branches(api)[1]
    for _ in range(2):
        assert ok(switch(api, first, headers={"Idempotency-Key": "1"}))["message_count"] == 2
    assert (texts(api), list(branches(api))) == (["One?", "C"], [1, 2])
    refused(switch(api, first), 404, "version_not_found")
    ok(switch(api, branches(api)[2][0]))
    assert (texts(api), [each["message_id"] for each in branches(api)[2]]) == (["One?", "A"], answers)
    assert [api.result(each["run"]["id"])["content"] for each in results] == ["A", "B", "C", "D"]


def test_a_stopped_answer_is_kept_and_another_agent_answers(serve):
    api = serve(support(), numbering("other"))
    with api.streaming("stall", "chat", agent="support") as events:
        run_id = next(event for event in events if event.type == "llm_stream_chunk").run_id
        question = api.messages("chat")[0]["id"]
        for on_conflict in ("reject", "enqueue", "steer", "interrupt"):
            refused(api.post_run("No.", "chat", agent="other", replace_from=question, on_conflict=on_conflict), 409)
        ok(api.post(f"/runs/{run_id}/cancel"))
    assert replace(api, 2, agent="other")["new_messages"][0]["author"]["id"] == "other"
    stopped = api.messages(branches(api)[2][0]["id"])[1]
    assert (stopped["content"], stopped["status"], stopped["run_id"]) == ("Let me see", "incomplete", run_id)


def test_a_refused_request_changes_nothing(serve):
    api = serve(support())
    api.run("add", "chat")
    api.run("add", "other")
    before = api.messages("chat")
    refused(api.post_run(None, "chat", replace_from=api.messages("other")[1]["id"]), 404, "message_not_found")
    refused(api.post_run(None, "chat", replace_from=before[0]["id"]), 422)  # nothing would be left to answer
    refused(api.post_run(None, "chat", replace_from=before[2]["id"]), 422)  # a tool's result
    refused(switch(api, {"id": "other"}), 404, "version_not_found")
    assert (api.messages("chat"), branches(api)) == (before, {})


def test_state_and_files_go_with_their_version(serve, database_url):
    @tool
    def note(text: str, ctx: ToolContext) -> str:
        """Note."""
        ctx.state["note"] = text
        return "Noted."

    api = serve(Agent(model=ScriptedModel(call("note", text="first"), "Done.", "Nothing."), tools=[note]))
    api.run({"content": "See.", "attachments": [{"filename": "a.txt", "data": "data:text/plain,figures"}]}, "chat")
    file = f"/attachments/{api.messages('chat')[0]['attachments'][0]['id']}/content"
    assert replace(api, 1, "No file.")["thread"]["state"] == {}
    assert ok(switch(api, branches(api)[1][0]))["state"] == {"note": "first"}
    assert api.get(file).text == "figures"
    ok(switch(api, branches(api)[1][1]))
    ok(api.delete(f"/threads/{branches(api)[1][0]['id']}"), 204)
    refused(api.get(file), 404)


@pytest.mark.parametrize("where", ["original", "fork"])
def test_a_refusal_leaves_those_that_share_the_question_alone(serve, database_url, where):
    model = ScriptedModel(ModelError("No.", "content_filter"), "Fine.", "Fine.")
    api = serve(Agent(model=model))
    ok(api.post("/threads", json={"id": "chat", "messages": [{"content": "Rude."}]}), 201)
    fork = ok(api.post("/threads/chat/fork"), 201)["id"]
    refusing, other = ("chat", fork) if where == "original" else (fork, "chat")
    assert not api.run(None, refusing)["success"]
    for thread in (refusing, other):
        api.run("Kind.", thread)
    assert ["Rude." in str([each.content for each in request.messages]) for request in model.requests[1:]] == [
        False,
        True,
    ]


@pytest.mark.parametrize("protocol", [AgUi, AiSdk])
def test_a_protocols_edit_is_a_version(serve, protocol):
    chat = protocol(api := serve(support()))
    chat.send(chat.message("one"))
    chat.send(chat.message("uno", id="one"))
    ok(switch(api, branches(api, chat.thread)[1][0], chat.thread))
    assert chat.ask(chat.message("one"), chat.message("two")) == "Heard one|*|two"
    assert chat.ask(chat.message("uno", id="one")) == "Heard uno"


def test_a_version_with_runs_of_its_own(serve, url, tmp_path):
    """As release 0.1.0 made them: a whole thread that names its successor."""
    api = serve(Agent(model=ScriptedModel("Old.", "New.", "Newer.", "Other.")), database_url=url)
    ok(api.post("/threads", json={"id": "old", "metadata": {"treadle.superseded_by": "chat"}}), 201)
    run_id = api.run("A question that is long enough to be quoted.", "old")["run"]["id"]
    told = [event.data for event in api.events(run_id)]
    api.run("Hi.", "chat")
    replace(api, 2)
    api.run("Hi.", "other")
    treadle("export", file := tmp_path / "chat.jsonl", "--thread", "chat", database_url=url, data_dir=tmp_path)
    assert [text in file.read_text() for text in ("Old.", "New.", "Newer.", "Other.")] == [True, True, True, False]

    ok(switch(api, {"id": "old"}))
    assert (texts(api)[1], api.result(run_id)["thread"]["id"]) == ("Old.", "chat")
    assert [event.data for event in api.events(run_id)] == told
