import json

import pytest
from pydantic import BaseModel

from tests.agent.drivers import OverHttp, Refused, chunks, decide, pending
from treadle import Capabilities, Reply, RetryConfig, StructuredOutputError, tool
from treadle.testing import ScriptedModel, call


class Invoice(BaseModel):
    vendor: str
    total: float


GOOD = {"vendor": "Acme", "total": 9.5}


@pytest.mark.parametrize(
    "answer",
    [call("agent.answer", **GOOD), json.dumps(GOOD), f"Here it is:\n```json\n{json.dumps(GOOD)}\n```\nEnjoy."],
    ids=["tool", "plain", "fenced"],
)
def test_an_answer_comes_by_tool_or_as_json(use, answer):
    model = ScriptedModel(answer)
    result = use(model=model, response_type=Invoice).run()
    assert result["structured_data"] == json.loads(result["content"]) == GOOD
    assert (result["validation_retries"], result["retry_history"]) == (0, None)
    assert model.requests[0].tools[0].parameters == Invoice.model_json_schema()


def test_a_structured_answer_streams_and_is_what_the_thread_holds(use):
    driver = use(model=ScriptedModel(call("agent.answer", value=[1, 2])))
    events = list(driver.stream(output_schema={"type": "array", "items": {"type": "integer"}}))
    assert "".join(chunks(events)) == driver.messages()[-1]["content"] == "[1,2]"
    assert events[-1]["data"]["structured_data"] == [1, 2]


def test_wrong_answers_are_corrected_without_using_up_iterations(use):
    model = ScriptedModel("No idea.", call("agent.answer", vendor="Acme"), call("agent.answer", **GOOD))
    result = use(model=model, response_type=Invoice, max_iterations=1).run()
    first, second = result["retry_history"]
    assert (result["structured_data"], result["validation_retries"]) == (GOOD, 2)
    assert (first["attempt"], first["error_type"], first["response_preview"]) == (1, "invalid_json", "No idea.")
    assert (second["error_type"], second["errors"][0]["path"]) == ("validation_error", "/total")
    assert "total" in model.requests[2].messages[-1].content


@pytest.mark.parametrize("retries", [0, 2])
def test_the_run_fails_when_retries_are_spent(use, retries):
    model = ScriptedModel.answering(lambda _: '{"vendor": 1}')
    driver = use(model=model, response_type=Invoice, retry_config=RetryConfig(max_retries=retries))
    if isinstance(driver, OverHttp):
        result = driver.run()
        assert (result["run"]["error"]["code"], result["validation_retries"]) == ("structured_output_invalid", retries)
    else:
        with pytest.raises(StructuredOutputError) as raised:
            driver.run()
        assert (raised.value.last_response, raised.value.validation_errors[0]["path"]) == ('{"vendor": 1}', "/vendor")
    assert len(model.requests) == retries + 1


def test_an_answer_too_deep_to_store_is_asked_for_again(use):
    result = use(model=ScriptedModel("[" * 199 + "]" * 199, "[]"), output_schema={"type": "array"}).run()
    assert (result["structured_data"], result["validation_retries"]) == ([], 1)


def test_a_schema_survives_a_pause(use):
    fetch = tool(lambda: "a scan", name="fetch", risk="destructive")
    driver = use(model=ScriptedModel(call("fetch"), "Prose.", call("agent.answer", **GOOD)), tools=[fetch])
    paused = driver.run(output_schema=Invoice.model_json_schema())
    assert driver.resume(paused, decide(pending(paused)[0]))["structured_data"] == GOOD


def test_a_refusal_is_the_content_and_is_not_retried(use):
    result = use(model=ScriptedModel(Reply("I cannot.", finish="refusal")), response_type=Invoice).run()
    assert (result["content"], result["structured_data"], result["run"]["stop_reason"]) == (
        "I cannot.",
        None,
        "refusal",
    )


def test_structured_data_is_of_the_last_answer_alone(over_http):
    async def overtaken(_request):
        await driver.steer("No, the other invoice.")
        return json.dumps(GOOD)

    driver = over_http(model=ScriptedModel(overtaken, Reply("Not that one.", finish="refusal")), response_type=Invoice)
    result = driver.run()
    assert (result["content"], result["structured_data"]) == ("Not that one.", None)


def test_a_model_without_tools_is_told_the_schema(use):
    model = ScriptedModel(json.dumps(GOOD), capabilities=Capabilities(tools=False))
    assert use(model=model, response_type=Invoice).run()["structured_data"] == GOOD
    assert not model.requests[0].tools and '"vendor"' in model.requests[0].system


def test_an_answer_is_refined_then_parsed_then_checked(use):
    refiner, parser = ScriptedModel("Acme is owed 9.50."), ScriptedModel(json.dumps(GOOD))
    driver = use(
        model=ScriptedModel("acme, nine fifty"),
        output_model=refiner,
        output_model_prompt="Polish.",
        parser_model=parser,
        parser_model_prompt="Extract.",
        response_type=Invoice,
    )
    events = list(driver.stream())
    assert refiner.requests[0].system == "Polish." and "nine fifty" in refiner.requests[0].messages[0].content
    assert parser.requests[0].system.startswith("Extract.") and "owed" in parser.requests[0].messages[0].content
    _, answer = driver.messages()
    assert answer["content"] == "".join(chunks(events)) == json.dumps(GOOD)
    spent = [event["data"]["usage"]["total_tokens"] for event in events if event["type"] == "llm_response"]
    assert len(spent) == 3
    assert events[-1]["data"]["total_tokens"] == answer["metrics"]["usage"]["total_tokens"] == sum(spent)


def test_a_parser_that_errs_is_told_why(use):
    parser = ScriptedModel("{}", json.dumps(GOOD))
    result = use(model=ScriptedModel.answering(lambda _: "Draft."), parser_model=parser, response_type=Invoice).run()
    assert (result["structured_data"], result["validation_retries"]) == (GOOD, 1)
    assert "Field required" in parser.requests[1].system


@pytest.mark.parametrize("schema", [Invoice, Invoice.model_json_schema()], ids=["model", "json"])
def test_input_is_checked_before_any_model_call(use, schema):
    model = ScriptedModel("Booked.", "Booked.")
    driver = use(model=model, input_schema=schema)
    for wrong in ({"vendor": "Acme"}, "Some prose."):
        with pytest.raises(Refused, match="input_invalid"):
            driver.run(wrong)
    assert not model.requests
    assert driver.run(GOOD)["run"]["input"] == json.loads(model.requests[0].messages[0].content) == GOOD
    assert driver.run(json.dumps(GOOD))["success"]
    assert len(driver.messages()) == 4


def test_with_an_output_model_text_beside_a_call_is_not_shown(use):
    def look() -> str:
        return "seen"

    model = ScriptedModel(Reply("A rough thought. ", tool_calls=[call("look")]), "A draft.")
    driver = use(model=model, tools=[look], output_model=ScriptedModel("Polished."))
    assert "".join(chunks(driver.stream())) == "Polished."
    assert "rough" not in str(driver.messages())
