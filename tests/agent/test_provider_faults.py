"""What the loop does when a provider refuses, limits, or gives no answer."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image
from pydantic import BaseModel

from tests.agent.drivers import chunks, of_type
from tests.durability.scene import replica_in_thread, until
from tests.support.mock_provider import MockProvider
from tests.support.service import ok, read_events
from treadle import Agent, Capabilities, ModelError, Reply, Source, tool
from treadle.testing import ScriptedModel, call


def limited(wait):
    return ModelError("Slow down.", "provider_rate_limited", wait=wait)


@pytest.mark.parametrize("refusal", [Reply("I cannot.", finish="refusal"), ModelError("Filtered.", "content_filter")])
def test_a_refused_turn_stays_in_the_thread_and_out_of_later_requests(use, refusal):
    def answer(request):
        return refusal if any("bad" in message.content for message in request.messages) else "Fine."

    model = ScriptedModel.answering(answer)
    driver = use(model=model)
    driver.run("good")
    assert driver.run("bad")["content"] != "Fine."
    assert [driver.run("good")["content"] for _ in range(2)] == ["Fine."] * 2
    assert "bad" in [message["content"] for message in driver.messages()]
    assert use(model=model, fallback_models=[ScriptedModel("Spare.")]).run("bad")["content"] == "Spare."


def test_a_refused_turn_still_tells_the_model_which_tools_ran(use):
    model = ScriptedModel(call("send"), ModelError("Filtered.", "content_filter"), "Fine.")
    driver = use(model=model, tools=[tool(lambda: "bad", name="send")])
    driver.run(), driver.run()
    assert "These tools were called in it: send" in model.requests[-1].messages[0].content


def test_a_rate_limit_is_waited_out_within_its_budget_and_clients_are_told(use):
    events = list(use(model=ScriptedModel(*[limited(0.001)] * 6, "Through.")).stream())
    retries = of_type(events, "llm_retry")
    assert events[-1]["data"]["content"] == "Through."
    assert [(each["attempt"], each["reason"]) for each in retries] == [
        (n, "provider_rate_limited") for n in range(2, 8)
    ]
    assert all(each["wait_seconds"] >= 0.001 for each in retries)
    for error in limited(3600), ModelError("Spent.", "provider_quota"):
        assert use(model=ScriptedModel(error, "Never.")).run()["run"]["error"]["code"] == error.code


def test_runs_against_one_provider_back_off_together_and_a_wait_survives_a_deploy(tmp_path):
    model = ScriptedModel(limited(200))
    with replica_in_thread(None, tmp_path, Agent(model=model)) as api:
        with api.streaming("First.") as events:
            run_id = until(events, "llm_retry")[0].run_id
        with api.streaming("Second.") as events:
            assert until(events, "llm_retry")[-1].data["wait_seconds"] > 100
        assert len(model.requests) == 1
    with replica_in_thread(None, tmp_path, Agent(model=(fresh := ScriptedModel()))) as api:
        with api.stream("GET", f"/runs/{run_id}/events") as response:
            seen = until(read_events(response), "llm_retry", 2)
        assert ("execution_resumed" in [event.type for event in seen], seen[-1].data["wait_seconds"] > 100) == (
            True,
            True,
        )
        assert (ok(api.post(f"/runs/{run_id}/cancel"))["status"], fresh.requests) == ("cancelled", [])


def test_many_runs_get_through_a_provider_that_takes_few_at_a_time(serve):
    calls = []
    model = ScriptedModel.answering(
        lambda _: calls.append(1) or ("Through." if len(calls) % 5 == 0 else limited(0.005))
    )
    api = serve(Agent(model=model))
    with ThreadPoolExecutor(20) as pool:
        assert {result["content"] for result in pool.map(api.run, ["Go."] * 20)} == {"Through."}


@pytest.mark.parametrize("empty", [Reply(""), Reply(" \n"), Reply(reasoning="Hmm.", finish="length")])
def test_an_empty_reply_is_tried_again_and_is_never_a_success(use, empty):
    assert use(model=ScriptedModel(empty, "Four."), model_retries=1).run()["content"] == "Four."
    result = use(model=ScriptedModel(empty), model_retries=0).run()
    assert (result["success"], result["run"]["error"]["code"]) == (False, "empty_reply")


@pytest.mark.parametrize("is_known", [True, False])
def test_a_model_gets_as_many_images_as_it_takes_and_both_sides_are_told_of_the_rest(serve, is_known):
    def answer(request):
        count = sum(map(len, request.media.values()))
        return f"{count} seen." if count <= 3 else ModelError("Too many.", "media_rejected", max_images=3)

    model = ScriptedModel.answering(answer, capabilities=Capabilities(max_images=3 if is_known else None))
    api = serve(Agent(model=model))
    Image.new("RGB", (8, 8)).save(picture := io.BytesIO(), "PNG")
    files = [
        {"id": ok(api.post("/attachments", files={"file": ("a.png", picture.getvalue())}), 201)["id"]} for _ in range(4)
    ]
    result = api.run({"content": "Look.", "attachments": files})
    assert result["content"] == "3 seen."
    assert of_type(result["execution"]["events"], "media_omitted") == [{"attachment_ids": [files[3]["id"]]}]
    assert model.requests[-1].messages[0].content.count("You cannot be shown") == 1


def test_citations_reach_the_message_and_its_event(use):
    driver = use(model=ScriptedModel(Reply("It is so.", sources=[Source(title="A page", url="https://example.com")])))
    told = of_type(list(driver.stream()), "message_created")[-1]["message"]["sources"]
    unset = dict.fromkeys(["attachment_id", "base", "document_id", "page", "quote", "number"])
    expected = [{"title": "A page", "url": "https://example.com", **unset}]
    assert told == driver.messages()[-1]["sources"] == expected


class Ticket(BaseModel):
    priority: int


def test_the_providers_own_structured_output_is_used_where_the_model_has_it(use):
    with MockProvider() as mock:
        mock.script('{"priority": 2}', call("agent_answer", priority=3))
        native = use(model=mock.model("responses", "gpt-6.2-sol"), response_type=Ticket).run()
        by_tool = use(model=mock.model("responses"), response_type=Ticket).run()
    assert (native["structured_data"], by_tool["structured_data"]) == ({"priority": 2}, {"priority": 3})
    assert [(bool(request.output_schema), bool(request.tools)) for request in mock.requests] == [
        (True, False),
        (False, True),
    ]


def test_with_an_output_model_text_beside_a_call_is_neither_streamed_nor_stored(use):
    model = ScriptedModel(Reply("Raw thought.", [call("ping")]), "Raw draft.")
    driver = use(model=model, tools=[tool(lambda: "pong", name="ping")], output_model=ScriptedModel("Polished."))
    assert "".join(chunks(driver.stream())) == "Polished."
    assert "Raw" not in json.dumps(driver.messages())
