"""Who a run is for."""

import json
from contextlib import suppress
from dataclasses import asdict
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.organisations.people import be, headers
from tests.security.people import KEY, SECRET, bearer, token
from tests.support.servers import wait_until
from tests.support.service import Client, ok, refused, serving
from treadle import (
    Agent,
    Approval,
    InvalidRequest,
    Message,
    Principal,
    Settings,
    Thread,
    ThreadStore,
    ToolContext,
    create_app,
    tool,
)
from treadle.core.clock import clock
from treadle.testing import ScriptedModel, call

ROLES = "https://example.com/claims.roles"
SESSION = "a-session-token-of-some-length"


def _says_who(ctx):
    return json.dumps(asdict(ctx.principal))


def echo():
    return Agent(name="echo", instructions=_says_who, model=ScriptedModel.answering(lambda request: request.system))


def authenticate(request):
    return {
        "whole": lambda: Principal("ann", "acme", ["manager"], {"since": date(2020, 1, 2)}),
        "id": lambda: "ann",
        "operator": lambda: Principal(None),
        "number": lambda: Principal("ann", tenant=7),
        "large": lambda: Principal("ann", claims={"text": "x" * 20_000}),
        "no json": lambda: Principal("ann", claims={"user": object()}),
        "leaky": lambda: Principal("ann", claims={"header": request.headers["authorization"]}),
    }.get(request.headers.get("x-session"), lambda: None)()


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    access = {"api_keys": KEY, "jwt_secret": SECRET, "jwt_tenant_claim": "org.id", "jwt_roles_claim": ROLES}
    settings = Settings(data_dir=tmp_path_factory.mktemp("data"), cors_origins="app.test", _env_file=None, **access)
    with serving(create_app([echo()], settings=settings, authenticate=authenticate)) as client:
        yield client


def seen(api, headers):
    return json.loads(api.run("Who am I?", headers=headers)["content"])


def who(api, headers):
    return tuple(seen(api, headers).values())[:3]


def with_roles(roles):
    return {"https://example.com/claims": {"roles": roles}}


def test_a_token_names_its_tenant_and_roles(api):
    credentials = bearer(token(org={"id": "acme"}, plan="gold", **with_roles(["a", "b"])))
    assert who(api, credentials) == ("ann", "acme", ["a", "b"])
    assert seen(api, credentials)["claims"]["plan"] == "gold"
    assert who(api, bearer(token(**with_roles("alone")))) == ("ann", None, ["alone"])
    assert who(api, bearer(token(**{"org.id": "flat"}))) == ("ann", "flat", [])


def test_unless_the_claims_are_named_a_token_has_neither(serve):
    credentials = bearer(token(tenant="acme", tenant_id="acme", roles=["treadle:admin"]))
    assert who(serve(echo(), jwt_secret=SECRET), credentials) == ("ann", None, [])


@pytest.mark.parametrize(
    ("claims", "named"),
    [
        *(({"org": {"id": value}}, "org.id") for value in (7, True, "", ["acme"], {}, "a\x1fb", "x" * 256)),
        ({"org": "acme"}, "org.id"),
        *((with_roles(value), ROLES) for value in (7, [7], [None], {"a": 1}, [["a"]])),
        ({"padding": "x" * 17_000}, "claims"),
    ],
)
def test_a_wrong_claim_is_named(api, claims, named):
    assert named in refused(api.get("/threads", headers=bearer(token(**claims))), 401)


def test_only_a_service_key_names_a_tenant_and_roles(api, serve):
    assert who(api, headers("åsa", "münchen", "a , b,")) == ("åsa", "münchen", ["a", "b"])
    claimed = headers("bob", "globex", "treadle:admin")
    assert who(api, claimed | bearer(token())) == ("ann", None, [])
    assert who(api, claimed | bearer("other") | {"X-Session": "id"}) == ("ann", None, [])
    assert "X-Tenant-Id" in refused(api.get("/threads", headers=headers("ann", "")), 422)
    assert "once" in refused(api.get("/threads", headers=[*headers("ann", "a").items(), ("X-Tenant-Id", "b")]), 422)
    local = serve(echo())
    for name in "X-Tenant-Id", "X-Roles":
        assert name in refused(local.get("/threads", headers={name: "a"}), 403, "local_only")


def test_a_page_may_send_the_headers(api):
    asked = {"Origin": "https://app.test", "Access-Control-Request-Method": "GET"}
    answer = api.options("/threads", headers=asked | {"Access-Control-Request-Headers": "x-tenant-id,x-roles"})
    assert answer.headers["access-control-allow-headers"] == "x-tenant-id,x-roles"


def test_a_hook_returns_a_principal(api):
    whole = {"id": "ann", "tenant": "acme", "roles": ["manager"], "claims": {"since": "2020-01-02"}}
    assert seen(api, {"X-Session": "whole"}) == whole
    for session, named in {"operator": "id", "number": "tenant", "large": "claims", "no json": "claims"}.items():
        assert named in refused(api.get("/threads", headers={"X-Session": session}), 401)
    assert "bearer token" in refused(api.get("/threads", headers={"X-Session": "leaky"} | bearer(SESSION)), 500)


def test_it_is_the_same_after_a_queue_a_pause_and_a_restart_and_in_a_member(storage, tmp_path):
    principals = []

    @tool(risk="destructive")
    def refund(ctx: ToolContext) -> str:
        """Needs approval."""
        principals.append(ctx.principal)
        return "Done."

    def step(name, **arguments):
        def answer(request):
            return "Done." if request.messages[-1].role == "tool" else call(name, **arguments)

        return ScriptedModel.answering(answer)

    billing = Agent(name="billing", mode="member", model=step("refund"), tools=[refund])
    lead = Agent(mode="delegator", model=step("agent.member.billing", task="Refund."), members={"billing": billing})
    access = {"jwt_secret": SECRET, "jwt_tenant_claim": "org", "jwt_roles_claim": "roles"}
    settings = Settings(database_url=storage.url, data_dir=tmp_path / "data", _env_file=None, **access)
    first = token(org="acme", roles=["clerk"], plan="gold", exp=2**32)
    with serving(create_app([lead], settings=settings)) as api:
        api.headers = bearer(first)
        runs = [api.run("Go.", "t")["run"], api.start("Again.", "t", on_conflict="enqueue")]
    with serving(create_app([lead], settings=settings)) as api:
        api.headers = bearer(token(org="acme", roles=["promoted"]))
        for run in runs:
            (pending,) = api.result(run["id"])["run"]["pause"]["pending"]
            ok(api.decide(run["id"], {"tool_call_id": pending["tool_call_id"], "action": "approve"}))
    claims = {"sub": "ann", "exp": 2**32, "org": "acme", "roles": ["clerk"], "plan": "gold"}
    assert principals == [Principal("ann", "acme", ["clerk"], claims)] * 2
    assert storage.found("gold", *first.split(".")[1:]) == ["gold"]


def test_it_is_the_same_in_a_task_that_another_has_approved(serve):
    principals = []

    @tool(approval=Approval(by="manager"))
    def pay(ctx: ToolContext) -> str:
        """Waits for a manager."""
        principals.append(ctx.principal)
        return "Paid."

    api = serve(Agent(model=ScriptedModel(call("pay"), "Asked.", "Paid."), tools=[pay]), api_keys=KEY)
    be(api, "ann", "acme", "clerk").run("Pay.")
    wait_until(lambda: ok(be(api, "bob", "acme", "manager").get("/approvals"))["data"], "the approval")
    ok(api.post(f"/approvals/{ok(api.get('/approvals'))['data'][0]['tool_call_id']}", json={"action": "approve"}))
    wait_until(lambda: principals, "the tool to run")
    assert principals == [Principal("ann", "acme", ["clerk"])]


def test_it_is_the_same_in_a_scheduled_run(api, advance):
    credentials = bearer(token(org={"id": "acme"}, plan="gold", **with_roles(["clerk"])))
    with Client(api.url, headers=credentials) as ann:
        at = (clock.now() + timedelta(minutes=1)).isoformat()
        path = f"/schedules/{ok(ann.post('/schedules', json={'message': 'Hi', 'at': at}), 201)['id']}"
        advance(minutes=2)
        wait_until(lambda: ok(ann.get(path))["last_run_id"], "the schedule to start its run")
        assert json.loads(ann.result(ok(ann.get(path))["last_run_id"])["content"]) == seen(api, credentials)


names = st.none() | st.text("a1 \x1f\x00é", max_size=3)


@given(st.lists(st.tuples(names, names), max_size=30, unique=True))
def test_no_two_users_share_a_key(pairs):
    keys = []
    for pair in pairs:
        with suppress(InvalidRequest):
            keys.append(Principal(*pair).owner)
    assert len(set(keys)) == len(keys)


def test_a_signed_link_keeps_its_tenant(api):
    with Client(api.url) as ann:
        run = be(ann, "1", "acme").run("Hi")["run"]
    assert "execution_complete" in api.get(run["events_url"]).text


async def test_a_store_keeps_tenants_apart(tmp_path):
    store = ThreadStore(settings=Settings(data_dir=tmp_path, _env_file=None))
    for tenant in "acme", "globex", None:
        messages = [Message(role="user", content=str(tenant))]
        await store.save(Thread(id="same", user_id="1", tenant=tenant, messages=messages))
    await store.update_metadata("same", {"a": 1}, user_id="1", tenant="acme")
    assert await store.delete("same", user_id="1", tenant="globex")
    assert await store.get("same", user_id="1", tenant="globex") is None
    (hers,), (plain,) = await store.list(user_id="1", tenant="acme"), await store.list(user_id="1")
    assert (hers.tenant, hers.metadata, hers.messages[0].content) == ("acme", {"a": 1}, "acme")
    assert (plain.tenant, plain.metadata) == (None, {})
    with pytest.raises(InvalidRequest, match="belongs to"):
        await echo().run(hers, principal=Principal("1", "globex"))
    await store.aclose()
