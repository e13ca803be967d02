"""Agents that differ by tenant, and agents that not everyone may use."""

import threading
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from tests.organisations.people import be
from tests.security.people import KEY, desk, look, refund
from tests.support.mock_provider import KEY as PROVIDER_KEY
from tests.support.mock_provider import MockProvider
from tests.support.service import ok, refused, serving
from treadle import Agent, Middleware, ModelError, Principal, Settings, TreadleError, create_app
from treadle.providers import OpenAIChat
from treadle.testing import ScriptedModel, call


def is_manager(principal):
    assert threading.current_thread().name == "treadle function"
    return "manager" in principal.roles


def payroll(**options):
    model = ScriptedModel.answering(lambda _: call("refund"))
    return Agent(**{"name": "payroll", "model": model, "tools": [refund], "allow": is_manager} | options)


def names(api):
    return [agent["name"] for agent in ok(api.get("/agents"))["data"]]


def test_a_hidden_agent_is_as_if_it_did_not_exist(serve):
    api = serve(desk(), payroll(), payroll(name="broken", allow=lambda principal: principal.claims["x"]), api_keys=KEY)
    assert names(be(api, "bob", "acme", "manager")) == ["desk", "payroll"]
    assert names(be(api, "ann", "acme")) == ["desk"]
    assert api.run("Hi")["run"]["agent"] == "desk"

    def answers(name):
        said = {"id": "1", "role": "user", "content": "Hi", "parts": [{"type": "text", "text": "Hi"}]}
        responses = [
            api.get(f"/agents/{name}"),
            api.post_run("Hi", agent=name),
            api.post(f"/agents/{name}/ag-ui", json={"threadId": "t", "runId": "1", "messages": [said]}),
            api.post(f"/agents/{name}/ai-sdk", json={"id": "t", "messages": [said]}),
            api.get(f"/agents/{name}/ai-sdk/t/stream"),
        ]
        return [refused(each, 404, "agent_not_found").replace(name, "NAME", 1) for each in responses]

    assert answers("payroll") == answers("broken") == answers("absent")
    assert "payroll" not in str(answers("absent"))


def test_whoever_is_no_longer_allowed_cannot_continue(serve):
    api = be(serve(desk(), payroll(), api_keys=KEY), "bob", "acme", "manager")
    run = api.run("Pay.", "t", agent="payroll")["run"]
    approval = {"tool_call_id": run["pause"]["pending"][0]["tool_call_id"], "action": "approve"}
    refused(be(api, "bob", "acme").decide(run["id"], approval), 404, "agent_not_found")
    refused(api.post_run("More.", "t", on_conflict="steer"), 422, "steer_mismatch")
    assert ok(api.post(f"/runs/{run['id']}/cancel"))["status"] == "cancelled"
    assert api.run("Hi", "t")["content"] == "Hello there."


def test_a_lead_is_no_way_to_a_hidden_member(serve):
    model = ScriptedModel.answering(lambda request: " ".join(["Tools:", *(tool.name for tool in request.tools)]))
    api = serve(
        Agent(name="lead", mode="delegator", model=model, members={"payroll": payroll(mode="member")}), api_keys=KEY
    )
    for roles, members in ("manager", ["payroll"]), (None, []):
        assert ok(be(api, "bob", "acme", roles).get("/agents/lead"))["members"] == members
        assert ("payroll" in api.run("Hi")["content"]) == bool(members)


async def test_allow_holds_in_process():
    agent, manager = payroll(), Principal("bob", "acme", ["manager"])
    with pytest.raises(TreadleError, match="allow"):
        await agent.run("Pay.", principal=Principal("bob", "acme"))
    paused = await agent.run("Pay.", principal=manager)
    with pytest.raises(TreadleError, match="allow"):
        await agent.continue_run(paused, principal=Principal("bob", "acme"))
    assert await agent.cancel_run(paused.run.id, principal=manager)


def test_each_tenant_has_its_own_prompt_tools_and_key(storage, tmp_path):
    with MockProvider() as mock:

        @asynccontextmanager
        async def lifespan(app):
            yield {"acme": ("acme-model", PROVIDER_KEY), "globex": ("globex-model", "the-key-of-globex")}

        def model(ctx):
            name, key = ctx.deps[ctx.principal.tenant]
            return mock.model(name=name, api_key=key)

        agent = Agent(
            model=model,
            instructions=lambda ctx: f"You work for {ctx.principal.tenant}.",
            tools=lambda ctx: [look] if "clerk" in ctx.principal.roles else [],
        )
        settings = Settings(database_url=storage.url, data_dir=tmp_path / "data", api_keys=KEY, _env_file=None)
        with serving(create_app([agent], settings=settings, lifespan=lifespan)) as api:
            for roles in "clerk", None:
                assert be(api, "1", "acme", roles).run("Hi")["success"]
            assert [(each.system, list(each.tools)) for each in mock.requests] == [
                ("You work for acme.", ["look"]),
                ("You work for acme.", []),
            ]
            assert ["acme-model" in row["model"] for row in ok(api.get("/usage"))["data"]] == [True]

            assert be(api, "1", "globex").run("Hi")["success"]
            assert be(api, "1", "unknown").run("Hi", "t")["run"]["status"] == "failed"
            keys = [each.headers["authorization"].removeprefix("Bearer ") for each in mock.requests]
            assert keys == [PROVIDER_KEY, PROVIDER_KEY, "the-key-of-globex"]
            assert be(api, "1", "acme").run("Hi")["success"]
    assert storage.found(PROVIDER_KEY, "the-key-of-globex", KEY) == []


@pytest.mark.parametrize("key", [None, "", " \n"])
async def test_a_tenant_with_no_key_never_spends_the_operators(key, monkeypatch):
    class Routing(Middleware):
        async def wrap_model(self, ctx, request, call_next):
            return await call_next(replace(request, model=OpenAIChat("mock", api_key=key)))

    with MockProvider() as mock:
        for name, value in mock.env.items():
            monkeypatch.setenv(name, value)
        for chooser in {"model": lambda ctx: OpenAIChat("mock", api_key=key)}, {"middleware": [Routing()]}:
            result = await Agent(**chooser, fallback_models=["openai-chat:spare"]).run("Hi")
            assert "api_key that was chosen for openai-chat:mock is None or empty" in result.run.error.message
        assert mock.requests == []


async def test_the_environments_key_serves_a_model_that_names_none(monkeypatch):
    with MockProvider() as mock:
        for name, value in mock.env.items():
            monkeypatch.setenv(name, value)
        fixed, down = OpenAIChat("mock", api_key=None), ScriptedModel(ModelError("Down.", "provider_auth"))
        for model in fixed, lambda ctx: OpenAIChat("mock"), down:
            assert (await Agent(model=model, fallback_models=[fixed]).run("Hi")).success
        assert [each.headers["authorization"] for each in mock.requests] == [f"Bearer {PROVIDER_KEY}"] * 3


async def test_plain_functions_share_idle_threads():
    threads = set()
    agent = Agent(model=lambda ctx: threads.add(threading.current_thread()) or ScriptedModel("Hi."))
    for _ in range(10):
        await agent.run("Hi")
    assert len(threads) < 5 and threading.current_thread() not in threads


@pytest.mark.parametrize("option", ["model", "tools", "instructions"])
@pytest.mark.parametrize("function", [lambda ctx: {}[ctx.principal.tenant], lambda ctx: 7], ids=["raises", "nonsense"])
def test_a_function_that_fails_ends_its_run_with_no_model_call(serve, option, function):
    model = ScriptedModel("Hi.")
    api = serve(Agent(**{"model": model, option: function}))
    assert [api.run("Hi", "t")["run"]["status"] for _ in range(2)] == ["failed", "failed"]
    assert model.requests == []
