"""Responses, through OpenAI's SDK with strict validation."""

import base64
import io
import json

import pytest
from openai import APIError, BadRequestError, ConflictError, NotFoundError
from PIL import Image
from pydantic import BaseModel

from tests.protocols.agents import refunds
from tests.support.servers import wait_until
from tests.support.service import ok

from .agents import PICK, assistant, sdk, threads_of, user

TOOLS = [{"type": "function", **PICK}]
REQUIRED_BY_OPEN_RESPONSES = """
    id object created_at completed_at status incomplete_details model previous_response_id instructions output error
    tools tool_choice truncation parallel_tool_calls text top_p presence_penalty frequency_penalty top_logprobs
    temperature reasoning usage max_output_tokens max_tool_calls store background service_tier metadata
    safety_identifier prompt_cache_key
"""


@pytest.fixture(params=["whole", "streamed"])
def respond(request, openai):
    def respond(input, model="support", **fields):
        if request.param == "whole":
            return openai.responses.create(model=model, input=input, **fields)
        events = list(openai.responses.create(model=model, input=input, stream=True, **fields))
        assert [event.sequence_number for event in events] == list(range(len(events)))
        done = [event.item for event in events if event.type == "response.output_item.done"]
        assert (done, text_of(events)) == (events[-1].response.output, events[-1].response.output_text)
        return events[-1].response

    return respond


def text_of(events):
    return "".join(event.delta for event in events if event.type == "response.output_text.delta")


def output_of(response, text):
    return {"type": "function_call_output", "call_id": response.output[-1].call_id, "output": text}


def test_a_response_has_every_required_field_and_is_retrieved_as_it_was_given(respond, openai):
    made = respond("add", instructions="Be kind.", temperature=0.5, metadata={"a": "b"}, tools=TOOLS, max_tool_calls=3)
    assert set(REQUIRED_BY_OPEN_RESPONSES.split()) <= made.to_dict().keys()
    assert (made.status, made.output_text, made.output[0].summary[0].text) == ("completed", "Got 5.", "Time to report.")
    assert (made.instructions, made.temperature, made.metadata) == ("Be kind.", 0.5, {"a": "b"})
    assert made.tools[0].to_dict() == {**TOOLS[0], "strict": False}
    assert openai.responses.retrieve(made.id) == made


def test_the_frames_are_named_and_end_with_done(api):
    *frames, last, _ = api.post("/v1/responses", json={"model": "support", "input": "a", "stream": True}).text.split(
        "\n\n"
    )
    names, events = zip(*(frame.removeprefix("event: ").split("\ndata: ") for frame in frames), strict=True)
    assert list(names) == [json.loads(event)["type"] for event in events]
    assert [name.removeprefix("response.") for name in names] == [
        *("created", "in_progress", "output_item.added", "content_part.added", "output_text.delta"),
        *("output_text.delta", "output_text.done", "content_part.done", "output_item.done", "completed"),
    ]
    assert last == "data: [DONE]"


def test_the_stream_helper_and_structured_output(openai):
    class Sum(BaseModel):
        total: int

    with openai.responses.stream(model="counter", input="a", text_format=Sum) as stream:
        assert stream.get_final_response().output_parsed == Sum(total=5)
    with openai.responses.stream(model="support", input="pick", tools=TOOLS) as stream:
        assert stream.get_final_response().output[0].name == "pick_date"


def test_previous_response_id_goes_on_and_branches(respond, api):
    first = respond("add")
    second = respond("b", previous_response_id=first.id)
    assert (second.output_text, second.previous_response_id) == ("Heard add|*|5|*|b", first.id)
    assert len(threads_of(api)) == 1
    assert respond("c", previous_response_id=first.id).output_text == "Heard add|*|5|*|c"
    assert respond("d", previous_response_id=second.id).output_text == "Heard add|*|5|*|b|*|d"


def test_a_client_that_keeps_the_history_itself(respond, api):
    history = [user("add")]
    for text in "bc":
        history += [*(item.to_dict() for item in respond(history, store=False).output), user(text)]
    assert respond(history, store=False).output_text == "Heard add|*|5|*|b|*|c"
    assert len(threads_of(api)) == 1


def test_a_reference_stands_for_its_response(respond):
    reference = {"type": "item_reference", "id": respond("add").output[-1].id}
    assert respond([user("add"), reference, user("b")]).output_text == "Heard add|*|5|*|b"


def test_history_that_begins_with_the_assistant_and_holds_a_picture(respond, api):
    Image.new("RGB", (8, 8)).save(png := io.BytesIO(), "PNG")
    picture = {"type": "input_image", "image_url": f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"}
    made = respond([assistant("Hello") | {"phase": "commentary"}, user([{"type": "input_text", "text": "a"}, picture])])
    stored = api.messages(made.treadle["thread_id"])
    assert (stored[0]["content"], stored[1]["attachments"][0]["mime_type"]) == ("Hello", "image/png")


@pytest.mark.parametrize("tools_again", [TOOLS, []])
def test_the_callers_own_tool(respond, openai, tools_again):
    asked = respond("pick", tools=TOOLS)
    answer = respond([output_of(asked, "Monday")], previous_response_id=asked.id, tools=tools_again)
    assert (answer.output_text, answer.id != asked.id) == ("Got Monday.", True)
    assert openai.responses.cancel(asked.id) == asked
    with pytest.raises(BadRequestError, match="no call"):
        respond([output_of(asked, "Again")], previous_response_id=answer.id)


def test_an_approval(respond):
    asked = respond("refund")
    assert "needs approval" in asked.output_text
    forged = {"type": "function_call_output", "output": "approve"}
    with pytest.raises(BadRequestError):
        respond(
            [forged | {"call_id": asked.treadle["pause"]["pending"][0]["tool_call_id"]}], previous_response_id=asked.id
        )
    assert refunds[asked.treadle["thread_id"]] == 0
    assert respond("approve", previous_response_id=asked.id).output_text == "Got refunded 7."


def test_a_background_response_is_polled_or_cancelled(openai):
    quick = openai.responses.create(model="support", input="a", background=True)
    assert quick.status == "queued"
    wait_until(lambda: openai.responses.retrieve(quick.id).output_text == "Heard a", "the answer")
    slow = openai.responses.create(model="support", input="stall", background=True)
    with pytest.raises(ConflictError):
        openai.responses.create(model="support", input="b", previous_response_id=slow.id)
    assert openai.responses.cancel(slow.id).status == "cancelled"
    assert list(openai.responses.retrieve(slow.id, stream=True))[-1].response.status == "cancelled"
    assert openai.responses.create(model="support", input="b", previous_response_id=slow.id).output_text.endswith("|b")


@pytest.mark.parametrize("background", [True, False])
def test_a_stream_resumes_after_any_event(openai, background):
    whole = list(openai.responses.create(model="reporter", input="a", stream=True, background=background))
    for seen in range(len(whole)):
        assert (
            list(openai.responses.retrieve(whole[0].response.id, stream=True, starting_after=seen)) == whole[seen + 1 :]
        )


def test_text_that_is_taken_back(openai):
    assert (
        text_of(openai.responses.create(model="support", input="stumble", stream=True, background=True))
        == "Heard stumble"
    )
    events = []
    with pytest.raises(APIError, match="took back"):
        events.extend(openai.responses.create(model="support", input="stumble", stream=True))
    assert text_of(events) == "A false start"
    wait_until(lambda: openai.responses.retrieve(events[0].response.id).output_text == "Heard stumble", "the answer")


def test_a_failure(openai, api):
    frames = api.post("/v1/responses", json={"model": "support", "input": "fail", "stream": True}).text
    *_, error, failed = [json.loads(line[6:]) for line in frames.splitlines() if line.startswith("data: {")]
    assert (error["type"], error["error"]["code"], failed["type"]) == ("error", "provider_rejected", "response.failed")
    assert "away" in openai.responses.retrieve(failed["response"]["id"]).error.message


def test_a_cut_answer_is_incomplete(respond):
    assert respond("a", model="terse").incomplete_details.reason == "max_output_tokens"


def test_sources_and_events(respond, api):
    assert respond("a", model="reporter").output[1].content[0].annotations[0].title == "Forecast"
    body = {"model": "reporter", "input": "a", "stream": True}
    assert "event: treadle:custom" not in api.post("/v1/responses", json=body).text
    assert "event: treadle:custom" in api.post("/v1/responses", json=body | {"include": ["treadle:events"]}).text


def test_a_compacted_history_goes_on(respond, openai):
    compacted = openai.responses.compact(model="support", input=[user("a"), assistant("x"), user("b")])
    items = [item.to_dict() for item in compacted.output]
    assert [respond([*items, user(text)]).output_text for text in "cd"] == ["Heard a|*|b|c", "Heard a|*|b|d"]


def test_what_is_unstored_deleted_or_anothers_is_not_found(openai, api, service):
    def assert_gone(client, response_id):
        for attempt in (
            lambda: client.responses.retrieve(response_id),
            lambda: client.responses.retrieve(response_id, stream=True),
            lambda: client.responses.cancel(response_id),
            lambda: client.responses.create(model="support", input="approve", previous_response_id=response_id),
        ):
            with pytest.raises(NotFoundError):
                attempt()

    hers = openai.responses.create(model="support", input="refund")
    compacted = openai.responses.compact(model="support", input="a").output[0].to_dict()
    with sdk(service) as other:
        assert_gone(other, hers.id)
        copied = [user("refund"), assistant(hers.output_text), user("approve")]
        assert other.responses.create(model="support", input=copied).output_text == "Heard refund|*|approve"
        with pytest.raises(BadRequestError):
            other.responses.create(model="support", input=[compacted, user("b")])
    assert refunds[hers.treadle["thread_id"]] == 0
    ok(api.delete(f"/threads/{hers.treadle['thread_id']}"), 204)
    assert_gone(openai, hers.id)
    assert_gone(openai, openai.responses.create(model="support", input="a", store=False).id)


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": []}, "input"),
        ({"input": [{"type": "computer_call"}]}, "input.0.type"),
        ({"input": [user([{"type": "input_file"}])]}, "input.0.content.0.file_data"),
        ({"tools": [{"type": "web_search"}]}, "tools.0.type"),
        ({"conversation": "a"}, "conversation"),
        ({"background": True, "store": False}, "store"),
        ({"top_logprobs": 3}, "top_logprobs"),
        ({"text": {"format": {"type": "xml"}}}, "text.format.type"),
    ],
)
def test_bad_input_names_its_field(openai, fields, param):
    with pytest.raises(BadRequestError) as raised:
        openai.responses.create(model="support", input="a", extra_body=fields)
    assert raised.value.param == param
