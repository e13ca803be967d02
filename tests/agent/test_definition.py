import pytest

from treadle import Agent, ConfigurationError, RetryConfig, tool
from treadle.testing import ScriptedModel


def add(a: int, b: int) -> int:
    return a + b


def untyped(a):
    return a


def chain(length):
    members = {"next": chain(length - 1)} if length else {}
    return Agent(name=f"link {length}", mode="delegator" if members else "member", members=members)


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"tools": [add, add]}, "Rename one"),
        ({"tools": add}, "a list of functions"),
        ({"tools": [untyped]}, "Annotate it"),
        ({"tools": [tool(add, name="agent.answer")]}, "Choose another"),
        ({"output_schema": {"type": "thing"}}, "not a usable schema"),
        ({"input_schema": int}, "JSON Schema object or a Pydantic model"),
        ({"members": {"a": Agent(name="a")}}, 'set mode="delegator"'),
        ({"mode": "delegator"}, "needs members"),
        ({"mode": "delegator", "members": {"me": Agent()}}, "cycle"),
        ({"mode": "delegator", "members": {"deep": chain(5)}}, "at most 5 deep"),
        ({"mode": "delegator", "members": [Agent(name="a")]}, "members is a dict"),
        ({"mode": "boss"}, "mode is one of"),
        ({"tools": [add], "tool_policy": {"ad": "ask"}}, "its tools are"),
        ({"tools": [add], "tool_policy": {"add": "maybe"}}, "allow, ask or deny"),
        ({"model": "gpt-5.5"}, "PROVIDER:NAME"),
        ({"fallback_models": "openai:gpt-5.5"}, "brackets"),
        ({"max_iterations": 0}, "at least 1"),
        ({"instructions": ["Be brief."]}, "one string"),
        ({"retry_config": 3}, "RetryConfig"),
        ({"session_store": "sqlite:///x.db"}, "ThreadStore"),
    ],
)
def test_a_wrong_agent_fails_when_it_is_defined(options, fix):
    with pytest.raises(ConfigurationError, match=fix):
        Agent(**options)


def test_retries_cannot_be_negative():
    with pytest.raises(ConfigurationError, match="at least 0"):
        RetryConfig(max_retries=-1)


def test_a_refused_tool_leaves_the_others():
    agent = Agent(tools=[add])
    with pytest.raises(ConfigurationError):
        agent.add_tool(add)
    assert [each.name for each in agent.tools] == ["add"]


def test_two_allowed_models_of_one_name_are_refused():
    with pytest.raises(ConfigurationError, match="allowed_models"):
        Agent(model=ScriptedModel(), allowed_models=[ScriptedModel(name="twin"), ScriptedModel(name="twin")])
