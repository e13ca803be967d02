"""The `authenticate` hook, and pages on other origins."""

import pytest
from fastapi import HTTPException

from tests.security.people import KEY, bearer, desk, token
from tests.support.service import ok, refused
from treadle.core.errors import ConfigurationError

APP, OTHER = "https://app.example", "https://other.example"
SIGNED_IN = {"Cookie": "user=ann"}


def by_cookie(request):
    match user := request.cookies.get("user"):
        case "banned":
            raise HTTPException(400, "You are banned.", {"X-Why": "spam"})
        case "crash":
            raise RuntimeError("a password")
    return user


async def by_header(request):
    return request.headers.get("authorization", "").removeprefix("Bearer ") or None


def test_a_hook_names_the_user_or_refuses_in_its_own_words(serve):
    api = serve(desk(), authenticate=by_cookie, api_keys=KEY)
    assert ok(api.post("/threads", headers=SIGNED_IN), 201)["user_id"] == "ann"
    ok(api.get("/threads", headers=bearer(KEY)))
    for headers in ({}, {"Cookie": "user="}, bearer(token())):
        refused(api.get("/threads", headers=headers), 401)
    banned = api.get("/threads", headers={"Cookie": "user=banned"})
    assert (refused(banned, 400), banned.headers["x-why"]) == ("You are banned.", "spam")


def test_without_authentication_users_are_refused_and_not_merged(serve):
    api = serve(desk())
    assert "TREADLE_API_KEYS" in refused(api.post("/threads", headers={"X-User-Id": "ann"}), 403, "local_only")
    assert "TREADLE_JWT_SECRET" in refused(api.post("/threads", headers=bearer(token())), 403, "local_only")
    assert ok(api.get("/threads", headers=bearer("a-placeholder")))["data"] == []


def test_another_sites_page_cannot_write_with_a_users_cookie(serve):
    api = serve(desk(), authenticate=by_cookie, cors_origins=APP)
    for page in ({"Origin": OTHER}, {"Origin": "null"}, {"Origin": api.url, "Sec-Fetch-Site": "cross-site"}):
        refused(api.post("/threads", headers=SIGNED_IN | page), 403, "origin_not_allowed")
        refused(api.post("/attachments", headers=SIGNED_IN | page, files={"file": b"x"}), 403)
    read = api.get("/threads", headers=SIGNED_IN | {"Origin": OTHER})
    assert ok(read)["data"] == []
    assert "access-control-allow-origin" not in read.headers
    behind_a_proxy = {"Origin": "https://public.example", "Sec-Fetch-Site": "same-origin"}
    for page in ({"Origin": APP}, {"Origin": api.url}, behind_a_proxy):
        ok(api.post("/threads", headers=SIGNED_IN | page), 201)


def test_any_origin_means_tokens_but_never_cookies(serve):
    api = serve(desk(), authenticate=lambda request: by_cookie(request) or by_header(request), cors_origins="*")
    refused(api.post("/threads", headers=SIGNED_IN | {"Origin": OTHER}), 403)
    ok(response := api.post("/threads", headers=bearer("ann") | {"Origin": OTHER}), 201)
    assert "access-control-allow-credentials" not in response.headers
    with pytest.raises(ConfigurationError, match="every website"):
        serve(desk(), cors_origins="*")


def test_an_allowed_page_can_read_every_answer(serve, caplog):
    api = serve(desk(), authenticate=by_cookie, cors_origins="App.Example/", max_body_bytes=100)
    asks = {"Access-Control-Request-Method": "PATCH", "Access-Control-Request-Headers": "idempotency-key"}
    refused(api.options("/threads/t", headers=asks | {"Origin": OTHER}), 403, "origin_not_allowed")
    assert f"A page at {OTHER!r} was refused" in caplog.text
    api.headers["Origin"] = APP
    answers = [
        api.options("/threads/t", headers=asks),
        api.post_run("Hi", headers=SIGNED_IN, stream=True),
        api.get("/threads"),
        api.get("/nothing"),
        api.post("/threads", json={"title": "x" * 100}),
        api.get("/threads", headers={"Cookie": "user=crash"}),
    ]
    assert [answer.status_code for answer in answers] == [200, 200, 401, 404, 413, 500]
    for answer in answers:
        assert answer.headers["access-control-allow-origin"] == APP
        assert answer.headers["access-control-allow-credentials"] == "true"
    assert answers[0].headers["access-control-allow-headers"] == "idempotency-key"
    assert "X-Run-Id" in answers[1].headers["access-control-expose-headers"]
    assert "password" not in answers[-1].text
