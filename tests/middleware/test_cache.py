from itertools import count

from treadle import Agent, Principal, tool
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
