"""A refusal names its cause and stores nothing."""

import pytest

from tests.support.service import ok, refused, serving
from treadle import Agent, Settings, create_app
from treadle.testing import ScriptedModel


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    settings = Settings(data_dir=tmp_path_factory.mktemp("data"), cors_origins=["https://app.example"])
    with serving(create_app([Agent(model=ScriptedModel(), max_iterations=3)], settings=settings)) as client:
        yield client


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"mesage": "Hi"}, 422, "mesage"),
        ({"message": " "}, 422, "text or an attachment"),
        ({"message": {"contnt": "Hi"}}, 422, "contnt"),
        ({}, 422, "nothing to answer"),
        ({"message": "Hi", "input": {}}, 422, "not both"),
        ({"message": "Hi", "agent": "nobody"}, 404, "assistant"),
        ({"message": "Hi", "create_thread": False}, 404, "no thread"),
        ({"message": "Hi", "max_iterations": 4}, 422, "only lower"),
        ({"message": "Hi", "tools": ["nope"]}, 422, "nope"),
        ({"message": "Hi", "model": "openai:dear"}, 422, "allowed_models"),
        ({"message": "Hi", "output_schema": {"type": "nope"}}, 422, "output_schema"),
        ({"message": {"attachments": [{"id": "nope"}]}}, 404, "no attachment"),
        ({"message": {"attachments": [{"filename": "a", "data": "%%"}]}}, 422, "base64"),
        ({"message": "x" * (2**21 + 1)}, 413, "TREADLE_MAX_MESSAGE_BYTES"),
        ({"message": "Hi", "metadata": {"a": "x" * 2**16}}, 413, "TREADLE_MAX_METADATA_BYTES"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_run_stores_nothing(api, body, status, cause):
    assert cause in refused(api.post("/threads/t/runs", json={"create_thread": True, **body}), status)
    assert ok(api.get("/threads"))["data"] == []


@pytest.mark.parametrize(
    ("content", "code"),
    [(b"{", "invalid_json"), (b"[" * 65 + b"]" * 65, "json_too_deep"), (b"[" * 100_000, "json_too_deep")],
    ids=["cut", "deep", "very deep"],
)
def test_malformed_json_is_named(api, content, code):
    refused(api.post("/threads", content=content, headers={"content-type": "application/json"}), 422, code)


@pytest.mark.parametrize(
    "headers", [{"Host": "rebound.example"}, {"X-Forwarded-For": "127.0.0.1"}, {"Origin": "https://other.example"}]
)
def test_without_authentication_only_local_requests_are_served(api, headers):
    refused(api.get("/threads", headers=headers), 403, "local_only")
    ok(api.get("/threads", headers={"Origin": api.url}))
    ok(api.get("/threads", headers={"Origin": "https://app.example"}))


def test_probes_and_unknown_routes(api):
    assert ok(api.get("/health")) == ok(api.get("/ready")) == {"status": "ok"}
    assert "ExecutionEvent" in ok(api.get("/openapi.json"))["components"]["schemas"]
    refused(api.get("/nothing"), 404)
    refused(api.put("/threads"), 405)
