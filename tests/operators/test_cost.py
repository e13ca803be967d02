"""What calls cost, and the limits on that."""

import asyncio
import csv
import io
import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import genai_prices
import httpx
import pytest

from tests.durability.scene import replica_in_thread
from tests.security.people import KEY, bearer
from tests.support.mock_provider import MockProvider, Raw
from tests.support.servers import wait_until
from tests.support.service import Replica, ok, refused
from treadle import Agent, ConfigurationError, Price, Reply, Usage, tool
from treadle.providers.pricing import Pricing
from treadle.testing import ScriptedModel, call

PRICES = {"scripted": Price(input=1, output=10, cache_read=0.1, cache_write=2)}
CENT = Usage(prompt_tokens=5000, completion_tokens=500, total_tokens=5500)


def answers(text="Hi.", **options):
    return ScriptedModel.answering(lambda _request: Reply(text, usage=CENT), **options)


def listed(model, provider, name):
    kind = type("Listed", (type(model),), {"priced_as": (provider, name)})
    model.__class__ = kind
    return model


@tool(risk="read_only")
def look() -> str:
    """Looks."""
    return "Nothing."


def test_messages_runs_and_usage_say_what_is_priced_and_what_is_not(serve, database_url):
    cached = Usage(
        prompt_tokens=1000, completion_tokens=100, total_tokens=1100, cached_tokens=600, cache_write_tokens=300
    )
    script = Reply(tool_calls=[call("agent.member.odd", task="Go"), call("agent.member.even", task="Go")], usage=cached)
    members = {"odd": Agent(name="odd", model=answers(name="unlisted")), "even": Agent(name="even", model=answers())}
    model = ScriptedModel(script, Reply("Done.", usage=CENT))
    api = serve(Agent(name="lead", model=model, mode="delegator", members=members, prices=PRICES))
    result = api.run("Go")

    first = (100 * 1 + 600 * 0.1 + 300 * 2 + 100 * 10) / 1e6
    costs = [each["metrics"]["usage"]["cost_usd"] for each in result["new_messages"] if each["role"] == "assistant"]
    assert costs == pytest.approx([first, 0.01])
    usage = result["run"]["usage"]
    assert (usage["cost_usd"], usage["unpriced_tokens"]) == (pytest.approx(first + 0.02), 5500)
    days = {row["agent"]: (row["cost_usd"], row["unpriced_tokens"]) for row in ok(api.get("/usage"))["data"]}
    assert days == {"lead": (pytest.approx(first + 0.01), 0), "even": (0.01, 0), "odd": (None, 5500)}
    total = ok(api.get("/admin/usage"))["total"]
    assert (total["cost_usd"], total["unpriced_tokens"]) == (pytest.approx(first + 0.02), 5500)
    assert 'kind="cache_write",model="scripted"' in api.get("/metrics").text


def test_a_cancelled_call_is_priced(serve):
    api = serve(Agent(model=ScriptedModel("word " * 1000, delay=0.05), prices=PRICES))
    with api.streaming("Go") as events:
        run_id = next(event.run_id for event in events if event.type == "llm_stream_chunk")
        usage = ok(api.post(f"/runs/{run_id}/cancel"))["usage"]
    assert usage["estimated"]
    assert usage["cost_usd"] == pytest.approx((usage["prompt_tokens"] + 10 * usage["completion_tokens"]) / 1e6)


@pytest.mark.slow
def test_the_very_first_call_is_priced_with_no_price_table_in_memory(tmp_path):
    script = """if True:
        import sys
        from treadle import Agent, Reply, Usage
        from treadle.testing import ScriptedModel

        class Listed(ScriptedModel):
            priced_as = "openai", "gpt-4o-2024-08-06"

        result = Agent(model=Listed(Reply("Hi", usage=Usage(prompt_tokens=1000, completion_tokens=100)))).run_sync("Hi")
        print(result.run.usage.cost_usd, "genai_prices" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "0.0035 False\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("provider", "name"),
    [
        ("anthropic", "claude-sonnet-4-5"),  # dearer for long prompts
        ("google", "gemini-2.5-pro"),
        ("deepseek", "deepseek-chat"),  # cheaper at night
        ("openai", "o3"),  # cheaper from a date on
        ("perplexity", "sonar"),  # with a fee for each call
        ("perplexity", "sonar-deep-research"),  # with a rate for reasoning
    ],
)
async def test_prices_agree_with_the_library_for_any_usage(provider, name):
    pricing, chance = Pricing(listed(ScriptedModel(), provider, name)), random.Random(name)
    await pricing.ready()
    for prompt in 200_000, 200_001, *(chance.randrange(400_000) for _ in range(30)):
        read, written, output = chance.randint(0, prompt // 2), chance.randint(0, prompt // 2), chance.randrange(9000)
        ours = Usage(
            prompt_tokens=prompt,
            completion_tokens=output,
            cached_tokens=read,
            cache_write_tokens=written,
            reasoning_tokens=output // 3,
        )
        theirs = genai_prices.Usage(
            input_tokens=prompt,
            output_tokens=output,
            cache_read_tokens=read,
            cache_write_tokens=written,
            output_reasoning_tokens=output // 3,
        )
        expected = genai_prices.calc_price(theirs, name, provider_id=provider).total_price
        assert pricing.priced(ours).cost_usd == pytest.approx(float(expected), abs=1e-11)


@pytest.mark.parametrize(
    "prices", [{"m": 3}, {"m": {"input": 1}}, {"m": Price(input=-1, output=1)}, [1], {3: PRICES["scripted"]}]
)
def test_prices_are_checked(prices):
    with pytest.raises(ConfigurationError, match="price"):
        Agent(prices=prices)


def test_a_run_stops_at_its_cost_limit_and_its_thread_goes_on(serve):
    model = ScriptedModel.answering(lambda _request: Reply(tool_calls=[call("look")], usage=CENT))
    api = serve(Agent(model=model, tools=[look], prices=PRICES, max_cost_usd=0.025))
    run = api.run("Go", "one")["run"]
    assert (run["status"], run["stop_reason"], run["usage"]["cost_usd"]) == ("completed", "cost_limit", 0.03)
    assert api.run("Go", "one", max_cost_usd=0.01)["run"]["usage"]["cost_usd"] == 0.01
    refused(api.post_run("Go", max_cost_usd=1), 422)


async def test_a_limit_on_cost_refuses_a_model_with_no_price():
    result = await Agent(model=(model := answers()), max_cost_usd=1).run("Hi")
    assert (result.run.error.code, model.requests) == ("price_unknown", [])


@pytest.mark.parametrize("setting", ["user_daily_usd", "user_monthly_usd", "tenant_daily_usd", "tenant_monthly_usd"])
def test_a_spent_budget_refuses_only_those_who_share_it(office, setting):
    who = office(Agent(model=answers(), prices=PRICES), **{setting: 0.02})
    ann = who("ann", "acme")
    ann.run("Hi", "hers"), ann.run("Hi", "hers")
    ok(ann.delete("/threads/hers"), 204)
    assert setting.upper() in refused(response := ann.post_run("Hi"), 429, "budget_spent")
    assert int(response.headers["Retry-After"]) > 0
    assert who("bob", "acme").post_run("Hi").status_code == (429 if "tenant" in setting else 200)
    assert who("ann", "other").run("Hi")["success"]


def test_fifty_runs_on_two_replicas_overspend_by_less_than_one_call(office, database_url):
    async def slowly(_request):
        await asyncio.sleep(0.2)
        return Reply("Hi.", usage=CENT)

    agent = Agent(model=(model := ScriptedModel.answering(slowly)), prices=PRICES)
    replicas = [office(agent, tenant_daily_usd=0.105, budget_reserve_tokens=1000) for _ in range(2)]
    clients = [replicas[number % 2](f"user{number}", "acme") for number in range(50)]
    with ThreadPoolExecutor(50) as pool:
        responses = list(pool.map(lambda client: client.post_run("Hi").json(), clients))
    codes = [each.get("code") or (each["run"]["error"] or {}).get("code") for each in responses]
    assert (codes.count(None), codes.count("budget_spent"), len(model.requests)) == (11, 39, 11)
    assert ok(replicas[0]("root", admin=True).get("/admin/usage"))["total"]["cost_usd"] == pytest.approx(0.11)


def test_a_cancelled_call_frees_what_was_set_aside_for_it(office):
    model = ScriptedModel(lambda _request: asyncio.sleep(60), "Hi.")
    ann = office(Agent(model=model, prices=PRICES), user_daily_usd=0.01)("ann")
    holder = ann.start("Hi")
    wait_until(lambda: model.requests, "the first call")
    waiter = ann.start("Hi")
    ok(ann.post(f"/runs/{holder['id']}/cancel"))
    assert ann.result(waiter["id"])["content"] == "Hi."


def test_usage_by_every_group_and_as_csv(office, database_url):
    who = office(Agent(name="a", model=answers(), prices=PRICES), Agent(name="b", model=answers(name="unlisted")))
    for user, tenant, agent in (
        ("=1+1", "acme", "a"),
        ('zoë, "z"', "acme", "a"),
        ("=1+1", "@home", "b"),
        ("cy", None, "a"),
    ):
        who(user, tenant).run("Hi", agent=agent)
    root, acme = who("root", admin=True), who("boss", "acme", admin=True)

    def costs(client, group, key=None):
        return {row[key or group]: row["cost_usd"] for row in ok(client.get(f"/admin/usage?group_by={group}"))["data"]}

    assert costs(root, "tenant") == {None: 0.01, "acme": 0.02, "@home": None}
    assert costs(root, "agent") == {"a": 0.03, "b": None}
    assert costs(root, "model") == {"scripted": 0.03, "unlisted": None}
    assert list(costs(root, "day").values()) == [0.03]
    assert costs(acme, "user", "user_id") == {"=1+1": 0.01, 'zoë, "z"': 0.01}
    assert ok(root.get("/admin/usage?until=2020-01-01"))["data"] == []
    refused(acme.get("/admin/usage?tenant=@home"), 403)
    refused(root.get("/admin/usage?group_by=colour"), 422)

    text = root.get("/admin/usage?group_by=user", headers={"Accept": "text/csv"}).content.decode("utf-8-sig")
    rows = {(row["tenant"], row["user_id"], row["cost_usd"]) for row in csv.DictReader(io.StringIO(text))}
    assert rows == {
        ("acme", "'=1+1", "0.01"),
        ("acme", 'zoë, "z"', "0.01"),
        ("'@home", "'=1+1", ""),
        ("", "cy", "0.01"),
    }


@pytest.mark.slow
async def test_real_responses_cost_what_their_own_counts_come_to(corpus):
    formats, costs = {"anthropic": "anthropic", "openai-chat": "chat", "openai-responses": "responses"}, {}
    with MockProvider() as mock:
        for path in sorted((corpus / "recordings").glob("*/*.json")):
            recording, provider = json.loads(path.read_bytes()), path.stem.partition("-")[0]
            if recording["expect"]["error"] or provider not in ("anthropic", "openai", "deepseek", "groq", "mistral"):
                continue
            counts = genai_prices.Usage(
                input_tokens=recording["expect"]["input_tokens"],
                output_tokens=recording["expect"]["output_tokens"],
                cache_read_tokens=recording.get("also", {}).get("cached_input_tokens", 0),
            )
            expected = genai_prices.calc_price(counts, recording["model"], provider_id=provider).total_price
            mock.script(Raw(recording["body"], 200, recording["content_type"]))
            model = listed(mock.model(formats[path.parent.name]), provider, recording["model"])
            run = (await Agent(model=model, max_total_tokens=1, model_retries=0).run("Hi")).run
            assert run.usage.cost_usd == pytest.approx(float(expected), abs=1e-11), path
            costs[path.stem] = run.usage.cost_usd

        # None of them writes to the cache, so one that reads from it is made to write instead.
        cached = json.loads((corpus / "recordings/anthropic/anthropic-cached.json").read_bytes())
        body = (
            cached["body"]
            .replace("cache_creation_input", "was_written")
            .replace("cache_read_input", "cache_creation_input")
        )
        mock.script(Raw(body, 200, cached["content_type"]))
        writing = await Agent(model=listed(mock.model("anthropic"), "anthropic", cached["model"])).run("Hi")
    assert len(costs) > 25
    assert costs["anthropic-cached"] == pytest.approx((3 * 3 + 5343 * 0.3 + 6 * 15) / 1e6)
    assert writing.run.usage.cost_usd == pytest.approx((3 * 3 + 5343 * 3.75 + 6 * 15) / 1e6)


def test_a_summary_is_priced_and_is_shown_in_the_calls_that_had_it(serve):
    class Small(ScriptedModel):
        async def context_window(self):
            return 2000

    model, prices = Small.answering(lambda _request: "Noted."), {**PRICES, "brief": PRICES["scripted"]}
    writer = answers("They counted sheep.", name="brief")
    api = serve(Agent(model=model, summary_model=writer, prices=prices), user_daily_usd=100)

    def is_summarised():
        run_id = api.run("One more sheep. " * 60, "long")["run"]["id"]
        shown = ok(api.get(f"/admin/runs/{run_id}/model-calls/1"))
        assert [each["content"] for each in shown["messages"]] == [each.content for each in model.requests[-1].messages]
        assert shown["system"] == model.requests[-1].system
        return "They counted sheep." in json.dumps(shown)

    wait_until(is_summarised, "a summary")
    (summaries,) = ok(api.get("/admin/usage?model=brief"))["data"]
    assert summaries["cost_usd"] == pytest.approx(0.01 * summaries["total_tokens"] / CENT.total_tokens) != 0


def test_erasing_a_user_gives_their_tenant_nothing_back(serve):
    api = serve(Agent(model=answers(), prices=PRICES), tenant_daily_usd=0.01, api_keys=[KEY])
    api.headers.update(bearer(KEY))
    api.run("Hi", headers={"X-User-Id": "ann", "X-Tenant-Id": "acme"})
    assert api.delete("/admin/users/ann?tenant=acme").is_success
    refused(api.post_run("Hi", headers={"X-User-Id": "bob", "X-Tenant-Id": "acme"}), 429, "budget_spent")
    wait_until(lambda: "ann" not in api.get("/admin/usage?group_by=user").text, "the erasure")
    assert ok(api.get("/admin/usage?tenant=acme"))["total"]["cost_usd"] == 0.01


CRASHING = """
import os
from treadle import Agent, Price
from treadle.testing import ScriptedModel

model = ScriptedModel.answering(lambda request: os._exit(1) if "CRASH" in os.environ else "Hi.")
agent = Agent(model=model, prices={"scripted": Price(input=1, output=10)})
"""


@pytest.mark.slow
def test_a_crash_frees_what_was_set_aside_and_the_call_that_it_cut_short_is_counted(tmp_path):
    (tmp_path / "agents.py").write_text(CRASHING)
    with Replica(tmp_path, "agents.py", TREADLE_USER_DAILY_USD=0.01, CRASH=1) as first:
        with suppress(httpx.TransportError):
            first.client.post_run("Hi")
        first.process.wait()
    with Replica(tmp_path, "agents.py", TREADLE_USER_DAILY_USD=0.01) as second:
        (run,) = ok(second.client.get("/admin/runs"))["data"]
        result = second.client.result(run["id"])
        answered, spent = result["new_messages"][0]["metrics"]["usage"], result["run"]["usage"]
        assert (result["content"], spent["prompt_tokens"]) == ("Hi.", 2 * answered["prompt_tokens"])
        assert spent["cost_usd"] == ok(second.client.get("/admin/usage"))["total"]["cost_usd"] > answered["cost_usd"]


def test_a_call_that_a_handover_cuts_short_is_counted_once(database_url, tmp_path):
    async def hang(_request):
        await asyncio.Event().wait()

    with replica_in_thread(database_url, tmp_path, Agent(model=(stuck := ScriptedModel(hang)))) as api:
        run = api.start("Four words of text")
        wait_until(lambda: stuck.requests, "the call")
    with replica_in_thread(database_url, tmp_path, Agent(model=ScriptedModel("Hi."))) as api:
        result = api.result(run["id"])
    assert result["run"]["usage"]["prompt_tokens"] == 5 + 4  # as estimated from 18 characters, and as reported
