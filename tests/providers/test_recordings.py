"""Real answers from real providers."""

import json
import random
import time

import pytest

from tests.providers.talk import ask, failure, stored, user
from tests.support.mock_provider import Raw

FOLDERS = {"chat": "openai-chat", "responses": "openai-responses", "anthropic": "anthropic"}
FAULTS = {
    "context": "context_overflow",
    "401": "provider_auth",
    "429": "provider_rate_limited",
    "groq-midstream": "provider_unavailable",
}


def recordings(corpus, format):
    paths = sorted((corpus / "recordings" / FOLDERS[format]).glob("*.json"))
    assert len(paths) >= 10
    return [(path.stem, json.loads(path.read_text(encoding="utf-8"))) for path in paths]


def in_pieces(body, seed):
    cuts = sorted(random.Random(seed).sample(range(len(body)), 12))
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        yield body[start:end]
        time.sleep(0.001)  # so that each is read by itself


@pytest.mark.parametrize("delivery", ["at once", "in pieces", "in pieces with CRLF"])
async def test_every_recording_reads_as_expected(corpus, mock, model, format, delivery):
    for name, recording in recordings(corpus, format):
        body, expect, also = recording["body"].encode(), recording["expect"], recording.get("also", {})
        if "CRLF" in delivery:
            body = body.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        body = in_pieces(body, name + delivery) if "pieces" in delivery else body
        mock.script(Raw(body, recording["status"], recording["content_type"]))

        if expect["error"]:
            error = await failure(model)
            assert error.code == next((FAULTS[word] for word in FAULTS if word in name), "provider_rejected"), name
            assert also.get("error_message", "") in error.detail and "{" not in error.detail, name
            continue
        reply = await ask(model)
        assert reply.text == expect["text"] + also.get("refusal", ""), name
        assert reply.reasoning == expect["reasoning"], name
        assert [call.model_dump(exclude={"id"}) for call in reply.tool_calls] == expect["tool_calls"], name
        assert reply.usage.prompt_tokens == expect["input_tokens"], name
        uncounted = reply.usage.reasoning_tokens if "gemini" in name else 0  # Gemini's own figure leaves these out
        assert reply.usage.completion_tokens == expect["output_tokens"] + uncounted, name
        assert reply.usage.cached_tokens == also.get("cached_input_tokens", 0), name
        if "refusal" in also:
            assert reply.finish == "refusal", name
        elif expect["finish"] in ("length", "max_tokens", "max_output_tokens"):
            assert reply.finish == "length", name
        else:
            assert reply.finish == ("tool_calls" if expect["tool_calls"] else "stop"), name


@pytest.mark.parametrize(
    ("format", "name", "key"),
    [
        ("anthropic", "anthropic-thinking-tool-call", "signature"),
        ("anthropic", "anthropic-redacted-thinking", "data"),
        ("responses", "openai-commentary-and-tool", "encrypted_content"),
        ("responses", "openai-commentary-and-tool", "phase"),
        ("chat", "openrouter-signed-reasoning-tool-call", "signature"),
        ("chat", "gemini-tool-call-empty-id-nonstream", "thought_signature"),
    ],
)
async def test_what_a_real_provider_wants_back_is_kept_exactly(corpus, mock, model, format, name, key):
    recording = dict(recordings(corpus, format))[name]
    mock.script(Raw(recording["body"]))
    reply = await ask(model)
    value = json.dumps(reply.replay).partition(f'"{key}": "')[2].partition('"')[0]
    assert value and f'"{value}"' in recording["body"]

    # The mock cannot verify a real signature, so the thread goes on only because it is then left out.
    assert (await ask(model, user(), *stored(reply), user("And?"))).text
