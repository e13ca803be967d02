"""The table of vendors and models, at work."""

import asyncio
import json
import subprocess
import sys

import pytest
from fastapi import FastAPI
from genai_prices import Usage as Tokens
from genai_prices import calc_price

from tests.providers.talk import ask, chunk, events, failure, stored, user
from tests.support.mock_provider import Fail
from tests.support.service import serving
from treadle import Agent, Capabilities, Thread
from treadle.core.messages import Source, Usage
from treadle.core.models import Reply
from treadle.providers import LocalModel, OpenAIChat, resolve_model
from treadle.providers.vendors import VENDORS
from treadle.testing import call


def price_of(name):
    provider, model = resolve_model(name).priced_as
    return calc_price(Tokens(input_tokens=100_000, output_tokens=10_000), model, provider_id=provider)


@pytest.mark.parametrize(
    "vendor",
    [vendor for vendor in VENDORS.values() if vendor.default_model and vendor.name != "openrouter"],  # it picks a model
    ids=lambda vendor: vendor.name,
)
def test_a_default_model_is_listed_current_and_not_dear(monkeypatch, vendor):
    monkeypatch.delenv(vendor.url_variable, raising=False)
    price = price_of(f"{vendor.name}:{vendor.default_model}")
    assert not price.model.deprecated
    assert 0 < price.total_price <= 0.4


@pytest.mark.parametrize(
    "name",
    ["azure:gpt-6.2-sol", "bedrock:us.anthropic.claude-sonnet-5-6", "vertex:claude-sonnet-4-5@20250929"],
)
def test_a_clouds_model_has_a_price(name):
    assert price_of(name).total_price > 0


async def test_a_window_is_looked_up_without_being_waited_for(mock):
    model = OpenAIChat("openai/gpt-oss-safeguard-20b", vendor="groq")
    assert await model.context_window() is None
    while (window := await model.context_window()) is None:
        await asyncio.sleep(0.05)
    assert window == 131_072
    assert (mock.model().priced_as, await mock.model().context_window()) == (None, None)
    assert await LocalModel(context_tokens=4096).context_window() == 4096


@pytest.mark.parametrize(
    ("vendor", "options", "sent"),
    [
        ("groq", {}, {"max_completion_tokens": 32_768}),
        ("together", {}, {"max_tokens": 32_768}),
        ("fireworks", {}, {"max_tokens": 32_768}),
        ("groq", {"max_tokens": 50}, {"max_tokens": 50}),
        ("together", {"max_tokens": None}, {}),
        ("openai", {}, {}),
    ],
)
async def test_a_vendor_with_a_low_output_limit_is_sent_a_fitting_one(mock, vendor, options, sent):
    await ask(mock.model("chat", "openai/gpt-oss-120b", vendor=vendor, options=options))
    assert {name: value for name, value in mock.requests[0].body.items() if name.startswith("max_")} == sent


@pytest.mark.parametrize(
    "refusal",
    [
        Fail(422, "`inputs` tokens + `max_new_tokens` must be <= 32769."),
        Fail(400, "`max_completion_tokens` must be less than or equal to `8192`"),
        Fail(413, "Request too large for model on tokens per minute (TPM): Limit 8000, Requested 32900"),
    ],
)
async def test_our_own_output_limit_gives_way_and_a_users_does_not(mock, refusal):
    mock.script(refusal, "Fits.", refusal)
    assert (await ask(mock.model(vendor="together"))).text == "Fits."
    await failure(mock.model(vendor="together", options={"max_tokens": 9000}))
    assert [request.body["max_tokens"] for request in mock.requests] == [32_768, 4096, 9000]


@pytest.mark.parametrize(("name", "as_message"), [("gpt-6.2-sol", True), ("gpt-7", True), ("gpt-6.1-sol", False)])
async def test_the_prompt_goes_where_it_is_cached(mock, name, as_message):
    await ask(mock.model("responses", name))
    request = mock.requests[0]
    assert (request.system, "instructions" not in request.body) == ("Be brief.", as_message)


async def test_claude_through_openrouter_is_cached(mock):
    history = [user(), *stored(Reply(tool_calls=[call("f")]))]
    await ask(mock.model("chat", "anthropic/claude-sonnet-5.6", vendor="openrouter"), *history)
    await ask(mock.model("chat", "anthropic/claude-sonnet-5.6", vendor="openrouter", options={"cache_control": None}))
    await ask(mock.model("chat", "openai/gpt-6.2-sol", vendor="openrouter"))
    cached, *others = (request.body["messages"] for request in mock.requests)
    assert ["cache_control" in json.dumps(turn) for turn in cached] == [True, False, False, True]
    assert "cache_control" not in json.dumps(others)


async def test_a_prompt_that_ollama_cut_is_noticed(mock):
    def having_read(tokens):
        return Reply("Blind.", usage=Usage(prompt_tokens=tokens, completion_tokens=1))

    long, ollama = user("Five words in a sentence. " * 1000), mock.model(vendor="ollama")
    elsewhere = chunk("stop") | {"usage": {"prompt_tokens": 2050}, "system_fingerprint": "fp_ollama"}
    mock.script(having_read(4096), events(elsewhere), having_read(6000), having_read(3), having_read(4096))
    for model in (ollama, mock.model()):
        error = await failure(model, long)
        assert error.code == "context_overflow" and "OLLAMA_CONTEXT_LENGTH" in error.detail
    for model, message in [(ollama, long), (ollama, user("A short one.")), (mock.model(), long)]:
        assert (await ask(model, message)).text == "Blind."


async def test_a_thread_is_made_to_fit_the_context_that_ollama_has_loaded():
    app, sent, loaded = FastAPI(), [], [{"name": "qwen3:latest", "context_length": 4096}]
    app.get("/api/ps")(lambda: {"models": loaded})

    @app.post("/v1/chat/completions")
    def answer(body: dict):
        sent.append(str(body["messages"]))
        return {"choices": [{"message": {"content": "Fine."}, "finish_reason": "stop"}]}

    with serving(app) as server:
        model = OpenAIChat(
            "qwen3", vendor="ollama", base_url=f"{server.url}/v1", capabilities=Capabilities(streaming=False)
        )
        for _ in "loaded", "idle":
            thread = Thread(messages=[user(f"Part {number}. " + "Seven words here. " * 100) for number in range(10)])
            assert (await Agent(model=model, summarize=False).run(thread)).content == "Fine."
            assert "Part 9" in sent[-1] and "Part 0" not in sent[-1]
            loaded.clear()


async def test_citations_become_sources(mock, model, format):
    page = Source(title="Tides", url="https://example.com/tides", quote=None if format == "responses" else "At noon.")
    mock.script(Reply("At noon.", sources=[page, page, Source(url="urn:isbn:123")]))
    assert (await ask(model)).sources == [page, Source(title="urn:isbn:123")]


async def test_citations_come_in_other_shapes_too(mock):
    url = "https://example.com/a"
    cited = {"type": "page_location", "document_title": "a.pdf", "start_page_number": 3, "cited_text": "So."}
    block = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "citations": [cited]}}
    mock.script(
        events(chunk(content="So.") | {"citations": [url]}, chunk("stop") | {"citations": [url]}),
        events(chunk("stop") | {"citations": [url], "search_results": [{"title": "A", "url": url}]}),
        events(block, {"type": "message_stop"}),
    )
    assert (await ask(mock.model())).sources == [Source(url=url)]
    assert (await ask(mock.model())).sources == [Source(title="A", url=url)]
    assert (await ask(mock.model("anthropic"))).sources == [Source(title="a.pdf", page=3, quote="So.")]


async def test_groqs_usage_is_found_in_its_own_field(mock):
    mock.script(events(chunk("stop", content="Hi") | {"x_groq": {"usage": {"prompt_tokens": 7}}}))
    assert (await ask(mock.model())).usage.prompt_tokens == 7


def test_traces_name_providers_as_the_conventions_do():
    program = """
import asyncio, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from treadle import Agent
from treadle.providers import CustomModel
class Named(CustomModel):
    async def complete(self, request):
        return trace.get_current_span().attributes["gen_ai.provider.name"]
trace.set_tracer_provider(TracerProvider())
for prefix in sys.argv[1:]:
    model = Named()
    model.name = f"{prefix}:model"
    print(asyncio.run(Agent(model=model).run("Hi")).content)
"""
    names = {"gemini": "gcp.gemini", "mistral": "mistral_ai", "xai": "x_ai", "bedrock": "aws.bedrock", "groq": "groq"}
    result = subprocess.run([sys.executable, "-c", program, *names], capture_output=True, text=True, check=True)
    assert result.stdout.split() == list(names.values())
