"""The service on a real uvicorn, in a thread or as a process, and a client for it."""

import asyncio
import json
import os
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import uvicorn

from .servers import free_port, is_listening, wait_until


@dataclass(frozen=True)
class Event:
    id: str
    type: str
    run_id: str
    data: dict


def read_events(response):
    """The events of a streamed response, as they come."""
    assert response.status_code == 200, response.read()
    fields = {}
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        else:
            if "data" in fields:
                event = json.loads(fields["data"])
                assert event["type"] == fields["event"]
                yield Event(fields["id"], event["type"], event["run_id"], event["data"])
            fields = {}


def types(events):
    return [event.type for event in events]


def text_of(events):
    """What a client that goes by chunks alone ends up showing, for the root run."""
    texts, finished = {}, set()
    for event in events:
        if event.type == "llm_stream_chunk" and event.run_id == events[0].run_id:
            texts[event.data["message_id"]] = texts.get(event.data["message_id"], "") + event.data["content_chunk"]
        elif event.type == "message_created":
            finished.add(event.data["message"]["id"])
        elif event.type == "message_discarded":
            texts.pop(event.data["message_id"], None)
        elif event.type == "execution_resumed":
            texts = {key: text for key, text in texts.items() if key in finished}
    return "".join(texts.values())


def ok(response, status=200):
    assert response.status_code == status, f"{response.status_code}: {response.text}"
    return response.json() if response.content else None


def refused(response, status, code=None):
    """The problem's detail."""
    problem = ok(response, status)
    if response.url.path.startswith("/v1/"):  # in OpenAI's shape
        problem = {"code": problem["error"]["code"], "detail": problem["error"]["message"]}
    else:
        assert response.headers["content-type"] == "application/problem+json"
    assert code in (None, problem["code"]), problem
    return problem["detail"]


class Client(httpx.Client):
    """Each way to start a run takes the body's fields as keywords, and makes a new thread unless one is named."""

    def __init__(self, url, **options):
        super().__init__(base_url=url, timeout=60, verify=False, **options)  # loading certificates is slow
        self.url = url

    def _run_request(self, message, thread, headers, **body):
        body = {"create_thread": True, **({} if message is None else {"message": message}), **body}
        return {"method": "POST", "url": f"/threads/{thread or uuid.uuid4()}/runs", "json": body, "headers": headers}

    def post_run(self, message=None, thread=None, headers=None, **body):
        """The raw response of a blocking run."""
        return self.request(**self._run_request(message, thread, headers, **{"stream": False, **body}))

    def run(self, message=None, thread=None, **body):
        """The AgentResult."""
        return ok(self.post_run(message, thread, **body))

    def start(self, message=None, thread=None, **body):
        """The Run, at once."""
        return ok(self.post_run(message, thread, background=True, **body), 202)

    @contextmanager
    def streaming(self, message=None, thread=None, headers=None, **body):
        """An iterator of the run's events. Leaving the block drops the connection."""
        with self.stream(**self._run_request(message, thread, headers, **body)) as response:
            yield read_events(response)

    def streamed(self, message=None, thread=None, **body):
        with self.streaming(message, thread, **body) as events:
            return list(events)

    def events(self, run_id, after=None):
        with self.stream(
            "GET", f"/runs/{run_id}/events", headers={"Last-Event-ID": after} if after else {}
        ) as response:
            return [] if response.status_code == 204 else list(read_events(response))

    def result(self, run_id):
        return ok(self.get(f"/runs/{run_id}/result", params={"wait": True}))

    def decide(self, run_id, *decisions, **body):
        """The raw response of a blocking `continue`."""
        return self.post(f"/runs/{run_id}/continue", json={"decisions": decisions, "stream": False, **body})

    def messages(self, thread):
        """All of them. Large messages take more than one page."""
        page = ok(self.get(path := f"/threads/{thread}/messages", params={"limit": 1000}))
        found = page["data"]
        while page["next_cursor"]:
            page = ok(self.get(path, params={"limit": 1000, "cursor": page["next_cursor"]}))
            found += page["data"]
        return found


class _QuickServer(uvicorn.Server):
    """uvicorn, without the two sleeps of 0.1 s that it takes to stop even when idle."""

    async def main_loop(self):
        ticking = asyncio.create_task(super().main_loop())
        while not self.should_exit:
            await asyncio.sleep(0.01)
        ticking.cancel()

    async def shutdown(self, sockets=None):
        if self.server_state.connections or self.server_state.tasks:
            await super().shutdown(sockets)
            return
        for server in self.servers:
            server.close()
        await self.lifespan.shutdown()


@contextmanager
def serving(app, port=None):
    """A client for any ASGI app, which runs in a thread of this process."""
    port = port or free_port()
    # uvicorn and httpx would both drop an idle connection after 5 s, and a request sent just then would be reset.
    timeouts = {"timeout_keep_alive": 75, "timeout_graceful_shutdown": 1}
    server = _QuickServer(uvicorn.Config(app, port=port, log_config=None, access_log=False, **timeouts))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        wait_until(lambda: server.started or not thread.is_alive(), "the service to start")
        assert server.started
        with Client(f"http://127.0.0.1:{port}") as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


class Replica:
    """`treadle serve` as a process of its own, which a test can signal. Keywords are environment variables."""

    def __init__(
        self, folder, *arguments, port=None, command=("treadle", "serve"), python=sys.executable, **environment
    ):
        self.port = port or free_port()
        self.log = folder / f"replica-{self.port}.log"
        command = [python, "-m", *command, *map(str, arguments), "--port", str(self.port)]
        with self.log.open("ab") as log:
            environment = os.environ | {name: str(value) for name, value in environment.items()}
            self.process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        self.client = Client(f"http://127.0.0.1:{self.port}")

    def __enter__(self):
        wait_until(lambda: self.process.poll() is not None or is_listening(self.port), "the replica to listen")
        assert self.process.poll() is None, self.log.read_text()
        return self

    def __exit__(self, *_):
        self.client.close()
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
