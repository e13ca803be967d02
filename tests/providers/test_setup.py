"""Names, keys, addresses and event loops."""

import asyncio
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest

from tests.providers.talk import ask, failure
from tests.support.mock_provider import KEY, Fail
from treadle.core.errors import ConfigurationError
from treadle.providers import Anthropic, LocalModel, OpenAIChat, OpenAIResponses, default_model_name, resolve_model


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("openai:gpt-5.5", OpenAIResponses),
        ("openai-chat:gpt-4.1", OpenAIChat),
        ("anthropic:claude-sonnet-5-6", Anthropic),
        ("ollama:qwen3:8b", OpenAIChat),
        ("local:starter", LocalModel),
    ],
)
def test_a_name_gives_one_model_and_needs_no_key(name, kind):
    model = resolve_model(name)
    assert (type(model), model.name) == (kind, name)
    assert resolve_model(name) is resolve_model(model) is model


@pytest.mark.parametrize("name", ["gpt-5.5", "opnai:gpt-5.5", "openai:", "", OpenAIChat, None])
def test_a_wrong_name_shows_a_right_one(name):
    with pytest.raises(ConfigurationError, match="such as 'openai:"):
        resolve_model(name)


def test_the_default_follows_the_keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "")
    assert default_model_name() == "local:starter"
    for vendor in ("groq", "anthropic", "openai"):
        monkeypatch.setenv(f"{vendor.upper()}_API_KEY", "key")
        assert resolve_model(default_model_name()).name.startswith(f"{vendor}:")


async def test_a_missing_key_is_named(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    for model, variable in [
        (OpenAIResponses("x"), "OPENAI_API_KEY"),
        (Anthropic("x"), "ANTHROPIC_API_KEY"),
        (OpenAIChat("x", vendor="groq"), "GROQ_API_KEY"),
        (OpenAIChat("x", base_url="https://api.mistral.ai/v1"), "MISTRAL_API_KEY"),
    ]:
        with pytest.raises(ConfigurationError, match=variable):
            await model.prepare()


async def test_bad_settings_name_their_cause(mock, monkeypatch):
    for url in ("localhost:8080", "http://[", "http://localhost:port"):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        with pytest.raises(ConfigurationError, match="OPENAI_BASE_URL"):
            await OpenAIChat("x").prepare()
    assert "character" in (await failure(mock.model(api_key="“key”"))).detail
    with pytest.raises(ConfigurationError, match="options"):
        OpenAIChat("x", options={"seed": object()})
    with pytest.raises(ConfigurationError, match="header 'X-Team'"):
        OpenAIChat("x", headers={"X-Team": "a\nb"})


async def test_a_key_from_the_environment_goes_only_to_its_own_address(mock, format, monkeypatch):
    for name, value in mock.env.items():
        monkeypatch.setenv(name, f"{value}\n")
    for name in ("OPENAI_ORG_ID", "OPENAI_ADMIN_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, KEY)
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, f"X-Gateway: {KEY}")
    monkeypatch.setenv("GROQ_BASE_URL", f"{mock.url}/v1")

    await ask(mock.model(format, base_url=None, api_key=None))
    await ask(mock.model(format, api_key=None))
    await ask(OpenAIChat("x", vendor="groq"))
    own, *others = (request.headers for request in mock.requests)
    assert (own["authorization"], own["x-gateway"]) == (f"Bearer {KEY}", KEY)
    assert all(KEY not in str(headers) and "authorization" not in headers for headers in others)


async def test_calls_share_a_connection_and_many_may_be_open_at_once(mock):
    model, threads = mock.model(), set()
    mock.default = lambda _: threads.add(threading.current_thread()) or "Hi"  # the mock has a thread a connection
    for _ in range(3):
        await ask(model)
    assert len(threads) == 1

    everyone = threading.Barrier(120, timeout=60)
    mock.default = lambda _: str(everyone.wait())
    replies = await asyncio.gather(*(ask(model) for _ in range(120)))
    assert len({reply.text for reply in replies}) == 120


def test_one_model_serves_several_loops_in_turn_and_at_once(mock):
    model = mock.model()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: asyncio.run(ask(model)).text, range(12))) == {mock.default}


def test_a_key_needs_no_sdk_and_nothing_is_left_open(mock, pytestconfig):
    program = """
import asyncio, gc, sys
from tests.providers.talk import ask
from treadle.providers import OpenAIChat, resolve_model
model, _ = resolve_model("openai:mock"), resolve_model("anthropic:mock")
assert not {"openai", "anthropic", "aiohttp", "xllamacpp"} & set(sys.modules)
async def use_and_drop():
    await ask(OpenAIChat("mock"))
    gc.collect()
asyncio.run(ask(model)), asyncio.run(use_and_drop())
asyncio.run(ask(resolve_model("anthropic:mock")))
assert not {"openai", "anthropic", "genai_prices", "botocore"} & set(sys.modules)
"""
    command = [sys.executable, "-W", "error::ResourceWarning", "-c", program]
    environment = os.environ | mock.env | {"PYTHONPATH": str(pytestconfig.rootpath)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr, len(mock.requests)) == (0, "", 3)


async def test_a_base_url_may_hold_a_login_and_a_query(mock):
    mock.script(Fail(400, "Neither pass/word-1 nor query-secret."))
    url = mock.url.replace("//", "//ada:pass%2Fword-1@") + "/v1/?key=query-secret"
    assert (await failure(mock.model(base_url=url))).detail.endswith("Neither [hidden] nor [hidden].")
    assert mock.requests[0].headers["authorization"] == "Basic YWRhOnBhc3Mvd29yZC0x"
    assert mock.requests[0].path == "/v1/chat/completions?key=query-secret"


async def test_a_kept_connection_that_the_server_drops_costs_no_attempt(mock):
    def drop(_):
        raise ConnectionResetError

    mock.script("First.", drop, "Second.")
    model = mock.model()
    assert [(await ask(model)).text for _ in range(2)] == ["First.", "Second."]


@pytest.mark.parametrize(("sdk", "models"), [("openai", "ChatModel"), ("anthropic", "Model")])
def test_a_default_model_is_one_that_its_sdk_lists(monkeypatch, sdk, models):
    monkeypatch.setenv(f"{sdk.upper()}_API_KEY", "key")
    assert repr(default_model_name().removeprefix(f"{sdk}:")) in str(getattr(import_module(f"{sdk}.types"), models))
