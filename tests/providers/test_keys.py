"""Keys from functions and from the environment, and a model for each tenant."""

import asyncio
import threading
from importlib import import_module
from itertools import count

import pytest

from tests.providers.talk import ask, failure
from tests.support.mock_provider import Fail
from treadle.core.errors import ConfigurationError
from treadle.providers import default_model_name, resolve_model


async def test_a_function_gives_the_key_of_each_request(mock, format):
    numbers, threads = count(), set()

    def blocking():
        threads.add(threading.current_thread())
        return f"key-{next(numbers)}\n"

    async def waiting():
        return f"key-{next(numbers)}"

    for function in (blocking, waiting, lambda: waiting()):
        model = mock.model(format, api_key=function)
        await model.prepare()
        await ask(model), await ask(model)
    assert [request.headers["authorization"] for request in mock.requests] == [f"Bearer key-{n}" for n in range(6)]
    assert threading.current_thread() not in threads


async def test_a_functions_key_that_is_refused_is_asked_for_once_more(mock):
    keys = (f"secret-key-{n}" for n in count())
    model = mock.model(api_key=lambda: next(keys))
    mock.script(Fail(401), "Renewed.", Fail(401), Fail(401, "secret-key-3 has expired"))
    assert (await ask(model)).text == "Renewed."
    error = await failure(model)
    assert error.code == "provider_auth" and error.detail.endswith("[hidden] has expired")


@pytest.mark.parametrize(
    ("result", "code"),
    [
        (None, "provider_auth"),
        ("a\nb", "provider_auth"),
        (KeyError("hush"), "provider_auth"),
        (ConnectionError("hush"), "provider_unavailable"),
    ],
)
async def test_a_function_that_gives_no_key_sends_nothing(mock, result, code):
    def key():
        if isinstance(result, Exception):
            raise result
        return result

    error = await failure(mock.model(api_key=key))
    assert (error.code, mock.requests) == (code, []) and "hush" not in error.detail
    with pytest.raises(ConfigurationError, match="api_key"):
        mock.model(api_key=b"bytes")


async def test_tenants_share_connections_and_never_a_key(mock, format):
    threads = set()  # the mock has a thread a connection
    mock.default = lambda request: threads.add(threading.current_thread()) or request.headers["authorization"]
    for wave in range(10):
        keys = [f"tenant-{wave}-{n}" for n in range(5)]
        replies = await asyncio.gather(*(ask(mock.model(format, api_key=key)) for key in keys))
        assert [reply.text for reply in replies] == [f"Bearer {key}" for key in keys]
    assert len(threads) <= 10


def test_models_share_an_endpoint_where_they_share_a_rate_limit(mock):
    endpoint = mock.model(api_key="one-key").endpoint
    others = [mock.model(api_key="other"), mock.model(name="other", api_key="one-key"), mock.model(api_key=lambda: "x")]
    assert endpoint == mock.model(api_key="one-key", options={"seed": 1}).endpoint
    assert len({endpoint, *(model.endpoint for model in others)}) == 4 and "one-key" not in repr(endpoint)


@pytest.mark.parametrize(
    ("sdk", "client", "variables"),
    [
        ("openai", "OpenAI", ["OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"]),
        ("anthropic", "Anthropic", ["ANTHROPIC_AUTH_TOKEN"]),
        ("anthropic", "Anthropic", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"]),
    ],
)
async def test_the_environment_gives_the_headers_that_the_vendors_sdk_would_send(
    mock, monkeypatch, sdk, client, variables
):
    for name, value in {name: name.lower() for name in variables}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv(url := f"{sdk.upper()}_BASE_URL", mock.env[url])
    monkeypatch.setenv(f"{sdk.upper()}_CUSTOM_HEADERS", "X-One: a:b\nX-Two: c")
    assert default_model_name().startswith(f"{sdk}:")

    await ask(resolve_model(f"{sdk}:mock"))
    with getattr(import_module(sdk), client)() as api:
        turns = [{"role": "user", "content": "Hi"}]
        if sdk == "openai":
            api.responses.create(model="mock", input=turns, stream=True).close()
        else:
            api.messages.create(model="mock", messages=turns, max_tokens=9, stream=True).close()
    about_the_client = ("x-stainless", "user-agent", "accept", "connection", "content-length")
    ours, theirs = (
        {name: value for name, value in request.headers.items() if not name.startswith(about_the_client)}
        for request in mock.requests
    )
    assert ours == theirs


async def test_a_workspace_goes_only_with_the_key_that_is_set_beside_it(mock, monkeypatch):
    for name, value in {**mock.env, "ANTHROPIC_WORKSPACE_ID": "wrkspc_1"}.items():
        monkeypatch.setenv(name, value)
    await ask(resolve_model("anthropic:mock"))
    await ask(mock.model("anthropic", base_url=None, api_key="a tenant's"))
    assert [request.headers.get("anthropic-workspace-id") for request in mock.requests] == ["wrkspc_1", None]
