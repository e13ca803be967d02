"""Workflows, their questions, and background tasks."""

import json

import pytest
from openai import BadRequestError, ConflictError

from tests.protocols.agents import KEY
from tests.support.servers import wait_until
from tests.support.service import ok
from treadle import Agent, WorkflowContext, workflow
from treadle.testing import ScriptedModel, call

from .agents import assistant, sdk, user


@workflow
async def order(ctx: WorkflowContext, item: str) -> dict:
    count = await ctx.ask("count", "How many?", schema=int)
    return {"item": item, "count": count, "sure": await ctx.ask("sure", "Are you sure?", schema=bool)}


@workflow
async def publish(ctx: WorkflowContext) -> str:
    return "Out." if await ctx.ask("publish", "May it go out?", schema=bool, by="manager") else "Held."


@workflow(background=True)
async def export(ctx: WorkflowContext) -> str:
    return f"exported {await ctx.wait_for('ready')}"


class Chat:
    def __init__(self, openai, model):
        self.openai, self.model, self.history = openai, model, []

    def say(self, text):
        self.last = self.openai.chat.completions.create(model=self.model, messages=[*self.history, user(text)])
        self.history += [user(text), assistant(self.last.choices[0].message.content)]
        return self.history[-1]["content"]


def test_a_workflow_asks_its_questions_in_words(serve):
    with sdk(serve(order)) as openai:
        chat = Chat(openai, "order")
        assert chat.say("tea").startswith("How many?")
        with pytest.raises(BadRequestError, match="does not fit"):
            chat.say("a few")
        assert chat.say("3").startswith("Are you sure?")
        assert json.loads(chat.say("approve")) == {"item": "tea", "count": 3, "sure": True}
        assert [event["data"]["name"] for event in chat.last.treadle["events"]] == ["sure"]


def test_the_user_cannot_give_what_a_role_must(serve):
    api = serve(publish, api_keys=[KEY])
    api.headers.update({"Authorization": f"Bearer {KEY}", "X-User-Id": "ann"})
    with sdk(api) as openai:
        begun, manager = (
            openai.responses.create(model="publish", input="{}", background=True),
            {"X-User-Id": "max", "X-Roles": "manager"},
        )
        (waiting,) = wait_until(lambda: ok(api.get("/approvals", headers=manager))["data"], "the question")
        with pytest.raises(ConflictError):
            openai.responses.create(model="publish", input="approve", previous_response_id=begun.id)
        ok(api.post(f"/approvals/{waiting['tool_call_id']}", json={"action": "deny"}, headers=manager))
        assert list(openai.responses.retrieve(begun.id, stream=True))[-1].response.output_text == "Held."


def test_a_tasks_result_is_known_at_the_next_message(serve):
    def reply(request):
        return call("export") if len(request.messages) == 1 else f"Known: {'exported 7' in str(request.messages)}"

    api = serve(Agent(name="desk", model=ScriptedModel.answering(reply), tools=[export]))
    with sdk(api) as openai:
        chat = Chat(openai, "desk")
        assert chat.say("Export") == "Known: False"
        (task,), thread = chat.last.treadle["tasks"], chat.last.treadle["thread_id"]
        ok(api.post(f"/runs/{task['id']}/signals/ready", json=7), 202)
        wait_until(lambda: api.messages(thread)[-1]["content"] == "Known: True", "the follow-up")
        assert chat.say("Well?") == "Known: True"
