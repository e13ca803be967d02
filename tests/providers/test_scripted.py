"""`treadle.testing`."""

import pytest

from tests.providers.talk import ask, failure, user
from treadle.core.errors import ModelError
from treadle.core.models import Capabilities, Reply
from treadle.testing import ScriptedModel, call


async def echo(request):
    return request.messages[-1].content


async def test_steps_are_taken_in_order_until_none_is_left():
    made, seen = call("greet", name="Ada"), []
    model = ScriptedModel(" Two  words\n", made, [made, made], Reply(reasoning="Hmm."), echo, ModelError("Busy."))

    assert (await ask(model, seen=seen)).usage.completion_tokens == 2
    assert seen == [" ", "Two  ", "words\n"]
    calls = [*(await ask(model)).tool_calls, *(await ask(model)).tool_calls]
    assert [call.arguments for call in calls] == [{"name": "Ada"}] * 3 and len({call.id for call in calls}) == 3
    assert (await ask(model)).reasoning == "Hmm."
    assert (await ask(model, user("Echo"))).text == model.requests[-1].messages[0].content == "Echo"
    assert (await failure(model)).detail == "Busy."

    spent = await failure(model)
    assert "no step left for call 7" in spent.detail and not spent.retryable


async def test_answering_never_runs_out():
    model, seen = ScriptedModel.answering(echo, name="echo", capabilities=Capabilities(streaming=False)), []
    assert [(await ask(model, user(text), seen=seen)).text for text in "abc"] == ["a", "b", "c"]
    assert (model.name, seen) == ("echo", [])


async def test_a_step_of_the_wrong_kind_is_explained():
    with pytest.raises(TypeError, match="A step is"):
        await ask(ScriptedModel({"text": "Hi"}))
