"""Which of two equal requests is a retry, and which is meant as a new one."""

import asyncio
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from openai import APIError, RateLimitError

from tests.protocols.agents import KEY
from tests.support.servers import wait_until
from treadle import Agent, ModelError, tool
from treadle.core.models import Model, Reply
from treadle.testing import ScriptedModel, call

from .agents import PICK, assistant, sdk, user


class Till:
    """An agent whose tool has a side effect, and does not return until it is let go."""

    def __init__(self):
        self.charges, self.go = 0, threading.Event()

        @tool
        async def charge() -> str:
            """Charge the card."""
            self.charges += 1
            while not self.go.is_set():
                await asyncio.sleep(0.01)
            return "charged"

        model = ScriptedModel.answering(lambda request: "Done." if len(request.messages) > 1 else call("charge"))
        self.agent = Agent(name="till", model=model, tools=[charge])

    def wait_for(self, charges):
        try:
            wait_until(lambda: self.charges == charges, f"charge {charges}")
        except BaseException:
            self.go.set()
            raise


def ask(api, **headers):
    with sdk(api) as openai:
        answer = openai.chat.completions.create(model="till", messages=[user("a")], extra_headers=headers)
        return answer.treadle["run_id"]


def test_an_equal_request_does_not_join_the_run_of_a_living_replica(serve, database_url):
    till = Till()
    one, other = serve(till.agent, lease_seconds=2), serve(till.agent, lease_seconds=2)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(ask, one)
        till.wait_for(1)
        second = pool.submit(ask, other)
        till.wait_for(2)
        till.go.set()
    assert first.result() != second.result()


def test_an_sdks_retry_of_a_refused_request_does_not_join_an_equal_one(serve):
    till = Till()
    api = serve(till.agent, user_max_runs=1, api_keys=[KEY])
    api.headers["X-User-Id"] = "ann"
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(ask, api)
        till.wait_for(1)
        with pytest.raises(RateLimitError):
            ask(api)
        till.go.set()
    assert ask(api, **{"x-stainless-retry-count": "1"}) != first.result()


def test_conversations_that_read_alike_never_get_each_others_results(serve):
    numbers = itertools.count(1)

    @tool
    async def open_ticket() -> str:
        """Open a ticket."""
        return f"ticket {next(numbers)}"

    def reply(request):
        if (last := request.messages[-1]).content in ("open", "pick"):
            return call("open_ticket" if last.content == "open" else "pick_date")
        return "Done." if last.role == "tool" else str([m.content for m in request.messages if m.role == "tool"])

    with sdk(serve(Agent(name="a", model=ScriptedModel.answering(reply), tools=[open_ticket]))) as openai:

        def chat(*messages):
            tools = [{"type": "function", "function": PICK}]
            return openai.chat.completions.create(model="a", messages=messages, tools=tools)

        for _ in range(2):
            chat(user("open"))
        assert chat(user("open"), assistant("Done."), user("which?")).choices[0].message.content == "[]"

        older, _ = chat(user("pick")), chat(user("pick"))
        asked = older.choices[0].message
        result = {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "Monday"}
        assert chat(user("pick"), asked.to_dict(), result).treadle["run_id"] == older.treadle["run_id"]


def test_each_of_several_equal_requests_that_were_cut_gets_its_own_run_again(serve):
    both = asyncio.Barrier(2)

    class Stumbling(Model):
        name, calls = "stumbling", 0

        async def respond(self, request, deltas):
            self.calls += 1
            if self.calls > 2:
                return Reply("Right.")
            deltas.text("Wrong")
            await both.wait()
            raise ModelError("The stream was cut.", wait=0.01)

    api = serve(Agent(name="till", model=Stumbling()))

    def cut(_):
        with sdk(api) as openai, pytest.raises(APIError, match="took back"):
            stream = openai.chat.completions.create(model="till", messages=[user("a")], stream=True)
            list(stream)
        return stream.response.headers["x-run-id"]

    with ThreadPoolExecutor(2) as pool:
        owed = set(pool.map(cut, range(2)))
        assert set(pool.map(lambda _: ask(api), range(2))) == owed
    assert ask(api) not in owed
