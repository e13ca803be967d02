"""Agents beside the one that all protocols' tests use, and what the tests of both formats share."""

import asyncio

import httpx2
from openai import OpenAI

from tests.protocols.agents import KEY, add
from tests.support.service import ok
from treadle import Agent, Middleware, ModelError, Refuse, Reply, RetryAgentRun, Source, ToolContext, tool
from treadle.core.models import Model
from treadle.testing import ScriptedModel, call

PICK = {"name": "pick_date", "description": "Ask for a date.", "parameters": {"type": "object", "properties": {}}}


def sdk(api, **options):
    user = {"X-User-Id": name} if (name := api.headers.get("x-user-id")) else {}
    options = {"api_key": KEY, "default_headers": user, "max_retries": 0} | options
    http = httpx2.Client(verify=False)  # loading certificates is slow
    return OpenAI(base_url=f"{api.url}/v1", http_client=http, _strict_response_validation=True, **options)


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def threads_of(api):
    return ok(api.get("/threads", params={"metadata.treadle.unlisted": "openai"}))["data"]


@tool
async def announce(context: ToolContext) -> str:
    """Emit an event."""
    context.emit("stage", {"done": 1})
    return "announced"


def _report(request):
    if request.messages[-1].role == "user":
        return Reply("Let me look.", tool_calls=[call("announce")])
    return Reply("It is sunny.", sources=[Source(title="Forecast", url="https://example.com/sun")])


def _in_json(request):
    return '{"total": 5}' if len(request.messages) > 1 else '{"total": "five"}'


class Echoing(Model):
    """Every other attempt breaks off, after the start of the same answer."""

    name, _broke = "echoing", False

    async def respond(self, request, deltas):
        self._broke = not self._broke
        deltas.text("One tw")
        await asyncio.sleep(0.01)
        if self._broke:
            raise ModelError("The stream was cut.", wait=0.01)
        deltas.text("o three")
        return Reply("One two three")


class Strict(Middleware):
    async def on_input(self, ctx, message):
        if "secret" in message.content:
            raise Refuse("No secrets.")
        return message

    async def on_answer(self, ctx, answer):
        if answer.text == "A draft.":
            raise RetryAgentRun("Again.")
        return answer


def others():
    def answering(name, answer, **options):
        return Agent(name=name, model=ScriptedModel.answering(answer), **options)

    return [
        answering("reporter", _report, tools=[announce]),
        answering("counter", _in_json),
        answering(
            "checked", lambda asked: "Final." if "Again" in str(asked.messages) else "A draft.", middleware=[Strict()]
        ),
        answering("prompt", lambda request: request.system, instructions="Be brief."),
        answering("toolbox", lambda request: f"Offered: {[spec.name for spec in request.tools]}", tools=[add]),
        answering(
            "pair", lambda asked: "Both." if len(asked.messages) > 1 else [call("pick_date", n=n) for n in (1, 2)]
        ),
        answering("terse", lambda _: Reply("Cut sho", finish="length")),
        Agent(name="echoing", model=Echoing()),
    ]
