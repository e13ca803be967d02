from itertools import count

from treadle import Agent, Knowledge, Principal, ToolContext, tool
from treadle.middleware import ToolCache
from treadle.testing import ScriptedModel, call


def asker(cache):
    numbers = count(1)

    @tool(risk="read_only")
    def balance(account: str = "a") -> int:
        return next(numbers)

    agent = Agent(tools=[balance, tool(lambda: 0, name="pay")], middleware=[cache])

    def ask(step=None, user="ann", tenant=None):
        model = ScriptedModel(step or call("balance"), "Done.")
        return agent.run_sync("Go.", model=model, principal=Principal(user, tenant)).execution.tool_calls[0].result

    return ask


def test_results_are_kept_apart_by_user_tenant_and_arguments_until_a_write():
    ask = asker(ToolCache())
    assert [ask(), ask(), ask(user="bob"), ask(tenant="acme"), ask(call("balance", account="b"))] == [1, 1, 2, 3, 4]
    ask(call("pay"))
    assert [ask(), ask(user="bob")] == [5, 2]


def test_it_is_bounded_in_time_and_size():
    for cache in ToolCache(1e-9), ToolCache(max_bytes=10):
        ask = asker(cache)
        assert [ask(), ask()] == [1, 2]


async def test_a_result_that_may_depend_on_the_thread_or_the_claims_is_not_shared():
    calls = count(1)

    @tool(risk="read_only")
    def where(ctx: ToolContext) -> list:
        return [ctx.thread_id, ctx.principal.claims["plan"], next(calls)]

    agent = Agent(tools=[where], middleware=[ToolCache()])
    for thread, plan, number in ("a", "pro", 1), ("a", "pro", 1), ("b", "pro", 2), ("b", "free", 3):
        who, model = Principal("cached", claims={"plan": plan}), ScriptedModel(call("where"), "Done.")
        result = await agent.run("Go.", model=model, session_id=thread, principal=who)
        assert result.execution.tool_calls[0].result == [thread, plan, number]


async def test_treadles_own_tools_are_not_cached():
    notes, search = Knowledge("uncached"), call("agent.search_knowledge", query="door")
    agent = Agent(model=ScriptedModel(search, "No.", search, "Yes."), knowledge=[notes], middleware=[ToolCache()])
    await agent.run("Which code?")
    await notes.add("The door code is 4711.", title="Office")
    assert "4711" in (await agent.run("Which code?")).new_messages[1].content
