"""Runs that were started through OpenAI's API, on a replica that is killed."""

import pytest
from openai import APIError

from tests.durability.agents import STORY
from tests.openai_api.agents import sdk, threads_of, user

pytestmark = pytest.mark.slow


def test_after_a_kill_each_client_gets_its_answer_from_another_replica(url, process, replica, scene):
    victim, charge, story = process(url), scene(), scene()
    chat = {"model": "clerk", "messages": [user(charge.message("charge"))], "stream": True}
    with sdk(victim.client) as openai:
        openai.chat.completions.create(**chat).close()
        charge.wait_for("charge")
        with openai.responses.create(
            model="clerk", input=story.message("story"), stream=True, background=True
        ) as events:
            background = next(events)
        with openai.responses.create(model="clerk", input=story.message("story"), stream=True) as events:
            live = [next(events) for _ in range(24)]
    victim.kill()
    story.go()

    api = replica(url)
    with sdk(api) as openai:
        said = "".join(chunk.choices[0].delta.content or "" for chunk in openai.chat.completions.create(**chat))
        assert said.split() == ["Step", "0", "now.", "Did", "charge."]
        assert charge.calls == {"email": 1, "charge": 1}

        rest = list(openai.responses.retrieve(background.response.id, stream=True, starting_after=0))
        assert "".join(event.delta for event in rest if event.type == "response.output_text.delta") == STORY

        # Whether this can go on depends on how many of its chunks were stored. It never repeats any.
        try:
            live.extend(openai.responses.retrieve(live[0].response.id, stream=True, starting_after=23))
        except APIError as error:
            assert error.code == "answer_retracted"
        assert STORY.startswith("".join(event.delta for event in live if event.type == "response.output_text.delta"))
        api.result(live[0].response.treadle["run_id"])
        assert openai.responses.retrieve(live[0].response.id).output_text == STORY
    assert len(threads_of(api)) == 3
