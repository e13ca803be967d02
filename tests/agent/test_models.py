import logging

import pytest

from tests.agent.drivers import Refused, chunks, of_type, outcomes
from tests.support.mock_provider import FORMATS, KEY, Cut, Fail
from treadle import Agent, Capabilities, ModelError, Reply, tool
from treadle.providers import CustomModel
from treadle.testing import ScriptedModel, call

ping = tool(lambda: "pong", name="net.ping")


def test_the_system_prompt_is_made_of_the_agents_texts(use):
    async def instructions(context):
        return f"The plan is {context.metadata['plan']}."

    model = ScriptedModel("Hi.")
    driver = use(model=model, system_instructions="Be safe.", purpose="To help.", instructions=instructions)
    driver.run(metadata={"plan": "pro"})
    expected = f"Be safe.\n\nYou are {driver.agent.name}. Your purpose: To help.\n\nThe plan is pro."
    assert model.requests[0].system == expected


@pytest.mark.parametrize("format", FORMATS)
def test_a_stream_that_just_stops_is_discarded_and_tried_again(use, mock, format):
    mock.script(Cut(), Fail(429, retry_after=0.01), "Whole.")
    driver = use(model=mock.model(format))
    events = list(driver.stream())
    assert len(of_type(events, "message_discarded")) == 1
    assert [message["content"] for message in driver.messages()] == ["Go.", "Whole."]


def test_an_error_is_never_stored_as_a_message(use):
    driver = use(model=ScriptedModel(*[ModelError("Down.", wait=0.001)] * 2, "Back."), model_retries=1)
    assert driver.run()["run"]["error"] == {"code": "provider_unavailable", "message": "Down.", "retryable": True}
    driver.run("Again.")
    assert [message["content"] for message in driver.messages()] == ["Go.", "Again.", "Back."]


def test_a_fallback_takes_over_when_retries_are_spent(use):
    main = ScriptedModel.answering(lambda _: ModelError("Down.", wait=0.001))
    result = use(model=main, fallback_models=[ScriptedModel("Here.", name="spare")]).run()
    assert (result["new_messages"][0]["metrics"]["model"], len(main.requests)) == ("spare", 4)


def test_a_client_may_choose_only_an_allowed_model(over_http):
    driver = over_http(model=ScriptedModel(), allowed_models=[ScriptedModel("Cheap.", name="small")])
    assert driver.run(model="small")["content"] == "Cheap."
    with pytest.raises(Refused, match="model_not_allowed"):
        driver.run(model="openai:gpt-5.5")


def test_one_thread_passes_through_every_provider(use, mock):
    models = [mock.model(format) for format in FORMATS]
    driver = use(model=models[0], allowed_models=models, tools=[ping])
    for turn, model in enumerate(models * 2):
        mock.script(Reply(reasoning=f"Thought {turn}.", tool_calls=[call("net.ping")]), Reply("Up.", reasoning="So."))
        result = driver.run(model=model.name if hasattr(driver, "client") else model)
        assert (outcomes(result), result["content"]) == (["pong"], "Up.")
        replayed = {m.reasoning for m in mock.requests[-1].messages if m.reasoning and m.tool_calls}
        assert replayed == {f"Thought {earlier}." for earlier in range(turn % 3, turn + 1, 3)}


class Sync(CustomModel):
    def complete(self, request):
        return "abcdefgh"


class Async(CustomModel):
    async def complete(self, request):
        return "abcdefgh"


@pytest.mark.parametrize("streaming", [True, False])
def test_reasoning_is_streamed_apart_from_the_answer(use, streaming):
    model = ScriptedModel(Reply("It is 4.", reasoning="Two and two."), capabilities=Capabilities(streaming=streaming))
    driver = use(model=model)
    events = list(driver.stream())
    thought = "".join(data["thinking_chunk"] for data in of_type(events, "llm_thinking_chunk"))
    assert (thought, "".join(chunks(events))) == (driver.messages()[-1]["reasoning"], "It is 4.")
    assert thought == "Two and two."


@pytest.mark.parametrize("provider", [Sync, Async])
def test_an_answer_that_cannot_stream_is_cut_into_chunks(use, provider):
    assert chunks(use(model=provider(), stream_chunk_size=3).stream()) == ["abc", "def", "gh"]
    strict = use(model=provider(), allow_stream_fallback=False)
    with pytest.raises(Refused, match="cannot stream"):
        list(strict.stream())
    assert strict.run()["content"] == "abcdefgh"


def test_tools_are_refused_for_a_model_that_has_none(use):
    model = ScriptedModel("Tried.", capabilities=Capabilities(tools=False))
    helper = Agent(name="helper", model=model, tools=[ping])
    for driver in use(model=model, tools=[ping]), use(model=ScriptedModel(), mode="delegator", members={"h": helper}):
        with pytest.raises(Refused, match="cannot call tools"):
            driver.run()
    assert use(model=model, tools=[ping], enforce_provider_capabilities=False).run()["content"] == "Tried."


def test_debug_mode_logs_payloads_and_never_a_key(use, mock, caplog):
    lines = []
    mock.script(call("net.ping"), "Up.")
    use(model=mock.model(), tools=[ping], debug_mode=True, debug_logger=lines.append).run()
    text = "\n".join(lines)
    assert all(word in text for word in ("Request", "ToolSelected", "pong", "total_tokens")) and KEY not in text

    with caplog.at_level(logging.INFO, "treadle.debug"):
        use(model=mock.model(), debug_mode=True, debug_max_chars=10).run("x" * 1000)
    logged = [record.message for record in caplog.records if record.name == "treadle.debug"]
    assert logged and max(map(len, logged)) < 100
