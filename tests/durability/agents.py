"""The agent that these tests interrupt, in this process or as a replica's agents file.

A message is a script's name and a folder. Tools note each call there, and wait there for a file named `go`.
"""

import asyncio
import time
from pathlib import Path

from treadle import Agent, Middleware, Reply, tool
from treadle.testing import ScriptedModel, call

FIRST_HALF = "".join(f"word{n} " for n in range(20))
STORY = f"{FIRST_HALF}and so it ends."


def _note(folder, what):
    with (Path(folder) / "calls").open("a") as calls:
        calls.write(f"{what}\n")


async def _gate(folder):
    while not (Path(folder) / "go").exists():
        await asyncio.sleep(0.02)


def _brief(name, **options):
    async def act(folder: str) -> str:
        _note(folder, name)
        await asyncio.sleep(0.02)  # so that its result gets a commit of its own
        return f"{name} done"

    return tool(act, name=name, **options)


@tool
def charge(folder: str) -> str:
    _note(folder, "charge")
    while not (Path(folder) / "go").exists():
        time.sleep(0.02)
    return "charged"


@tool(risk="read_only")
async def search(folder: str) -> str:
    _note(folder, "search")
    await _gate(folder)
    return "found\u2028it\u2029all\x85"


def _steps(script, folder):
    """The calls of each reply before the last."""
    here = {"folder": folder}
    return {
        "charge": [[call("email", **here), call("charge", **here)]],
        "search": [[call("search", **here)]],
        "approve": [[call("refund", **here), call("erase", **here)]],
        "delegate": [[call("agent.member.helper", task=f"search {folder}")]],
        "entrust": [[call("agent.member.helper", task=f"charge {folder}")]],
        "errand": [[call("email", **here)]],
        "everything": [
            [call("look", **here), call("book", **here)],
            [call("agent.member.helper", task=f"errand {folder}")],
            [call("refund", **here)],
        ],
    }.get(script, [])


class Actor(ScriptedModel):
    """It goes by the transcript alone, as a real model does."""

    async def respond(self, request, deltas):
        start = max(n for n, message in enumerate(request.messages) if message.role == "user")
        asked, replies = request.messages[start].content, request.messages[start:]
        script, _, folder = asked.partition(" ")
        if script == "story":
            for word in FIRST_HALF.split():
                deltas.text(f"{word} ")
            await _gate(folder)
            deltas.text(STORY.removeprefix(FIRST_HALF))
            return Reply(text=STORY)
        steps, done = _steps(script, folder), sum(message.role == "assistant" for message in replies)
        reply = Reply(f"Step {done} now. ", tool_calls=steps[done]) if done < len(steps) else f"Did {script}."
        return await ScriptedModel(reply).respond(request, deltas)


class Dawdler(Middleware):
    """Awaits in every hook, so that a commit can fall in each."""

    async def _pass(self, ctx, value):
        await asyncio.sleep(0.01)
        return value

    async def _wrap(self, ctx, asked, call_next):
        return await self._pass(ctx, await call_next(await self._pass(ctx, asked)))

    async def wrap_tool(self, ctx, call, call_next):
        result = await self._wrap(ctx, call, call_next)
        return await self._wrap(ctx, call, call_next) if call.name == "email" else result  # as a retry would

    on_input = select_tools = check_call = on_answer = on_pause = on_end = on_output = _pass
    wrap_model, output_window = _wrap, 4


def clerk_named(name, *middleware):
    tools = [charge, search, _brief("look", risk="read_only"), _brief("book"), _brief("email")]
    approved = [_brief("refund", risk="destructive"), _brief("erase", risk="destructive")]
    helper = Agent(name="helper", mode="member", model=Actor(), tools=tools)
    options = {"members": {"helper": helper}, "middleware": middleware}
    return Agent(name=name, mode="delegator", model=Actor(), tools=tools + approved, **options)


clerk = clerk_named("clerk")
