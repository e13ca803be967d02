"""What one format or one vendor does differently."""

import pytest

from tests.providers.talk import ask, calls_of, chunk, events, failure, spec, stored, user
from tests.support.mock_provider import Raw
from tests.support.servers import wait_until
from treadle.core.models import Media, Reply
from treadle.testing import call


async def test_a_stream_may_have_a_mark_comments_split_data_and_no_last_blank_line(mock):
    body = (
        '\ufeffdata:{"choices":\r\ndata: [{"delta":{"content":"é\u2028"}}]}\r\n\r\n: hi\rdata:\r\rdata: [DONE]'.encode()
    )
    for pieces in (body, [bytes([byte]) for byte in body]):
        mock.script(Raw(pieces))
        assert (await ask(mock.model())).text == "é\u2028"


async def test_a_surrogate_pair_survives_being_split_over_two_deltas(mock):
    mock.script(events(chunk(content="a\ud83d"), chunk(content=""), chunk(content="\ude00"), chunk("stop")))
    assert (await ask(mock.model())).text == "a😀"


async def test_a_connection_lost_after_the_last_event_costs_nothing(mock):
    seen = []

    def body():
        yield events(chunk("stop", content="Whole."), "[DONE]").body.encode()
        wait_until(lambda: seen, "the text")
        raise ConnectionResetError

    mock.script(Raw(body()))
    assert (await ask(mock.model(), seen=seen)).text == "Whole."


@pytest.mark.parametrize("place", [{"id": ""}, {"index": 0}])
async def test_calls_are_told_apart_without_an_index_or_without_an_id(mock, place):
    parts = [{"id": str(n), **place, "function": {"name": "f", "arguments": {"n": 2**70 + n}}} for n in (1, 2)]
    mock.script(events(chunk(tool_calls=parts[:1]), chunk("stop", tool_calls=parts[1:])))
    reply = await ask(mock.model())
    assert (calls_of(reply), reply.finish) == ([("f", {"n": 2**70 + 1}), ("f", {"n": 2**70 + 2})], "tool_calls")


@pytest.mark.parametrize("filtered", ["content_filter", "content_filter: PROHIBITED_CONTENT"])
async def test_a_content_filter_is_a_refusal_and_an_error_finish_is_a_failure(mock, filtered):
    mock.script(events(chunk(filtered, content="Well")), events(chunk("error", content="Well"), "[DONE]"))
    assert (await ask(mock.model())).finish == "refusal"
    assert (await failure(mock.model())).retryable


async def test_gemini_gets_its_signatures_back_and_a_stand_in_for_foreign_calls(mock):
    signed = {"google": {"thought_signature": "abc"}}
    usage = {"usage": {"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 109}}
    mock.script(events(chunk("stop", tool_calls=[{"function": {"name": "f"}, "extra_content": signed}]) | usage))
    gemini = mock.model(vendor="gemini")
    reply = await ask(gemini)
    assert (reply.usage.total_tokens, reply.usage.completion_tokens, reply.usage.reasoning_tokens) == (109, 74, 62)

    await ask(gemini, user(), *stored(Reply(tool_calls=[call("f")])), *stored(reply))
    foreign, own = (turn["tool_calls"][0] for turn in mock.requests[-1].body["messages"][2::2])
    assert own["extra_content"] == signed
    assert foreign["extra_content"]["google"]["thought_signature"] == "skip_thought_signature_validator"


@pytest.mark.parametrize(("vendor", "sent"), [("deepseek", ""), ("groq", None)])
async def test_only_deepseek_gets_reasoning_content_on_a_foreign_call(mock, vendor, sent):
    await ask(mock.model(vendor=vendor), user(), *stored(Reply(tool_calls=[call("f")], reasoning="Foreign.")))
    assert mock.requests[0].body["messages"][2].get("reasoning_content") == sent


async def test_mistral_gets_short_ids_and_no_user_right_after_a_tool(mock):
    await ask(mock.model(vendor="mistral"), user(), *stored(Reply(tool_calls=[call("f"), call("f")])), user())
    messages = mock.requests[0].messages
    assert [message.role for message in messages] == ["user", "assistant", "tool", "tool", "assistant", "user"]
    assert all(len(made.id) == 9 and made.id.isalnum() for made in messages[1].tool_calls)


async def test_openrouter_gets_its_reasoning_details_back_whole(mock):
    block = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "xyz", "index": 1}
    pieces = [chunk(reasoning=text, reasoning_details=[{**block, "text": text}]) for text in "ab"]
    mock.script(events(*pieces, chunk("stop", content="Hi", reasoning_details=[{**block, "signature": "s"}, sealed])))
    await ask(mock.model(), user(), *stored(await ask(mock.model())), user())
    turn = mock.requests[-1].body["messages"][2]
    assert turn["reasoning_details"] == [{**block, "text": "ab", "signature": "s"}, sealed]


@pytest.mark.parametrize(
    ("name", "effort"), [("gpt-5.6-sol", "none"), ("gpt-6-luna", "none"), ("gpt-6.2-astra", None), ("gpt-4.1", None)]
)
async def test_new_openai_models_take_tools_on_chat_only_without_reasoning(mock, name, effort):
    await ask(mock.model("chat", name), tools=[spec("f")])
    assert mock.requests[0].body.get("reasoning_effort") == effort


async def test_chat_audio_names_its_format(mock):
    message = user()
    await ask(mock.model(), message, media={message.id: [Media("audio", "audio/mpeg", "a.mp3", "aGk=")]})
    assert mock.requests[0].body["messages"][1]["content"][1]["input_audio"] == {"data": "aGk=", "format": "mp3"}


def completed(*output):
    return events({"type": "response.completed", "response": {"status": "completed", "output": output}})


async def test_responses_sends_back_phases_but_no_reasoning_that_would_be_refused(mock):
    text = {"type": "message", "id": "m", "phase": "commentary", "content": [{"type": "output_text", "text": "Hi"}]}
    unsealed, orphan = {"type": "reasoning", "id": "a"}, {"type": "reasoning", "id": "b", "encrypted_content": "x"}
    mock.script(completed(unsealed, text, orphan))
    model = mock.model("responses")
    await ask(model, user(), *stored(await ask(model)), user())
    body = mock.requests[-1].body
    assert body["input"][1:-1] == [{"role": "assistant", "content": "Hi", "phase": "commentary"}]
    assert body["store"] is False and not mock.rejections


async def test_a_failed_response_is_an_error(mock):
    failed = {"status": "failed", "error": {"code": "context_length_exceeded", "message": "Too long."}}
    mock.script(events({"type": "response.failed", "response": failed}))
    mock.script(events({"type": "error", "code": "server_error", "message": "Sorry."}))
    assert (await failure(mock.model("responses"))).code == "context_overflow"
    assert (await failure(mock.model("responses"))).detail == "openai:mock: Sorry."


def turn(reason, *blocks, **state):
    starts = [{"type": "content_block_start", "index": n, "content_block": block} for n, block in enumerate(blocks)]
    usage = {"input_tokens": 10, "cache_creation_input_tokens": 5, "output_tokens": 2}
    return events(*starts, {"type": "message_delta", "delta": {"stop_reason": reason, **state}, "usage": usage})


@pytest.mark.parametrize("change", ["system", "tools", "trim"])
async def test_thinking_is_left_out_once_its_prefix_changes_and_later_thinking_goes_back(mock, change):
    mock.default = lambda request: Reply("Yes.", reasoning=f"Thought {len(mock.requests)}")
    model, history, request = mock.model("anthropic"), [], {"system": "First.", "tools": [spec("f")]}
    for step in range(4):
        if step == 2 and change == "trim":
            del history[:2]
        elif step == 2:
            request[change] = {"system": "Second.", "tools": [spec("g")]}[change]
        history.append(user(f"Turn {step}"))
        history += stored(await ask(model, *history, **request))

    sent_back = [[message.reasoning for message in sent.messages if message.reasoning] for sent in mock.requests]
    assert sent_back == [[], ["Thought 1"], [], ["Thought 3"]] and not mock.rejections


async def test_anthropic_blocks_go_back_in_their_order(mock):
    blocks = [
        {"type": "text", "text": "First"},
        {"type": "redacted_thinking", "data": "x"},
        {"type": "tool_use", "name": "f", "input": {}},
        {"type": "text", "text": " and last"},
    ]
    mock.script(turn("tool_use", *blocks))
    model = mock.model("anthropic")
    reply = await ask(model)
    await ask(model, user(), *stored(reply))
    blocks[2]["id"] = reply.tool_calls[0].id
    assert mock.requests[-1].body["messages"][1]["content"] == blocks


async def test_anthropic_caches_the_prompt_and_the_thread(mock):
    await ask(mock.model("anthropic"))
    body = mock.requests[0].body
    assert body["cache_control"] == body["system"][0]["cache_control"] == {"type": "ephemeral"}


async def test_a_paused_turn_is_sent_back_and_read_as_one_reply(mock):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "x"}}
    first = [{"type": "text", "text": "Searching. "}, search]
    mock.script(turn("pause_turn", *first), turn("end_turn", {"type": "text", "text": "Found."}))
    model = mock.model("anthropic", options={"tools": [{"type": "web_search_20250305", "name": "web_search"}]})
    reply = await ask(model, tools=[spec("f")])
    assert (reply.text, reply.finish, reply.usage.prompt_tokens) == ("Searching. Found.", "stop", 30)
    assert mock.requests[1].body["messages"][-1] == {"role": "assistant", "content": first}
    assert [tool["name"] for tool in mock.requests[1].body["tools"]] == ["f", "web_search"]

    mock.default = turn("pause_turn", search)
    assert not (await failure(model)).retryable


async def test_anthropics_rarer_stop_reasons(mock):
    model, use = mock.model("anthropic"), {"type": "tool_use", "name": "f", "input": {}}
    mock.script(turn("refusal", use, stop_details={"explanation": "Not this."}))
    reply = await ask(model)
    assert (reply.text, reply.tool_calls, reply.finish) == ("Not this.", [], "refusal")

    mock.script(turn("schema_enforcement_failed", use), turn("model_context_window_exceeded"))
    assert (await failure(model)).retryable
    assert (await failure(model)).code == "context_overflow"
