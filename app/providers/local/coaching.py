"""Helps the starter with the built-in assistant's tools, whose schemas are more than so small a model can read.

It is shown fewer and simpler tools, under names that it does not confuse, with an example of each.
"""

import json
from dataclasses import replace
from typing import Any

from ...core.messages import Message, ToolCall
from ...core.models import Deltas, Model, ModelRequest, Reply, ToolSpec

SCHEDULE, REMEMBER = "agent.schedule", "agent.remember"
TAUGHT = {"calculator", "current_time", "write_file", SCHEDULE, REMEMBER}
# These take an id, a search or a second round of calls.
TOO_HARD = {
    *("agent.forget", "agent.search_threads", "agent.list_schedules", "agent.cancel_schedule"),
    *("agent.read_attachment", "agent.read_result", "agent.query_table", "agent.search_history", "agent.read_history"),
}
# Said in place of a result, since the starter would take the id in it for the answer.
DONE = {SCHEDULE: "The reminder is set.", REMEMBER: "I will remember that.", "write_file": "The file is ready."}
SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
# Words from Treadle's own prompts, which mark where a user's memories and a follow-up's note begin.
NOTEBOOK, FOLLOW_UP = "Your notebook about this user", "not the user's words: "

# starter.jinja adds no examples of its own to a prompt that says how to call a tool.
PROMPT = (
    'You are a helpful assistant. If a tool can do what the user asks, call it by its exact name: "calculator" or '
    '"current_time" or "write_file" or "remember_fact" or "set_reminder". Otherwise answer in words.'
)


def _spec(name: str, **properties: Any) -> ToolSpec:
    return ToolSpec(name, "", {"type": "object", "properties": properties, "required": list(properties)})


def _call(name: str, **arguments: Any) -> str:
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


_TEXT = {"type": "string"}
SIMPLER = {
    SCHEDULE: _spec("set_reminder", after={"type": "integer"}, unit={**_TEXT, "enum": list(SECONDS)}, message=_TEXT),
    REMEMBER: _spec("remember_fact", text=_TEXT),
}
EXAMPLES = {
    "Remind me in 2 minutes to call the bank.": _call(
        "set_reminder", after=2, unit="minutes", message="Call the bank."
    ),
    "Remember that my sister is called Eva.": _call("remember_fact", text="My sister is called Eva."),
    "What is my sister called?": "Your sister is called Eva.",
    "Tomorrow, remind me to buy bread.": _call("set_reminder", after=1, unit="days", message="Buy bread."),
    "Who wrote Hamlet?": "William Shakespeare wrote Hamlet.",
    "When was he born?": "He was born in 1564.",
    "What is the time?": _call("current_time", timezone="UTC"),
    "Write a file with three colours in it.": _call("write_file", filename="colours.txt", text="red, green, blue"),
    "Remind me in 30 seconds to check the oven.": _call(
        "set_reminder", after=30, unit="seconds", message="Check the oven."
    ),
    "What is the capital of Peru?": "The capital of Peru is Lima.",
    "Thanks!": "You are welcome.",
    "What is 81 / 9 + 2?": _call("calculator", expression="81 / 9 + 2"),
}


def can_coach(request: ModelRequest) -> bool:
    return {tool.name for tool in request.tools} - TOO_HARD == TAUGHT


async def coached(model: Model, request: ModelRequest, deltas: Deltas) -> Reply:
    """First the choice of a tool, and then, if it takes none, an answer in words.

    The starter imitates whichever turns came just before, so each step shows it only what that step needs.
    """
    last, (prompt, facts) = request.messages[-1], _split_off_memories(request.system)
    if last.role == "tool":
        asked = max(index for index, message in enumerate(request.messages) if message.role == "user")
        messages = [_without_ids(message) for message in request.messages[asked:]]
    elif last.author and last.author.type == "schedule" and (note := last.content.partition(FOLLOW_UP)[2]):
        messages = [Message(role="user", content=f"Repeat this exactly:\nReminder: {note}")]
    elif request.allow_tool_calls and not last.attachments and (reply := await _choose_tool(model, request)):
        return reply
    else:
        messages = _turns({f"Some facts about me: {facts}": "Good to know. How can I help you?"}) if facts else []
        messages += [message for message in request.messages if message.role != "tool" and not message.tool_calls]
    return await model.respond(replace(request, system=prompt, messages=messages, tools=()), deltas)


def _split_off_memories(system: str) -> tuple[str, str]:
    """The prompt without the notebook, and the notebook's entries as plain text."""
    paragraphs = system.split("\n\n")
    notebook = next((each for each in paragraphs if each.startswith(NOTEBOOK)), "")
    facts = [json.loads(line)["text"] for line in notebook.split("\n")[1:]]
    return "\n\n".join(each for each in paragraphs if each != notebook), " ".join(facts)


def _turns(answers: dict[str, str]) -> list[Message]:
    pairs = ((Message(role="user", content=q), Message(role="assistant", content=a)) for q, a in answers.items())
    return [message for pair in pairs for message in pair]


class _Spoke(Exception):
    """The starter began to answer in words."""


def _interrupt(_delta: str) -> None:
    raise _Spoke


async def _choose_tool(model: Model, request: ModelRequest) -> Reply | None:
    tools = [SIMPLER.get(tool.name, tool) for tool in request.tools if tool.name in TAUGHT]
    choice = ModelRequest(PROMPT, [*_turns(EXAMPLES), request.messages[-1]], tools)
    try:
        reply = await model.respond(choice, Deltas(_interrupt, _interrupt))
    except _Spoke:
        return None
    return replace(reply, tool_calls=[_real_call(call) for call in reply.tool_calls]) if reply.tool_calls else None


def _without_ids(message: Message) -> Message:
    if message.role == "tool" and message.name in DONE and not message.is_error:
        return message.model_copy(update={"content": DONE[message.name]})
    return message


def _real_call(call: ToolCall) -> ToolCall:
    name = next((name for name, spec in SIMPLER.items() if spec.name == call.name), call.name)
    match arguments := call.arguments:
        case {"after": int(after), "unit": str(unit), "message": message} if name == SCHEDULE and unit in SECONDS:
            arguments = {"in_seconds": after * SECONDS[unit], "message": message}
    return call.model_copy(update={"name": name, "arguments": arguments})
