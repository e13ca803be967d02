"""The settings that a request may carry: each is honoured, or named as ignored."""

import pytest

from tests.protocols.agents import add
from tests.support.mock_provider import FORMATS, MockProvider
from treadle import Agent, ModelError, Reply
from treadle.testing import ScriptedModel, call

from .agents import assistant, sdk, user

STORY = "one two three four"


def ignored(answer):
    return [each["field"] for each in answer.treadle["ignored"]]


def within_limit(request):
    words = STORY.split()
    return Reply(" ".join(words[: request.max_output_tokens]), finish="length") if request.max_output_tokens else STORY


def test_settings_that_have_no_effect_are_named(openai):
    def chat(*messages, **fields):
        return openai.chat.completions.create(model="support", messages=messages, **fields)

    assert ignored(chat(user("a"), seed=None, n=1, max_tokens=-1)) == []
    assert ignored(chat(user("a") | {"name": "Ann"}, temperature=1, seed=3)) == ["messages.name", "seed", "temperature"]
    made = openai.responses.create(model="support", input="a", reasoning={"effort": "low"}, text={"verbosity": "low"})
    assert ignored(made) == ignored(openai.responses.retrieve(made.id)) == ["reasoning", "text.verbosity"]


def test_messages_that_the_model_does_not_get_are_named(openai):
    answer = openai.chat.completions.create(model="checked", messages=[user("secret"), user("b")])
    assert answer.treadle["ignored"] == [{"field": "messages", "reason": "A message was left out. No secrets."}]
    reference = {"type": "item_reference", "id": openai.responses.create(model="support", input="a").output[-1].id}
    for before, named in ([user("a")], []), ([user("new"), assistant("x"), user("a")], ["input"]):
        assert ignored(openai.responses.create(model="support", input=[*before, reference, user("b")])) == named


def test_the_limit_on_output_reaches_the_model(serve):
    with sdk(serve(Agent(name="a", model=ScriptedModel.answering(within_limit)))) as openai:
        for field in "max_tokens", "max_completion_tokens":
            answer = openai.chat.completions.create(model="a", messages=[user("a")], **{field: 2})
            choice = answer.choices[0]
            assert (choice.message.content, choice.finish_reason, ignored(answer)) == ("one two", "length", [])
        made = openai.responses.create(model="a", input="a", max_output_tokens=3)
        assert (made.output_text, made.incomplete_details.reason) == ("one two three", "max_output_tokens")


@pytest.mark.parametrize("format", FORMATS)
def test_each_provider_is_sent_the_lower_of_the_callers_limit_and_the_agents(serve, format):
    field = "max_output_tokens" if "responses" in format else "max_tokens"
    with MockProvider() as mock, sdk(serve(Agent(name="a", model=mock.model(format, options={field: 100})))) as openai:
        mock.script("a", "b")
        for limit in 20, 5000:
            openai.chat.completions.create(model="a", messages=[user("a")], max_tokens=limit)
    assert [request.body[field] for request in mock.requests] == [20, 100]


@pytest.mark.parametrize(
    "limited",
    [
        Reply(reasoning="Let me", finish="length"),
        Reply(tool_calls=[call("add", a=2)], finish="length"),
        ModelError("max_tokens is too low.", "provider_rejected"),
        STORY,
    ],
    ids=["only reasoning", "a cut call", "refused", "not heeded"],
)
def test_a_limit_that_cannot_be_kept_costs_no_answer_and_is_named(serve, limited):
    model = ScriptedModel.answering(lambda request: limited if request.max_output_tokens else STORY)
    with sdk(serve(Agent(name="a", model=model, tools=[add]))) as openai:
        answer = openai.chat.completions.create(model="a", messages=[user("a")], max_tokens=2)
    assert (answer.choices[0].message.content, ignored(answer)) == (STORY, ["max_tokens"])
