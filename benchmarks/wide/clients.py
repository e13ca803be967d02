"""OpenAI's API and the Python client, each beside the native route that does the same work."""

import json
from collections.abc import Callable
from uuid import uuid4

from tests.support.service import ok
from treadle import Client

from .interfaces import Ask, Blocking, Job, Json, OverHttp, Streamed
from .runs import FEATURES, compared
from .stage import Service, Stage


class OverOpenAI(OverHttp):
    """A history is sent once beforehand, as it would have been in the conversation's last turn."""

    is_streamed = False
    path: str
    field: str
    text_of: Callable[[list[Json]], str]

    def send(self, job: Job, history: list[Json]) -> Ask:
        body = {"model": f"{job.agent}-{self.format}", self.field: history, "stream": self.is_streamed}
        content = json.dumps(body)

        def ask() -> str:
            response = self.api.post(self.path, content=content, headers={"Content-Type": "application/json"})
            events = [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")]
            return type(self).text_of(events or [ok(response)])

        return ask

    def prepare(self, job: Job) -> Ask:
        question, history = {"role": "user", "content": job.text}, []
        if job.history:
            history = [{"role": "user", "content": str(uuid4())}, *job.earlier()[1:-2], question]
            history += [{"role": "assistant", "content": self.send(job, history)()}]
        return self.send(job, [*history, question])


class Chat(OverOpenAI):
    path, field = "/v1/chat/completions", "messages"

    @staticmethod
    def text_of(objects: list[Json]) -> str:
        choices = [each["choices"][0] for each in objects]
        return "".join(each.get("delta", each.get("message")).get("content") or "" for each in choices)


class StreamedChat(Chat):
    is_streamed = True


class Responses(OverOpenAI):
    path, field = "/v1/responses", "input"

    @staticmethod
    def text_of(objects: list[Json]) -> str:
        return str(objects[-1].get("response", objects[-1])["output"][-1]["content"][0]["text"])


class StreamedResponses(Responses):
    is_streamed = True


class PythonClient(OverHttp):
    def prepare(self, job: Job) -> Ask:
        client, fields = self.client, {"thread_id": self.new_thread(job), "agent": f"{job.agent}-{self.format}"}
        if self.is_streamed:
            return lambda: list(client.stream(job.text, **fields))[-1].data.content
        return lambda: client.run(job.text, **fields).content

    def __init__(self, service: Service, client: Client, *, is_streamed: bool) -> None:
        super().__init__(service)
        self.client, self.is_streamed = client, is_streamed


def beside_native(on: Stage) -> str:
    service = on.service()
    client = on.stack.enter_context(Client(service.api.url))
    thread = FEATURES[1]._replace(job=lambda n: Job("do chat 0", "windowed", history=n))  # with no summary to write
    features = [FEATURES[0], thread, FEATURES[4]]
    streamed = {
        "Native": Streamed(service),
        "Chat Completions": StreamedChat(service),
        "Responses": StreamedResponses(service),
        "Client": PythonClient(service, client, is_streamed=True),
    }
    whole = {
        "Native": Blocking(service),
        "Chat Completions": Chat(service),
        "Responses": Responses(service),
        "Client": PythonClient(service, client, is_streamed=False),
    }
    return f"{compared('Streamed', features, streamed)}\n\n{compared('Whole', features, whole)}"
