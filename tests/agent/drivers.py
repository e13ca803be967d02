"""One way to drive an agent, over HTTP or in process, and ways to read what comes back."""

import asyncio
import uuid

from pydantic_core import to_jsonable_python

from tests.support.service import ok, read_events
from treadle import StructuredOutputError, TreadleError
from treadle.embedded.loops import wait_for


class Refused(Exception):
    """A request that was not taken. Its text is the code, then the detail."""


class OverHttp:
    def __init__(self, client, agent):
        self.client, self.agent, self.thread = client, agent, str(uuid.uuid4())

    def _answer(self, response):
        if response.status_code >= 400:
            raise Refused("{code}: {detail}".format(**response.json()))
        return response.json()

    def run(self, asked="Go.", **options):
        options["message" if isinstance(asked, str) else "input"] = asked
        return self._answer(self.client.post_run(thread=self.thread, agent=self.agent.name, **options))

    def stream(self, asked="Go.", **options):
        request = {"message": asked, "agent": self.agent.name, "create_thread": True, **options}
        with self.client.stream("POST", f"/threads/{self.thread}/runs", json=request) as response:
            if response.status_code >= 400:
                response.read()
                self._answer(response)
            for event in read_events(response):
                yield {"type": event.type, "run_id": event.run_id, "data": event.data}

    def resume(self, result, *decisions, **options):
        return self._answer(self.client.decide(result["run"]["id"], *decisions, **options))

    async def steer(self, text):
        """For a model's step, which runs on the server's loop."""
        await asyncio.to_thread(self.client.start, text, self.thread, agent=self.agent.name, on_conflict="steer")

    def cancel(self, run_id):
        ok(self.client.post(f"/runs/{run_id}/cancel"))

    def messages(self):
        return self.client.messages(self.thread)


class InProcess:
    """Answers in the shape that HTTP does."""

    def __init__(self, agent):
        self.agent, self.thread = agent, str(uuid.uuid4())

    def _answer(self, call):
        try:
            result = call()
        except StructuredOutputError:
            raise
        except TreadleError as error:
            raise Refused(f"{error.code}: {error.detail}") from error
        return to_jsonable_python({**vars(result), "success": result.success, "thread": None})

    def run(self, asked="Go.", **options):
        return self._answer(lambda: self.agent.run_sync(asked, session_id=self.thread, **options))

    def stream(self, asked="Go.", **options):
        try:
            yield from map(to_jsonable_python, self.agent.stream_sync(asked, session_id=self.thread, **options))
        except TreadleError as error:
            raise Refused(f"{error.code}: {error.detail}") from error

    def resume(self, result, *decisions, **options):
        return self._answer(lambda: self.agent.continue_run_sync(result["run"]["id"], decisions, **options))

    def cancel(self, run_id):
        assert self.agent.cancel_run_sync(run_id)

    def messages(self):
        thread = wait_for(self.agent.session_store.get(self.thread))
        return to_jsonable_python(thread.messages) if thread else []


def calls(result):
    return result["execution"]["tool_calls"]


def outcomes(result):
    """Each call's result or error."""
    return [each["result"] if each["success"] else each["error"] for each in calls(result)]


def pending(result):
    return result["run"]["pause"]["pending"]


def decide(call, action="approve", **more):
    return {"tool_call_id": call["tool_call_id"], "action": action, **more}


def of_type(events, kind):
    return [event["data"] for event in events if event["type"] == kind]


def chunks(events):
    return [data["content_chunk"] for data in of_type(events, "llm_stream_chunk")]
