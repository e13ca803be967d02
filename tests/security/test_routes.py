"""Every route in the app's table, for every caller who is not the owner. A new route fails until it is listed."""

import json
import re
from uuid import uuid4

import pytest
from fastapi.routing import iter_route_contexts
from starlette.routing import WebSocketRoute

from tests.security.people import KEY, acting_as, bearer, desk, token, upload_picture
from tests.support.servers import wait_until
from tests.support.service import Client, ok, refused
from treadle import Settings, create_app

TABLE = {
    f"{method} {route.path}": route
    for route in iter_route_contexts(create_app([desk()], settings=Settings(_env_file=None)).routes)
    for method in (route.methods or {"ANY"}) - {"HEAD"}
    if not isinstance(route.original_route, WebSocketRoute)  # its messages pass through the routes below
}
ROUTES = sorted(TABLE)
# A route that takes an `Operator` needs no listing.
FOR_OPERATORS = {name for name, route in TABLE.items() if getattr(route.original_route, "is_for_operators", False)}

PUBLIC = {
    "GET /.well-known/oauth-protected-resource",
    "GET /.well-known/oauth-protected-resource/mcp",
    "GET /",
    "GET /client.js",
    "GET /console/{path:path}",
    "GET /docs",
    "GET /docs/{name}",
    "GET /health",
    "GET /openapi.json",
    "GET /ready",
}
FOR_SERVICE_KEYS = {"GET /metrics": 200, "POST /runs/{run_id}/signals/{name:path}": 404}  # and what a stranger's gets


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


# Routes with none of an owner's ids in their path, and a body for each. `<kind>` stands for the id of Ann's object.
UNADDRESSED = {
    "GET /agents": None,
    "GET /agents/{agent}": None,
    "GET /search": None,
    "GET /knowledge": None,
    "GET /knowledge/{name}/search": None,
    "GET /knowledge/{name}/documents": None,
    "POST /knowledge/{name}/documents": {"id": "<document>", "title": "Mine", "text": "Mine"},
    "PUT /knowledge/{name}/documents/{document_id:path}": {"title": "Mine", "text": "Mine"},
    "GET /memories": None,
    "POST /memories": {"text": "Mine"},
    "GET /approvals": None,
    "GET /threads": None,
    "GET /schedules": None,
    "POST /schedules": {"message": "Hi", "cron": "0 0 29 2 *"},
    "GET /usage": None,
    "POST /threads": {"id": "<thread>"},
    "POST /attachments": None,
    "GET /console/me": None,
    "POST /console/markdown": {"texts": ["Hi"]},
    "GET /.well-known/agent-card.json": None,
    "GET /agents/{agent}/a2a/.well-known/agent-card.json": None,
    "POST /agents/{agent}/a2a": rpc("GetTask", id="<run>"),
    "POST /agents/{agent}/a2a/": rpc("ListTasks", historyLength=9),
    "POST /mcp": rpc("tools/call", name="desk", arguments={"run_id": "<run>"}),
    "GET /v1/models": None,
    "GET /v1/models/{model}": None,
    "POST /v1/chat/completions": {"model": "desk", "messages": [{"role": "user", "content": "Hi"}]},
    "POST /v1/responses": {"model": "desk", "input": "Hi"},
    "POST /v1/responses/compact": {"model": "desk", "input": "Hi"},
    "POST /agents/{agent}/ag-ui": {
        "threadId": "<thread>",
        "runId": "<run>",
        "messages": [{"id": "<message>", "role": "user", "content": "Hi"}],
    },
    "POST /agents/{agent}/ai-sdk": {
        "id": "<thread>",
        "messages": [{"id": "<message>", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}],
    },
}
# Valid bodies for the routes that have such an id, so that only ownership can be the reason for a refusal.
BODIES = {
    "PATCH /threads/{thread_id}": {"title": "Taken"},
    "PATCH /memories/{memory_id}": {"text": "Taken"},
    "PATCH /schedules/{schedule_id}": {"paused": True},
    "POST /admin/threads/{thread_id}/messages": {"content": "Hi"},
    "POST /threads/{thread_id}/fork": {},
    "POST /threads/{thread_id}/messages": {"content": "Hi"},
    "PUT /threads/{thread_id}/messages/{message_id}/feedback": {"rating": -1},
    "POST /threads/{thread_id}/runs": {"message": "Hi", "on_conflict": "interrupt"},
    "POST /runs/{run_id}/continue": {"decisions": [{"tool_call_id": "<call>", "action": "deny"}]},
}
OWNED_ID = re.compile(r"\{(thread|run|response|schedule|attachment|memory|document)_id(?::path)?\}")
HER_DOCUMENT = {"title": "confidential", "text": "refund"}
WITH_HERS = {"content": "Hi", "attachments": [{"id": "<attachment>"}]}
AI_SDK_WITH_HERS = {"id": "1", "role": "user", "parts": [{"type": "file", "url": "<attachment>"}]}
AG_UI_WITH_HERS = {
    "id": "1",
    "role": "user",
    "content": [{"type": "image", "source": {"type": "url", "value": "<attachment>"}}],
}


class Ann:
    """A user with one of everything."""

    def __init__(self, client):
        self.client, file = client, upload_picture(client)
        message = {"content": "refund", "attachments": [{"id": file["id"]}], "metadata": {"note": "confidential"}}
        ok(client.post("/threads", json={"id": "hers", "title": "confidential"}), 201)
        run = client.run(message, "hers", headers={"Idempotency-Key": "1"})["run"]
        client.run("confidential\npay", "asks")
        wait_until(lambda: self.task()["status"] not in ("queued", "running"), "the call to wait for a manager")
        self.ids = {
            "thread": "hers",
            "run": run["id"],
            "response": ok(client.post("/v1/responses", json={"model": "desk", "input": "confidential"}))["id"],
            "schedule": client.post("/schedules", json={"message": "confidential", "at": "2099-01-01"}).json()["id"],
            "attachment": file["id"],
            "memory": client.post("/memories", json={"text": "confidential"}).json()["id"],
            "document": client.post("/knowledge/desk/documents", json=HER_DOCUMENT).json()["id"],
            "message": client.messages("hers")[0]["id"],
            "call": run["pause"]["pending"][0]["tool_call_id"],
        }

    def task(self):
        return ok(self.client.get("/threads/asks/tasks"))["data"][0]

    def fill(self, text):
        return re.sub(r"<(\w+)>", lambda match: self.ids[match[1]], text)

    def request(self, client, route, body=None):
        """Send a route with Ann's ids in it."""
        named = OWNED_ID.sub(r"<\1>", route).replace("{user_id:path}", "Ann").replace("{tenant:path}", "acme")
        method, path = self.fill(re.sub(r"\{\w+\}", "desk", named)).split()
        if route == "POST /attachments":
            return client.post(path, files={"file": b"text"})
        path += f"?document_id={self.ids['document']}" if route == "GET /knowledge/{name}/text" else ""
        path += "?q=refund" if path.endswith("/search") else ""
        return client.request(
            method, path, json=json.loads(self.fill(json.dumps(body))), headers={"A2A-Version": "1.0"}
        )

    def belongings(self):
        paths = ["/threads", "/threads/hers/messages", "/threads/hers/runs", "/usage", "/attachments/<attachment>"]
        paths += ["/threads/asks/tasks", "/schedules", "/memories", "/knowledge/desk/search?q=refund"]
        return [re.sub(r"sig=[^\"]*", "", json.dumps(ok(self.client.get(self.fill(path))))) for path in paths]


@pytest.fixture(scope="module")
def ann(api):
    with acting_as(api, "Ann", "acme") as client:
        yield Ann(client)


# Each is given a new name for every test. The headers beside a token are not theirs to send.
CLAIMED = {"X-User-Id": "Ann", "X-Tenant-Id": "acme", "X-Roles": "treadle:admin"}
STRANGERS = {
    "her namesake in another tenant": lambda name: bearer(token(sub="Ann", tenant=name, roles=["manager"])) | CLAIMED,
    "an approver in her tenant": lambda name: bearer(token(sub=name, tenant="acme", roles=["manager"])) | CLAIMED,
    "a service key for her namesake": lambda name: (
        bearer(KEY) | {"X-User-Id": "Ann", "X-Tenant-Id": name, "X-Roles": "manager"}
    ),
}
OTHER_OPERATORS = {
    "a role": lambda name: bearer(token(sub="Ann", tenant=name, roles=["treadle:admin"])),
    "a service key": lambda name: bearer(KEY) | {"X-Tenant-Id": name},
}


@pytest.fixture(params=STRANGERS)
def stranger(api, ann, request):
    """Whatever this user does, Ann's things stay as they are."""
    before = ann.belongings()
    with Client(api.url, headers=(STRANGERS | OTHER_OPERATORS)[request.param](uuid4().hex)) as client:
        yield client
    assert ann.belongings() == before


def test_the_lists_name_only_real_routes():
    assert PUBLIC | UNADDRESSED.keys() | BODIES.keys() <= set(ROUTES)


@pytest.mark.parametrize("route", [route for route in ROUTES if route not in PUBLIC])
def test_without_credentials(api, ann, route):
    refused(ann.request(api, route, BODIES.get(route) or UNADDRESSED.get(route)), 401)


@pytest.mark.parametrize("route", [route for route in ROUTES if route not in PUBLIC])
def test_as_another_owner(stranger, ann, route):
    if route in FOR_OPERATORS:
        refused(ann.request(stranger, route), 403, "operator_required")
    elif route in FOR_SERVICE_KEYS:
        has_key = KEY in stranger.headers["authorization"]
        assert ann.request(stranger, route).status_code == (FOR_SERVICE_KEYS[route] if has_key else 403)
    elif route == "GET /agents/{agent}/ai-sdk/{thread_id}/stream":  # which answers so for any chat that is new
        ok(ann.request(stranger, route), 204)
    elif route == "GET /knowledge/{name}/text":
        refused(ann.request(stranger, route), 404, "document_not_found")
    elif route == "GET /mcp":
        resumed = json.dumps([1, "desk", ann.ids["run"]]).encode().hex()
        assert "run_not_found" in stranger.get("/mcp", headers={"Last-Event-ID": resumed}).text
    elif route == "POST /approvals/{tool_call_id}":
        refused(stranger.post(f"/approvals/{ann.ids['call']}", json={"action": "approve"}), 404)
    elif OWNED_ID.search(route) and route not in UNADDRESSED:
        response = ann.request(stranger, route, BODIES.get(route))
        refused(response, 404, f"{OWNED_ID.search(route)[1]}_not_found")
    else:
        assert route in UNADDRESSED, "List this route: as public, or with a body that names another's objects."
        response = ann.request(stranger, route, UNADDRESSED[route])
        assert response.is_success, response.text
        assert not any(hers in response.text for hers in ("confidential", ann.ids["attachment"], ann.ids["call"]))
        assert route not in ("GET /search", "GET /threads", "GET /usage") or response.json()["data"] == []


def test_only_an_approver_in_her_tenant_sees_her_call_and_nobody_its_task(stranger, ann, request):
    call_id, task = ann.client.messages("asks")[1]["tool_calls"][0]["id"], ann.task()["id"]
    is_approver = "approver" in request.node.callspec.id
    assert [each["tool_call_id"] for each in ok(stranger.get("/approvals"))["data"]] == [call_id] * is_approver
    if not is_approver:
        refused(stranger.post(f"/approvals/{call_id}", json={"action": "approve"}), 404)
    for route in set(ROUTES) - FOR_OPERATORS - FOR_SERVICE_KEYS.keys():
        if "{run_id}" in route:
            refused(ann.request(stranger, route.replace("{run_id}", task), BODIES.get(route)), 404, "run_not_found")


@pytest.mark.parametrize("stranger", OTHER_OPERATORS, indirect=True)
@pytest.mark.parametrize("route", sorted(FOR_OPERATORS))
def test_as_an_operator_of_another_tenant(stranger, ann, route):
    for query in "", "?user_id=Ann", "?tenant=acme", "?tenant=acme&user_id=Ann":
        response = ann.request(stranger, route + query, BODIES.get(route))
        assert response.status_code < 500 and not (response.is_success and OWNED_ID.search(route)), response.text
        assert not response.is_success or not any(
            hers in response.text for hers in ("confidential", "acme", ann.ids["run"])
        )


@pytest.mark.parametrize("stranger", ["an approver in her tenant"], indirect=True)
@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("POST /threads", {"messages": [WITH_HERS]}, 404),
        ("POST /threads/idle/messages", WITH_HERS, 404),
        ("POST /threads/idle/runs", {"message": WITH_HERS}, 404),
        ("POST /agents/desk/ai-sdk", {"id": "idle", "messages": [AI_SDK_WITH_HERS]}, 404),
        ("POST /agents/desk/ag-ui", {"threadId": "idle", "runId": "1", "messages": [AG_UI_WITH_HERS]}, 404),
        ("POST /schedules", UNADDRESSED["POST /schedules"] | {"thread_id": "<thread>"}, 404),
        ("POST /threads/idle/fork", {"before_message_id": "<message>"}, 404),
        ("POST /threads/paused/runs", {"message": WITH_HERS, "on_conflict": "steer"}, 404),
        ("POST /threads/paused/runs", {"message": WITH_HERS, "on_conflict": "enqueue"}, 404),
        ("POST /runs/OWN/continue", {"message": WITH_HERS}, 404),
        ("POST /runs/OWN/continue", BODIES["POST /runs/{run_id}/continue"], 422),
    ],
)
def test_anothers_ids_in_a_body(stranger, ann, route, body, status):
    ok(stranger.post("/threads", json={"id": "idle"}), 201)
    own = stranger.run("refund", "paused")["run"]["id"]
    refused(ann.request(stranger, route.replace("OWN", own), body), status)


@pytest.mark.parametrize(
    "user", [None, ("ann", "acme"), ("Ann ", "acme"), ("Ann", "ACME"), ("Ann", None), ("acme", None)], ids=str
)
def test_thread_ids_and_idempotency_keys_are_each_owners_own(api, ann, user):
    with Client(api.url, headers=bearer(token(sub=user[0], tenant=user[1]) if user else KEY)) as other:
        refused(other.get("/threads/hers"), 404)
        result = other.run("Hi", "hers", headers={"Idempotency-Key": "1"})
    assert result["run"]["id"] != ann.ids["run"]
    assert result["thread"]["message_count"] == 2
