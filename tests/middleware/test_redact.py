import base64
import logging

import pytest

from tests.search.helpers import rows
from tests.support.service import ok, refused, serving
from treadle import Agent, ConfigurationError, Decision, Message, Settings, Thread, ToolError, create_app, tool
from treadle.middleware import Redact
from treadle.testing import ScriptedModel, call

SECRET, MARK = "078-05-1120", "[REDACTED:ssn]"
ssn = Redact(patterns={"ssn": r"\d{3}-\d{2}-\d{4}"})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Write to Ann.Lee+x@mail.example.co.uk.", "Write to [REDACTED:email]."),
        (
            "4242 4242 4242 4242, 4242-4242-4242-4242 or 378282246310005",
            "[REDACTED:card], [REDACTED:card] or [REDACTED:card]",
        ),
        ("Order 4242424242424241 costs 0.4242424242424242", "Order 4242424242424241 costs 0.4242424242424242"),
        (f"key=sk-{'a1' * 20} and AKIA{'A' * 16}", "key=[REDACTED:key] and [REDACTED:key]"),
        ("-----BEGIN RSA PRIVATE KEY-----\nabc", "[REDACTED:key]"),
        ({"card": 4242424242424242, "ids": [123456789, True]}, {"card": "[REDACTED:card]", "ids": [123456789, True]}),
        ({"a@example.com": 1, "b@example.com": 2}, {"[REDACTED:email]": 1, "[REDACTED:email] (2)": 2}),
        (rf'"key:\nsk-{"a1" * 20}"', r'"key:\n[REDACTED:key]"'),
    ],
)
def test_the_ready_patterns(text, expected):
    assert Redact().redact(text) == expected


async def test_structured_input_stays_structured():
    given = {"card": 4242424242424242, "note": "Write to\nann@example.com"}
    result = await Agent(model=ScriptedModel("Noted."), middleware=[Redact()]).run(given)
    assert result.run.input == {"card": "[REDACTED:card]", "note": "Write to\n[REDACTED:email]"}


def test_a_pattern_can_be_turned_off_and_a_bad_one_is_named():
    assert Redact({"email": None}).redact("a@example.com") == "a@example.com"
    with pytest.raises(ConfigurationError, match="'ssn'"):
        Redact({"ssn": "("})


def test_no_route_lets_the_text_into_a_row_a_log_or_a_request(tmp_path, caplog):
    @tool(risk="destructive")
    def look():
        raise ToolError(f"Not {SECRET}.")

    def answer(request):
        return call("look") if request.messages[-1].content == "look" else f"It is {SECRET}."

    model, said = ScriptedModel.answering(answer), f"Mine is {SECRET}"
    agent = Agent(model=model, tools=[look], debug_mode=True)
    app = create_app([agent], settings=Settings(data_dir=tmp_path, _env_file=None), middleware=[ssn])
    with serving(app) as api, caplog.at_level(logging.INFO):
        assert api.run(said)["thread"]["title"] == f"Mine is {MARK}"
        assert api.run(input={"ssn": SECRET})["run"]["input"] == {"ssn": MARK}
        ok(api.post("/threads", json={"id": "t", "messages": [{"content": said}]}), 201)
        ok(api.post("/threads/t/messages", json={"content": said}), 201)
        run = api.run("look", "t")["run"]
        api.start(said, "t", on_conflict="steer")
        queued = api.start(said, "t", on_conflict="enqueue")
        ok(
            api.decide(
                run["id"],
                {"tool_call_id": run["pause"]["pending"][0]["tool_call_id"], "action": "approve"},
                message=said,
            )
        )
        assert api.result(queued["id"])["content"] == f"It is {MARK}."
        ui = [{"id": f"m{n}", "role": "user", "parts": [{"type": "text", "text": said}]} for n in range(2)]
        assert MARK in api.post("/agents/assistant/ai-sdk", json={"id": "a", "messages": ui}).text
        ag = {"threadId": "b", "runId": "1", "messages": [{"id": "m", "role": "user", "content": said}]}
        assert MARK in api.post("/agents/assistant/ag-ui", json=ag).text
    assert SECRET not in f"{model.requests} {caplog.text}"
    assert not [path for path in tmp_path.glob("treadle.db*") if SECRET.encode() in path.read_bytes()]


def test_a_message_that_was_stored_for_no_agent_is_guarded_by_the_one_that_reads_it(serve):
    model = ScriptedModel("Seen.")
    api = serve(Agent(name="guarded", model=model, middleware=[ssn]), Agent(name="other", model=model))
    ok(api.post("/threads", json={"id": "t", "messages": [{"content": SECRET}]}), 201)
    api.run(thread="t", agent="guarded")
    assert model.requests[0].messages[0].content == MARK


def test_a_files_text_is_guarded_where_it_is_cut_and_where_it_is_read_on(serve):
    text = f"{'x' * 995}{SECRET} {'y ' * 5000} last {SECRET}"
    file = {"filename": "notes.txt", "data": base64.b64encode(text.encode()).decode()}

    def read(**arguments):
        return lambda request: call(
            "agent.read_attachment", attachment_id=request.messages[0].attachments[0].id, **arguments
        )

    model = ScriptedModel(read(offset=990), read(query="last"), "Read.")
    api = serve(Agent(model=model, middleware=[ssn], max_excerpt_chars=1000))
    api.run({"content": "Read it.", "attachments": [file]})
    sent = [message.content for message in model.requests[-1].messages]
    assert "078-" not in str(sent) and MARK in sent[2] and MARK in sent[4]


async def test_in_process_the_callers_thread_gets_the_stored_text():
    thread = Thread(messages=[Message(role="user", content=SECRET), Message(role="user", content=SECRET)])
    await Agent(model=ScriptedModel("Fine."), middleware=[ssn]).run(thread)
    assert [message.content for message in thread.messages] == [MARK, MARK, "Fine."]


@pytest.mark.parametrize("then", ["goes on", "is cancelled"])
def test_a_client_tools_output_is_not_kept_as_it_came(serve, database_url, then):
    model = ScriptedModel([call("locate"), call("locate")], "Found.")
    api = serve(Agent(model=model, middleware=[ssn]))
    run = api.run("Find me.", "t", client_tools=[{"name": "locate"}])["run"]
    first, second = (
        {"tool_call_id": each["tool_call_id"], "action": "result", "output": {"ssn": SECRET}}
        for each in run["pause"]["pending"]
    )
    ok(api.decide(run["id"], first))
    ok(api.decide(run["id"], second) if then == "goes on" else api.post(f"/runs/{run['id']}/cancel"))
    assert MARK in str(api.messages("t")) and SECRET not in str([rows(database_url, "mail"), model.requests])
    refused(api.decide(run["id"], first), 409, "already_decided")


async def test_a_tool_gets_edited_arguments_as_they_are_and_the_model_does_not():
    sent, model = [], ScriptedModel(call("send", to="someone"), "Sent.")

    @tool(risk="destructive")
    def send(to: str) -> None:
        sent.append(to)

    agent = Agent(model=model, tools=[send], middleware=[ssn])
    paused = await agent.run("Send it.")
    edit = Decision(tool_call_id=paused.run.pause.pending[0].tool_call_id, action="approve", arguments={"to": SECRET})
    await agent.continue_run(paused, [edit])
    told = model.requests[-1].messages[-1].content
    assert sent == [SECRET] and MARK in told and SECRET not in told
