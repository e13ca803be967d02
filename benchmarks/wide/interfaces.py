"""Each way to ask for a run. All of them approve what waits, one call at a time, and give back the answer."""

import asyncio
import base64
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import psutil

from tests.protocols.wire import AgUi, AiSdk
from tests.support.service import ok, read_events
from treadle import Decision, Message, Settings, Thread, ThreadStore

from ..fake_model import FILLER
from .agents import agents
from .stage import Service

Json = dict[str, Any]
Ask = Callable[[], Any]
"""Gives the structured answer if there is one, and otherwise the text."""


@dataclass
class Job:
    text: str
    agent: str = "plain"
    history: int = 0  # messages in the thread beforehand
    files: int = 0

    def earlier(self) -> list[Json]:
        return [{"role": ("user", "assistant")[n % 2], "content": f"{n}{FILLER}"} for n in range(self.history)]

    def documents(self) -> list[bytes]:
        return [f"{number}{FILLER * 20}".encode() for number in range(self.files)]

    def data_urls(self) -> list[str]:
        return [f"data:text/plain;base64,{base64.b64encode(data).decode()}" for data in self.documents()]


class Interface(ABC):
    process: psutil.Process

    @abstractmethod
    def prepare(self, job: Job) -> Ask: ...


class OverHttp(Interface):
    def __init__(self, service: Service, format: str = "chat") -> None:
        self.api, self.process, self.format = service.api, service.process, format

    def new_thread(self, job: Job) -> str:
        thread = str(uuid4())
        if job.history:
            ok(self.api.post("/threads", json={"id": thread, "messages": job.earlier()}), 201)
            ok(self.api.get("/search?q=none"))  # which indexes them now, and not while a run is being timed
        return thread


class Native(OverHttp):
    @abstractmethod
    def send(self, path: str, body: Json) -> Json:
        """Gives the `run`, and its `content` and `structured_data`."""

    def prepare(self, job: Job) -> Ask:
        path = f"/threads/{self.new_thread(job)}/runs"
        message = {"content": job.text, "attachments": [{"filename": "a.txt", "data": url} for url in job.data_urls()]}

        def ask() -> Any:
            end = self.send(path, {"message": message, "agent": f"{job.agent}-{self.format}", "create_thread": True})
            while pause := end["run"]["pause"]:
                decisions = [{"tool_call_id": pause["pending"][0]["tool_call_id"], "action": "approve"}]
                end = self.send(f"/runs/{end['run']['id']}/continue", {"decisions": decisions})
            return end["structured_data"] or end["content"] or end["run"]["error"]

        return ask


class Streamed(Native):
    def send(self, path: str, body: Json) -> Json:
        return list(read_events(self.api.post(path, json=body)))[-1].data


class Blocking(Native):
    def send(self, path: str, body: Json) -> Json:
        return ok(self.api.post(path, json=body | {"stream": False}))


class Background(Native):
    def send(self, path: str, body: Json) -> Json:
        return self.api.result(ok(self.api.post(path, json=body | {"background": True}), 202)["id"])


class Protocol(OverHttp):
    wire: type[AgUi | AiSdk]

    @abstractmethod
    def question(self, job: Job) -> Json: ...

    @abstractmethod
    def ending(self, events: Sequence[Json]) -> tuple[str | None, Any]:
        """The call that waits for approval, and the structured answer."""

    def chat(self, thread: str, agent: str = "plain") -> AgUi | AiSdk:
        chat = self.wire(self.api, thread)
        chat.path = chat.path.replace("support", f"{agent}-{self.format}")
        return chat

    def history(self, chat: AgUi | AiSdk) -> list[Json]:
        """As a client would hold a thread of up to 1,000 messages."""
        return [chat.message(each["content"], each["role"], each["id"]) for each in self.api.messages(chat.thread)]

    def prepare(self, job: Job) -> Ask:
        chat = self.chat(self.new_thread(job), job.agent)
        history = [*(self.history(chat) if job.history else ()), self.question(job)]

        def ask() -> Any:
            events = chat.send(*history)
            while waiting := self.ending(events)[0]:
                reply, fields = chat.approve(waiting)
                events = chat.send(*history, reply, **fields)
            return self.ending(events)[1] or chat.text(event for event in events if "subagentRunId" not in event)

        return ask


class OverAgUi(Protocol):
    wire = AgUi

    def question(self, job: Job) -> Json:
        files = [{"type": "document", "source": {"type": "data", "value": url}} for url in job.data_urls()]
        return {"id": "question", "role": "user", "content": [{"type": "text", "text": job.text}, *files]}

    def ending(self, events: Sequence[Json]) -> tuple[str | None, Any]:
        return next((each["id"] for each in events[-1]["outcome"].get("interrupts", ())), None), events[-1].get(
            "result"
        )


class OverAiSdk(Protocol):
    wire = AiSdk

    def question(self, job: Job) -> Json:
        files = [{"type": "file", "url": url, "mediaType": "text/plain"} for url in job.data_urls()]
        return {"id": "question", "role": "user", "parts": [{"type": "text", "text": job.text}, *files]}

    def ending(self, events: Sequence[Json]) -> tuple[str | None, Any]:
        waiting = next((event["approvalId"] for event in events if "approvalId" in event), None)
        return waiting, events[-1]["messageMetadata"]["treadle"].get("structuredData")


class InProcess(Interface):
    def __init__(self, runner: asyncio.Runner, store: ThreadStore) -> None:
        self.process, self.wait, self.store = psutil.Process(), runner.run, store
        self._agents = agents("chat", session_store=store)

    def prepare(self, job: Job) -> Ask:
        agent, thread = self._agents[job.agent], Thread(messages=[Message(**each) for each in job.earlier()])
        if job.history:
            self.wait(self.store.save(thread))
        message = Message(role="user", content=job.text)
        for data in job.documents():
            message.add_attachment(data, "a.txt")

        async def ask() -> Any:
            result = await agent.run(message, session_id=thread.id)
            while pause := result.run.pause:
                decisions = [Decision(tool_call_id=pause.pending[0].tool_call_id, action="approve")]
                result = await agent.continue_run(result, decisions)
            return result.structured_data.model_dump() if result.structured_data else result.content

        return lambda: self.wait(ask())


@contextmanager
def in_process(settings: Settings) -> Iterator[InProcess]:
    with asyncio.Runner() as runner:
        yield InProcess(runner, ThreadStore(settings=settings))
