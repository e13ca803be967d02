"""What holds in every wire format."""

import asyncio
import contextlib
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.providers.talk import ask, events, failure, spec, stored, user, whole
from tests.support.mock_provider import FORMATS, KEY, Cut, Fail, Raw
from tests.support.servers import free_port
from treadle.core.errors import ModelError
from treadle.core.messages import Message, ToolCall, Usage
from treadle.core.models import Capabilities, Media, Reply
from treadle.testing import call
from treadle.tools import Tool

IMAGE = Media("image", "image/png", "a.png", "aGk=")
PDF = Media("pdf", "application/pdf", "a.pdf", "aGk=")


async def test_text_reasoning_calls_and_usage_arrive(mock, model):
    usage = Usage(prompt_tokens=30, completion_tokens=5, total_tokens=35, cached_tokens=20, cache_write_tokens=6)
    mock.script(Reply("On it now.", [call("add", a=1), call("now")], "Let me think.", usage=usage))
    seen = []
    reply = await ask(model, tools=[spec("add"), spec("now")], seen=seen)

    assert seen == ["On ", "it ", "now."]
    assert (reply.reasoning, reply.finish, reply.usage) == ("Let me think.", "tool_calls", usage)
    assert [(made.name, made.arguments) for made in reply.tool_calls] == [("add", {"a": 1}), ("now", {})]
    assert len({made.id for made in reply.tool_calls if made.id.startswith("call_")}) == 2
    assert (mock.requests[0].system, mock.requests[0].tools) == ("Be brief.", ["add", "now"])


async def test_one_thread_passes_through_every_provider_and_each_gets_back_only_its_own_reasoning(mock):
    messages, tools = [], [spec("add")]
    for format in FORMATS * 2:
        mock.script(Reply("Adding.", [call("add"), call("add")], f"{format} plans"), Reply("3", reasoning=format))
        messages.append(user())
        for _ in range(2):
            messages += stored(await ask(mock.model(format), *messages, tools=tools))

    assert not mock.rejections
    for request in mock.requests[-5::2]:
        sent_back = [message.reasoning for message in request.messages if message.reasoning]
        assert sent_back == [f"{request.format} plans", request.format, f"{request.format} plans"]


@pytest.mark.parametrize(("name", "sent_back"), [("mock-20260101", "Hmm."), ("other", None)])
async def test_reasoning_goes_back_only_to_its_model_family(mock, model, format, name, sent_back):
    mock.script(Reply("Yes.", reasoning="Hmm."))
    history = [user(), *stored(await ask(model)), user()]
    await ask(mock.model(format, name, options={"model": "mock"}), *history)
    assert mock.requests[-1].messages[1].reasoning == sent_back


@pytest.mark.parametrize("format", ["responses", "anthropic"])
async def test_reasoning_that_is_refused_does_not_block_the_thread(mock, model, format):
    mock.script(Reply("Yes.", reasoning="Hmm."), "Still here.")
    history = [user(), *stored(await ask(model)), user()]
    other_account = mock.model(format, options={"model": "sealed otherwise"})
    assert (await ask(other_account, *history)).text == "Still here."
    assert len(mock.rejections) == 1


async def test_a_message_that_was_rewritten_is_sent_as_it_now_stands(mock, model):
    mock.script(Reply("Draft.", reasoning="Hmm."))
    (message,) = stored(await ask(model))
    message.content = "The final answer."
    await ask(model, user(), message, user())
    assert mock.requests[-1].messages[1].content == "The final answer." and not mock.rejections


async def test_dotted_and_long_names_and_foreign_ids_are_mapped(mock, model):
    old = ToolCall(id="an id/from elsewhere" * 5, name="no.longer.offered" + "x" * 80)
    history = [user(), *stored(Reply(tool_calls=[old]))]
    mock.script(lambda request: [call(request.tools[0]), call(request.messages[1].tool_calls[0].name), call("")])
    reply = await ask(model, *history, tools=[spec("agent.member.ada")])
    assert [made.name for made in reply.tool_calls] == ["agent.member.ada", old.name, "unnamed"]


async def test_a_schema_gets_a_plain_object_at_its_root(mock, model):
    branches = [{"$ref": "#/$defs/A"}, {"properties": {"b": {"type": "integer"}}}]
    definitions = {"A": {"type": "object", "properties": {"a": {"type": "string"}}}}
    tools = [spec("either", {"anyOf": branches, "$defs": definitions}), spec("bare", {"description": "None."})]
    await ask(model, tools=tools)
    assert '"properties": {"a": {"type": "string"}, "b": {"type": "integer"}}' in json.dumps(mock.requests[0].body)


async def test_a_tuple_or_a_bare_array_gets_items(mock, model):
    def draw(line: list[tuple[int, int]] | None, type: str, items: tuple[str, float]) -> None: ...

    listed = {"properties": {"tags": {"type": "array"}}, "not": {"required": ["a"]}}
    await ask(model, tools=[Tool(draw).spec, spec("listed", listed)])
    assert '"tags": {"type": "array", "items": {}}' in json.dumps(mock.requests[0].body)
    assert listed["properties"] == {"tags": {"type": "array"}}


async def test_a_closing_call_lists_the_tools_and_gets_no_call(mock, model):
    mock.script(Reply("Done.", [call("add")]))
    reply = await ask(model, tools=[spec("add")], allow_tool_calls=False)
    assert (mock.requests[0].tools, mock.requests[0].allow_tool_calls) == (["add"], False)
    assert (reply.tool_calls, reply.finish) == ([], "stop")


@pytest.mark.parametrize(
    "raw", ['{"path":"a","text":"ab', "[1]", '"x"', '{"a":NaN}', '{"a":' * 65 + "1" + "}" * 65, ""]
)
async def test_arguments_that_are_no_usable_object_stay_text(mock, model, raw):
    mock.script(Reply(tool_calls=[ToolCall(name="write", arguments=raw)], finish="length"))
    reply = await ask(model)
    assert (reply.tool_calls[0].arguments, reply.finish) == (raw, "length")


async def test_large_integers_stay_exact_both_ways(mock, model):
    mock.script(call("add", a=2**80 + 1))
    await ask(model, user(), *stored(await ask(model)))
    assert mock.requests[-1].messages[1].tool_calls[0].arguments == {"a": 2**80 + 1}


async def test_lone_surrogates_are_replaced_everywhere(mock, model):
    mock.script(Reply("a\ud83d b\udc00 \ud83d", [call("f\ud800", x="\ud800")], "r\ud83d"), Fail(400, "no \ud800"))
    reply = await ask(model, system="s\ud800")
    assert mock.requests[0].system == "s�"
    assert (reply.text, reply.reasoning, reply.tool_calls[0].name) == ("a� b� �", "r�", "f�")
    assert "no �" in (await failure(model)).detail


async def test_a_refusal_is_the_text(mock, model):
    mock.script(Reply("I will not.", finish="refusal"))
    reply = await ask(model)
    assert (reply.text, reply.finish) == ("I will not.", "refusal")


async def test_files_go_with_users_and_tools_messages(mock, model):
    history = [user(""), *stored(Reply(tool_calls=[call("shot"), call("shot")]))]
    await ask(model, *history, media={history[0].id: [IMAGE, PDF], history[2].id: [IMAGE]})
    assert ["image" in kind for kind in mock.requests[0].media] == [True, False, True]


async def test_a_failed_tool_may_return_a_picture(mock, model):
    asked, result = stored(Reply(tool_calls=[call("shot")]))
    result.is_error = True
    await ask(model, user(), asked, result, media={result.id: [IMAGE]})
    assert len(mock.requests[0].media) == 1


async def test_blank_text_is_no_obstacle(mock, model):
    made = call("f")
    blank = Message(role="assistant", content="\n", tool_calls=[made])
    await ask(model, user(" "), blank, Message(role="tool", tool_call_id=made.id), user("Go on"), system=" ")
    assert not mock.rejections


async def test_options_add_and_remove_fields_and_headers_are_sent(mock, format):
    options = {"metadata": {"team": "a"}, "store": None, "cache_control": None}
    await ask(mock.model(format, options=options, headers={"X-Team": "a"}))
    request = mock.requests[0]
    assert request.body["metadata"] == {"team": "a"} and request.headers["x-team"] == "a"
    assert "store" not in request.body and "cache_control" not in json.dumps(request.body)


async def test_a_whole_json_answer_is_read(mock, format):
    arguments = {"n": 2**80 + 1}
    message = {"content": "Hi.", "tool_calls": [{"function": {"name": "f", "arguments": arguments}}]}
    answer = {
        "chat": {"choices": [{"message": message}]},
        "responses": {
            "status": "completed",
            "output": [
                {"type": "message", "content": [{"type": "output_text", "text": "Hi."}]},
                {"type": "function_call", "name": "f", "arguments": json.dumps(arguments)},
            ],
        },
        "anthropic": {
            "content": [{"type": "text", "text": "Hi."}, {"type": "tool_use", "name": "f", "input": arguments}]
        },
    }[format]
    for streaming in (True, False):
        mock.script(whole(answer))
        reply = await ask(mock.model(format, capabilities=Capabilities(streaming=streaming)))
        assert (reply.text, reply.tool_calls[0].arguments, reply.usage) == ("Hi.", arguments, None)
        assert mock.requests[-1].body["stream"] is streaming


@pytest.mark.parametrize(
    "step", [Cut(), Cut(abrupt=True), Cut(error="Overloaded"), Raw(""), Raw('data: {"cho'), Raw('{"a'), events([], 1)]
)
async def test_an_answer_that_does_not_end_well_is_worth_a_retry(mock, model, step):
    mock.script(step)
    assert (await failure(model)).code == "provider_unavailable"
    assert len(mock.requests) == 1


async def test_statuses_and_messages_are_classified(mock, model):
    cases = [
        (Fail(500), "provider_unavailable"),
        (Fail(529), "provider_unavailable"),
        (Fail(408), "provider_unavailable"),
        (Fail(429, "Request too large for this minute"), "provider_rate_limited"),
        (whole({"error": {"code": "insufficient_quota"}}, 429), "provider_quota"),
        (Fail(429, "Limit 30000, Requested 38324. The input or output tokens must be reduced."), "context_overflow"),
        (whole({"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}, 429), "provider_quota"),
        (whole({"error": {"details": {"error_code": "request_json_values_limit_exceeded"}}}, 400), "context_overflow"),
        (Fail(403), "provider_auth"),
        (whole([{"error": {"message": "API key not valid."}}], 400), "provider_auth"),
        (whole({"error": "Incorrect API key provided"}, 400), "provider_auth"),
        (Fail(400, "The image is fine, as none was sent."), "provider_rejected"),
        (Fail(413), "context_overflow"),
        (Raw("<html>Bad gateway</html>", 502, "text/html"), "provider_unavailable"),
        (Raw("<html>Welcome</html>", 200, "text/html"), "provider_rejected"),
        (Raw("", 307, headers={"location": f"{mock.url}/elsewhere"}), "provider_rejected"),
        (whole({"error": {"message": "Busy", "code": 429}}), "provider_rate_limited"),
        (events({"type": "error", "error": {"type": "rate_limit_error"}}), "provider_rate_limited"),
        (events({"type": "error", "error": {"type": "invalid_request_error"}}), "provider_rejected"),
        (events({"type": "error", "error": {"type": "overloaded_error"}}), "provider_unavailable"),
    ]
    for step, code in cases:
        mock.script(step)
        assert (await failure(model)).code == code, step
    assert len(mock.requests) == len(cases)


async def test_overflow_and_refused_media_are_told_apart(mock, model):
    message = user("A long message")
    media = {message.id: [IMAGE]}
    mock.script(Fail(500, "image input is not supported"))
    assert (await failure(model, message, media=media)).code == "media_rejected"
    mock.accepts_media = False
    assert (await failure(model, message, media=media)).code == "media_rejected"
    mock.context_chars = 5
    assert (await failure(model, message, media=media)).code == "context_overflow"


@pytest.mark.parametrize(("header", "wait"), [(7, 7), (0.5, 0.5), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("nan", None)])
async def test_retry_after_is_passed_on(mock, model, header, wait):
    mock.script(Fail(429, retry_after=header))
    assert (await failure(model)).wait == wait


async def test_an_error_never_holds_a_key(mock, format):
    mock.script(Fail(401, f"Neither {KEY} nor gateway-token is known." + " And more." * 1000))
    error = await failure(mock.model(format, headers={"X-Gateway": "Bearer gateway-token"}))
    assert "Neither [hidden] nor [hidden] is known." in error.detail and len(error.detail) < 1000


async def test_silence_and_a_closed_port_say_what_happened(mock, format):
    mock.delay = 5
    silent = await failure(mock.model(format, timeout=0.05))
    assert silent.retryable and "0.05 s" in silent.detail
    address = f"127.0.0.1:{free_port()}"
    closed = await failure(mock.model(format, base_url=f"http://{address}"))
    assert closed.retryable and address in closed.detail


async def test_a_cancelled_call_leaves_the_model_usable(mock, model):
    mock.delay, seen = 0.01, []
    mock.script("word " * 1000, "Next.")
    task = asyncio.create_task(ask(model, seen=seen))
    while not seen:
        await asyncio.sleep(0.01)
    await model.aclose()  # has no effect on a call in progress
    await asyncio.sleep(0.03)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await model.aclose()
    assert (await ask(model)).text == "Next."


KEYS = """type error choices delta message content text index tool_calls function name arguments usage item response
output status content_block input thinking signature reasoning reasoning_details finish_reason stop_reason"""
KINDS = """response.completed response.output_item.done response.output_text.delta completed message reasoning thinking
function_call content_block_start content_block_delta message_delta message_stop tool_use text reasoning.text"""
VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1, 1e308, 2**70, "", "\ud800", "x", *KINDS.split()]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3),
    max_leaves=5,
)
SOUND = {
    "chat": [
        {"choices": [{"delta": {"content": "a", "reasoning": "b", "reasoning_details": [{"type": "reasoning.text"}]}}]},
        {"choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"name": "f", "arguments": "{}"}}]}}]},
        {"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 1}},
    ],
    "responses": [
        {"type": "response.output_text.delta", "delta": "a"},
        {"type": "response.output_item.done", "item": {"type": "reasoning", "encrypted_content": "x", "id": "r"}},
        {"type": "response.output_item.done", "item": {"type": "function_call", "name": "f", "arguments": "{}"}},
        {"type": "response.completed", "response": {"status": "completed", "usage": {"input_tokens": 1}}},
    ],
    "anthropic": [
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "signature": "s"}},
        {"type": "content_block_delta", "index": 0, "delta": {"thinking": "a"}},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "name": "f", "input": {}}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"input_tokens": 1}},
    ],
}


def spoil(value, draw):
    """The value with one part, at any depth, replaced."""
    if not value or not isinstance(value, dict | list) or draw(st.integers(0, 5)) == 5:
        return draw(VALUES)
    copy = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[key] = spoil(value[key], draw)
    return copy


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(data=st.data())
async def test_nothing_that_a_model_sends_raises_anything_but_a_model_error(mock, model, format, data):
    frames = spoil(SOUND[format], data.draw)
    mock.default = events(*frames) if isinstance(frames, list) else whole(frames)
    with contextlib.suppress(ModelError):
        await ask(model, user(), *stored(await ask(model)), user())
