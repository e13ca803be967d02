"""A summary goes only where its messages could go."""

import json
from dataclasses import replace

from tests.summaries.talk import Keeper, facts, history, settled, summarized, summary_of, text, thread_of
from tests.support.service import ok
from treadle import Agent, Middleware, Principal, Refuse, Reply, tool
from treadle.middleware import Redact
from treadle.testing import call


def searching(query):
    def answer(request):
        last = request.messages[-1]
        return call("agent_search_history", query=query) if last.role == "user" else last.content

    return answer


def test_each_tenant_s_own_model_writes_its_summary(serve):
    models = {"a": Keeper(), "b": Keeper()}

    def authenticate(request):
        return Principal("ann", request.headers["tenant"], claims={"plan": request.headers["tenant"]})

    def own_model(ctx):
        assert ctx.principal.tenant == ctx.principal.claims["plan"] == ctx.metadata["plan"]
        return models[ctx.principal.tenant]

    api = serve(Agent(model=own_model), authenticate=authenticate)
    for tenant in models:
        api.headers["tenant"] = tenant
        thread = summarized(api, [{"content": f"FACT-{tenant}"}, *history(160)[1:]], metadata={"plan": tenant})
    assert [set(map(facts, model.summaries)) for model in models.values()] == [{"FACT-a"}, {"FACT-b"}]
    api.headers["tenant"] = "a"
    assert api.get(f"/threads/{thread}/summary").status_code == 404


class Strict(Middleware):
    async def on_input(self, ctx, message):
        if "FACT-banned" in message.content:
            raise Refuse("No.")
        return message

    async def wrap_model(self, ctx, request, call_next):
        return await call_next(replace(request, messages=[m for m in request.messages if "private" not in m.metadata]))


def test_guards_stand_between_the_messages_and_the_summary_s_model(serve):
    model = Keeper(summary=lambda request: f"{facts(request)} Ask bob@example.com.")
    api = serve(Agent(name="guarded", model=model, middleware=[Redact(), Strict()]), Agent(name="other", model=model))
    early = [{"content": "I am ann@example.com"}, {"content": "FACT-banned"}]
    private = {"content": "FACT-private", "metadata": {"private": True}}
    thread = summarized(api, [*early, private, *history(260)], agent="guarded")
    assert "ann@" not in "".join(map(text, model.summaries))
    assert summary_of(api, thread)["text"] == "FACT-first Ask [REDACTED:email]."
    model.answer = searching("redacted banned")
    api.run("Who?", thread, agent="guarded")
    assert model.turns[-1].messages[-1].content.splitlines()[1:] == [
        f"[1, user, {api.messages(thread)[0]['created_at'][:10]}] I am [REDACTED:email]"
    ]


def test_another_agent_s_summary_goes_through_this_one_s_guards(serve):
    model = Keeper(summary="It is ann@example.com.")
    api = serve(Agent(name="guarded", model=model, middleware=[Redact()]), Agent(name="other", model=model))
    api.run("Hi.", summarized(api, agent="other"), agent="guarded")
    assert "It is [REDACTED:email]" in text(model.turns[-1])


def test_a_refused_turn_stays_out(serve):
    model = Keeper(Reply("No.", finish="refusal"))
    api = serve(Agent(model=model))
    api.run("FACT-refused", "t")
    model.answer = "Noted."
    for message in history(160):
        ok(api.post("/threads/t/messages", json=message), 201)
    api.run("Hi.", "t")
    assert settled(api, "t")["text"] == "FACT-first"


def test_a_summary_of_a_turn_that_is_then_refused_is_given_up(serve):
    def answer(request):
        if "Safe." in text(request):
            return "Noted."
        return Reply("No.", finish="refusal") if "<summary>" in text(request) else call("look")

    model = Keeper(answer, window=1500)
    api = serve(Agent(model=model, tools=[tool(lambda: "word " * 30, name="look")], max_iterations=5000))
    assert api.run("FACT-refused", "t")["run"]["stop_reason"] == "refusal"
    for _ in range(3):
        settled(api, "t")
        api.run("Safe.", "t")
        assert "FACT-refused" not in text(model.turns[-1])


def test_hidden_tool_activity_reaches_the_model_and_no_client(serve):
    model = Keeper(lambda request: call("look") if request.messages[-1].content == "Look." else "Noted.")
    shared = {"model": model, "tools": [tool(lambda: "FACT-secret", name="look")]}
    api = serve(Agent(name="hiding", stream_tool_results=False, **shared), Agent(name="open", **shared))
    thread = thread_of(api, [])
    api.run("Look.", thread, agent="hiding")
    for message in history(160):
        ok(api.post(f"/threads/{thread}/messages", json=message), 201)
    api.run("Hi.", thread, agent="open")
    summary = settled(api, thread)
    model.answer = searching("secret")
    events = api.streamed("Search.", thread, agent="open")
    assert "FACT-secret" in text(model.turns[-1])
    assert (summary["status"], summary["text"]) == ("ready", None)
    assert "history_summarized" in [event.type for event in events]
    assert "FACT-secret" not in json.dumps([event.data for event in events])
    api.run("Search.", thread, agent="hiding")
    assert "FACT-secret" in model.turns[-1].messages[-1].content
