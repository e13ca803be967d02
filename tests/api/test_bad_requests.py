"""A refusal names its cause and stores nothing."""

import re
from urllib.parse import quote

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
        ({"mesage": "Hi"}, 422, "mesage: There is no such field"),
        ({"message": {"attachments": ["file_1"]}}, 422, "An attachment is an object"),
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


@pytest.mark.parametrize("content_type", ["application/x-www-form-urlencoded", "text/plain", "multipart/form-data", ""])
def test_a_body_of_another_type_is_told_how_to_be_sent(api, content_type):
    headers = {"Content-Type": content_type}
    assert "--json" in refused(api.post("/threads/t/runs", content=b'{"message": "Hi"}', headers=headers), 415)
    refused(api.post("/threads/t/fork", headers=headers), 404, "thread_not_found")  # no body, so no type to get wrong


def test_an_upload_is_told_how_to_be_sent(api):
    assert "-F file=@" in refused(api.post("/attachments", json={}), 415)
    assert "-F file=@" in refused(api.post("/attachments", files={"file": (None, "a.txt")}), 422)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_reads_as_windows_saves_it(api, encoding):
    headers = {"Content-Type": "Application/JSON; charset=utf-8"}
    response = api.post("/threads/t/runs", content='{"é": 1}'.encode(encoding), headers=headers)
    assert refused(response, 422).startswith("é: ")


def test_an_unknown_query_parameter_is_named_beside_the_known_ones(api):
    detail = refused(api.get("/threads?limt=5"), 422, "unknown_parameter")
    assert "'limt'" in detail and "limit, cursor" in detail
    ok(api.get("/threads?limit=5&metadata.team=a"))


@pytest.mark.parametrize("thread_id", ["...", "a\n", "a" * 256])
def test_a_thread_id_has_one_rule_in_a_body_and_in_a_path(api, thread_id):
    refused(api.post("/threads", json={"id": thread_id}), 422)
    refused(api.post_run("Hi", quote(thread_id)), 422)


def test_the_reference_needs_no_other_site(api):
    page = api.get("/docs").text
    assert "//" not in page
    for address in re.findall(r'(?:src|href)="(.*?)"', page):
        assert api.get(address).status_code == 200
