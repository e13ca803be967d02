"""Reasoning and calls that a server leaves in the text."""

from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.providers.talk import ask, calls_of, chunk, events, failure, spec

CALL = '{"name": "add", "arguments": {"a": 1}}'
TOOLS = [spec("add")]


def cut(text, places):
    ends = [0, *sorted(place % (len(text) + 1) for place in places), len(text)]
    return events(*(chunk(content=text[a:b]) for a, b in pairwise(ends)), chunk("stop"))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(places=st.lists(st.integers(0, 200), max_size=30))
@pytest.mark.parametrize(
    ("sent", "reasoning", "text", "calls"),
    [
        ("<think>2 < 3 </th, so</think>Four.", "2 < 3 </th, so", "Four.", 0),
        ('\n<think>Hm.</think>\n\n{"n": 4}', "Hm.", '{"n": 4}', 0),
        ("<think>a</think><think>b</think>Use <think> tags.", "ab", "Use <think> tags.", 0),
        ("<think>Never closed </thi", "Never closed </thi", "", 0),
        ("  <thin", "", "  <thin", 0),
        (" <table>", "", " <table>", 0),
        (f"<tool_call>\n{CALL}\n</tool_call>", "", "", 1),
        (f"<think>Hm.</think>\n<tool_call>{CALL}</tool_call>\n<tool_call>{CALL}</tool_call>\n", "Hm.", "", 2),
        (f"[TOOL_CALLS][{CALL}, {CALL}]", "", "", 2),
        ('<|python_tag|>{"name": "add", "parameters": {"a": 1}}', "", "", 1),
        (f"Write `<tool_call>{CALL}</tool_call>` there.", "", f"Write `<tool_call>{CALL}</tool_call>` there.", 0),
    ],
)
async def test_markup_is_sorted_however_it_is_cut(mock, sent, reasoning, text, calls, places):
    mock.script(cut(sent, places))
    reply = await ask(mock.model(), tools=TOOLS)
    assert (reply.reasoning, reply.text, calls_of(reply)) == (reasoning, text, [("add", {"a": 1})] * calls)
    assert reply.finish == ("tool_calls" if calls else "stop")


async def test_every_format_may_carry_tags(mock, model):
    mock.script("<think>Two and two.</think> Four.", "<think>Only this.</think>", f"<tool_call>{CALL}</tool_call>")
    replies = [await ask(model, tools=TOOLS) for _ in range(3)]
    assert [(reply.reasoning, reply.text) for reply in replies] == [
        ("Two and two.", "Four."),
        ("Only this.", ""),
        ("", ""),
    ]
    assert calls_of(replies[2]) == [("add", {"a": 1})]


@pytest.mark.parametrize(
    ("vendor", "name", "sent"),
    [("gemini", "gemma-4", "<thought>Hm.</thought>Four."), ("ollama", "magistral", "[THINK]Hm.[/THINK]Four.")],
)
async def test_some_models_have_tags_of_their_own(mock, vendor, name, sent):
    mock.script(sent)
    reply = await ask(mock.model("chat", name, vendor=vendor))
    assert (reply.reasoning, reply.text) == ("Hm.", "Four.")


@pytest.mark.parametrize(
    "sent",
    [
        "<tool_call><function=add><parameter=a>1</parameter></function></tool_call>",
        "<tool_call>add<arg_key>a</arg_key><arg_value>1</arg_value></tool_call>",
        '<function=add>{"a": 1}</function>',
        "<｜tool▁calls▁begin｜>add",
        f"<tool_call>{CALL}</tool_call><tool_call>{{broken</tool_call>",
        f"Let me add.\n<tool_call>{CALL}</tool_call>",
        CALL,
    ],
)
async def test_a_call_that_cannot_be_made_is_no_answer(mock, sent):
    mock.script(sent)
    error = await failure(mock.model(), tools=TOOLS)
    assert "does not parse calls" in error.detail and not error.retryable


async def test_markup_is_text_where_it_cannot_be_a_leak(mock):
    mock.script(markup := f"<tool_call>{CALL}</tool_call>", tagged := "<think>As asked.</think>")
    assert (await ask(mock.model())).text == markup  # no tool was offered
    assert (await ask(mock.model("anthropic", "claude-sonnet-5-6"))).text == tagged


async def test_a_closing_call_makes_no_written_call(mock):
    mock.script(f"<tool_call>{CALL}</tool_call>")
    reply = await ask(mock.model(), tools=TOOLS, allow_tool_calls=False)
    assert (reply.text, reply.tool_calls) == ("", [])
