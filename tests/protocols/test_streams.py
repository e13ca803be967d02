"""Streams under awkward text and a deploy."""

import textwrap

from tests.support.service import Replica, ok
from treadle import Agent
from treadle.testing import ScriptedModel, call

from .agents import add, refund, support
from .wire import AgUi, AiSdk

AGENTS = """
    import os
    from treadle import Agent
    from treadle.testing import ScriptedModel

    model = ScriptedModel.answering(lambda request: os.environ["ANSWER"], delay=float(os.environ["DELAY"]))
    agent = Agent(name="support", model=model)
"""


def test_any_text_comes_through_unchanged(chat):
    text = 'a\u2028b\x85c \x00 "%b" \\ \r\n\ndata: 😀'
    assert chat.ask(chat.message(text, id="odd")) == f"Heard {text}"


def test_hidden_tools_stay_hidden_unless_they_need_approval(serve, protocol):
    agent = Agent(
        name="support",
        model=ScriptedModel(call("add", a=40, b=2), call("refund", order=7), "Done."),
        tools=[add, refund],
        stream_tool_events=False,
    )
    chat = protocol(serve(agent))
    events = chat.send(asked := chat.message("go"))
    assert [name for event in events if (name := event.get("toolName") or event.get("toolCallName"))] == ["refund"]
    reply, fields = chat.approve(next(event["toolCallId"] for event in events if "toolCallId" in event))
    events = chat.send(asked, reply, **fields)
    assert chat.text(events) == "Done." and "refunded" not in str(events)


def test_a_deploy_is_an_error_and_rejoining_takes_the_lost_text_back(tmp_path):
    (tmp_path / "agents.py").write_text(textwrap.dedent(AGENTS))
    with Replica(tmp_path, "agents.py", ANSWER="lost words", DELAY=60, TREADLE_SHUTDOWN_SECONDS=0) as old:
        ag_ui, ai_sdk = AgUi(old.client), AiSdk(old.client)
        with ag_ui.stream(ag_ui.message("hi")) as first, ai_sdk.stream(ai_sdk.message("hi")) as second:
            streams = {ag_ui: ag_ui.events(first), ai_sdk: ai_sdk.events(second)}
            for chat, events in streams.items():
                next(event for event in events if event["type"] == chat.delta)
            old.process.terminate()
            for chat, events in streams.items():
                assert [event["type"] for event in events] == [chat.error]
        old.process.wait()

    with Replica(tmp_path, "agents.py", ANSWER="right words", DELAY=0) as new:
        for chat, retraction in ((ag_ui, "MESSAGES_SNAPSHOT"), (ai_sdk, "reset-step")):
            chat.api = new.client
            events = chat.send(chat.message("hi"))
            at = [event["type"] for event in events].index(retraction)
            assert (chat.text(events[:at]), chat.text(events[at:])) == ("lost ", "right words")
            assert "lost" not in str(events[at:])
            assert (chat.stored(), chat.stored("assistant")) == (["hi"], ["right words"])


def test_a_files_link_begins_with_the_public_address(serve):
    api = serve(support(), public_url="https://example.com/agents")
    chat, completion = AiSdk(api), {"model": "support", "messages": [{"role": "user", "content": "export"}]}
    [streamed] = [event for event in chat.send(chat.message("export")) if event["type"] == "file"]
    [listed] = ok(api.post("/v1/chat/completions", json=completion))["treadle"]["files"]
    assert all(file["url"].startswith("https://example.com/agents/attachments/") for file in (streamed, listed))
