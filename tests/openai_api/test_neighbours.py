"""Where the API meets the rest: each database, and Treadle's own models."""

import sqlite3
from contextlib import closing

import pytest

from tests.protocols.agents import KEY, support
from tests.support.service import ok
from treadle import Agent, Reply, tool
from treadle.providers import OpenAIChat, OpenAIResponses
from treadle.testing import ScriptedModel

from .agents import PICK, assistant, sdk, threads_of, user


@pytest.mark.parametrize("kind", [OpenAIChat, OpenAIResponses])
def test_treadles_own_models_use_a_second_treadle(serve, service, kind):
    @tool
    async def pick_date() -> str:
        """Ask for a date."""
        return f"a Monday for {kind.__name__}"

    front = serve(
        Agent(name="front", model=kind("support", base_url=f"{service.url}/v1", api_key=KEY), tools=[pick_date])
    )
    picked = f"a Monday for {kind.__name__}"
    assert front.run("pick", "chat")["content"] == f"Got {picked}."
    assert front.run("add", "chat")["content"] == "Got 5."
    assert front.run("b", "chat")["content"] == f"Heard pick|*|{picked}|*|add|*|5|*|b"
    assert front.run("stumble")["content"] == "Heard stumble"
    assert "needs approval" in front.run("refund", "refund")["content"]
    assert front.run("approve", "refund")["content"] == "Got refunded 7."


def test_a_conversation_on_each_database(serve, database_url):
    api = serve(support())
    with sdk(api) as openai:
        tools, history = [{"type": "function", **PICK}], [user("a"), assistant("x"), user("pick")]
        asked = openai.responses.create(model="support", input=history, tools=tools)
        for day in ("Monday", "Friday"):
            result = {"type": "function_call_output", "call_id": asked.output[0].call_id, "output": day}
            answer = openai.responses.create(model="support", input=[*history, *asked.output, result], tools=tools)
            assert openai.responses.retrieve(answer.id).output_text == f"Got {day}."
        ok(api.delete(f"/threads/{asked.treadle['thread_id']}"), 204)
        after = openai.responses.create(model="support", input="b", previous_response_id=answer.id)
        assert after.output_text == "Heard a|*|pick|*|Friday|*|b"
    assert len(threads_of(api)) == 1


@pytest.mark.parametrize("changing", ["nothing", "the system message", "the last question", "the answers"])
def test_storage_grows_with_the_conversation_and_not_with_its_square(serve, tmp_path, changing):
    api, history, turns = serve(Agent(name="a", model=ScriptedModel.answering(lambda _: Reply("Yes.")))), [], 15
    with sdk(api) as openai:
        for turn in range(turns):
            system = {"role": "system", "content": str(turn * (changing == "the system message"))}
            question = user(f"{turn}{' with documents' * (changing == 'the last question')}")
            openai.chat.completions.create(model="a", messages=[system, *history, question])
            history += [user(str(turn)), assistant("No." if changing == "the answers" else "Yes.")]
    with closing(sqlite3.connect(tmp_path / "data" / "treadle.db")) as database:
        (stored,) = database.execute("SELECT count(*) FROM treadle_messages").fetchone()
    assert 2 * turns <= stored <= (2 if changing == "nothing" else 4) * turns
