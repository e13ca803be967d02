"""The operations of the native API."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar, Unpack
from urllib.parse import quote
from uuid import NAMESPACE_URL, uuid4, uuid5

from pydantic import BaseModel

from ..core.events import ExecutionEvent
from ..core.files import Attachment, File
from ..core.messages import Message, Thread
from ..core.pages import Page
from ..core.records import JsonObject, new_id
from ..core.results import AgentResult
from ..core.runs import Decision, Run
from .objects import AgentInfo, ApprovalRequest, Files, RunFields, ThreadEvent
from .plans import Emit, Emitting, Plan, iteration, operation
from .requests import NoAnswerYet, Requests, path_of
from .streams import follow_run, follow_thread

R = TypeVar("R", bound=BaseModel)

PAGE = 200


class Api:
    _requests: Requests

    # Runs

    @operation
    def run(self, message: str | None = None, **fields: Unpack[RunFields]) -> Plan[AgentResult]:
        """Run an agent, and wait until it ends or pauses."""
        return (yield from self._wait(*(yield from self._new_run(message, fields))))

    @iteration
    def stream(self, message: str | None = None, **fields: Unpack[RunFields]) -> Emitting[ExecutionEvent]:
        """Run an agent, and give its events until it ends or pauses. It starts when the first is asked for."""
        path, body, key = yield from self._new_run(message, fields)
        yield from follow_run(self._requests, self._requests.new("POST", path, body, key=key))

    @operation
    def start(self, message: str | None = None, **fields: Unpack[RunFields]) -> Plan[Run]:
        """Start a run, and do not wait for it."""
        path, body, key = yield from self._new_run(message, fields)
        return (yield from self._call(Run, "POST", path, body | {"background": True}, key=key))

    @operation
    def get_run(self, run_id: str) -> Plan[Run]:
        return self._call(Run, "GET", path_of("runs", run_id))

    @operation
    def result(self, run_id: str, *, wait: bool = True) -> Plan[AgentResult]:
        """Once the run has ended or paused; or, without `wait`, as it stands."""
        return self._result(run_id) if wait else self._call(AgentResult, "GET", path_of("runs", run_id, "result"))

    @iteration
    def events(self, run_id: str, *, after: str | None = None) -> Emitting[ExecutionEvent]:
        """A run's events until it ends or pauses. `after` is an event's `id`."""
        return follow_run(self._requests, self._requests.new("GET", path_of("runs", run_id, "events"), after=after))

    @operation
    def cancel(self, run_id: str) -> Plan[Run]:
        return self._call(Run, "POST", path_of("runs", run_id, "cancel"))

    @operation
    def signal(self, run_id: str, name: str, data: Any = None) -> Plan[None]:
        """Give data to the workflow that waits for it by that name."""
        yield from self._send("POST", f"{path_of('runs', run_id, 'signals')}/{quote(name, safe='')}", data)

    # Pauses

    @operation
    def continue_run(
        self, run_id: str, decisions: Sequence[Decision] = (), *, message: str | None = None, files: Files = ()
    ) -> Plan[AgentResult]:
        """Resume a paused run, and wait until it ends or pauses again."""
        body = {"decisions": decisions, "message": (yield from self._message(message, files))}
        return (yield from self._wait(path_of("runs", run_id, "continue"), body))

    @iteration
    def continue_stream(
        self, run_id: str, decisions: Sequence[Decision] = (), *, message: str | None = None, files: Files = ()
    ) -> Emitting[ExecutionEvent]:
        """Resume a paused run, and give the events that follow."""
        body = {"decisions": decisions, "message": (yield from self._message(message, files))}
        yield from follow_run(self._requests, self._requests.new("POST", path_of("runs", run_id, "continue"), body))

    @operation
    def approve(self, run_id: str, tool_call_id: str, *, arguments: JsonObject | None = None) -> Plan[AgentResult]:
        decision = Decision(tool_call_id=tool_call_id, action="approve", arguments=arguments)
        return self._wait(path_of("runs", run_id, "continue"), {"decisions": [decision]})

    @operation
    def deny(self, run_id: str, tool_call_id: str, *, reason: str | None = None) -> Plan[AgentResult]:
        decision = Decision(tool_call_id=tool_call_id, action="deny", reason=reason)
        return self._wait(path_of("runs", run_id, "continue"), {"decisions": [decision]})

    @iteration
    def approvals(self, *, status: str = "pending") -> Emitting[ApprovalRequest]:
        """The calls of other users that the caller's roles may decide."""
        return self._list(Page[ApprovalRequest], "/approvals", status=status)

    @operation
    def decide_approval(
        self,
        tool_call_id: str,
        action: Literal["approve", "deny", "result"],
        *,
        arguments: JsonObject | None = None,
        reason: str | None = None,
        output: Any = None,
    ) -> Plan[ApprovalRequest]:
        """`output` goes with `result`, and answers a workflow's question."""
        body = {"action": action, "arguments": arguments, "reason": reason, "output": output}
        return self._call(ApprovalRequest, "POST", path_of("approvals", tool_call_id), body)

    # Threads

    @operation
    def create_thread(
        self, thread_id: str | None = None, *, title: str | None = None, metadata: JsonObject | None = None
    ) -> Plan[Thread]:
        return self._call(Thread, "POST", "/threads", {"id": thread_id, "title": title, "metadata": metadata or {}})

    @operation
    def get_thread(self, thread_id: str) -> Plan[Thread]:
        return self._call(Thread, "GET", path_of("threads", thread_id))

    @operation
    def update_thread(
        self, thread_id: str, *, title: str | None = None, metadata: JsonObject | None = None
    ) -> Plan[Thread]:
        """Set the title, and merge metadata, where a `None` removes its key."""
        changes = {"metadata": metadata or {}, **({} if title is None else {"title": title})}
        return self._call(Thread, "PATCH", path_of("threads", thread_id), changes)

    @operation
    def fork_thread(self, thread_id: str, *, before_message_id: str | None = None) -> Plan[Thread]:
        body = {"before_message_id": before_message_id}
        return self._call(Thread, "POST", path_of("threads", thread_id, "fork"), body)

    @operation
    def delete_thread(self, thread_id: str) -> Plan[None]:
        yield from self._send("DELETE", path_of("threads", thread_id))

    @iteration
    def threads(self, *, title: str | None = None, metadata: Mapping[str, str] | None = None) -> Emitting[Thread]:
        """Most recently active first. `title` is text that theirs must hold."""
        filters = {f"metadata.{name}": value for name, value in (metadata or {}).items()}
        return self._list(Page[Thread], "/threads", q=title, **filters)

    @iteration
    def messages(self, thread_id: str, *, order: Literal["asc", "desc"] = "asc") -> Emitting[Message]:
        return self._list(Page[Message], path_of("threads", thread_id, "messages"), order=order)

    @operation
    def add_message(
        self, thread_id: str, content: str, *, role: Literal["user", "assistant"] = "user", files: Files = ()
    ) -> Plan[Message]:
        """Add a message without running an agent."""
        body = {"role": role, **((yield from self._message(content, files)) or {})}
        return (yield from self._call(Message, "POST", path_of("threads", thread_id, "messages"), body))

    @iteration
    def runs(self, thread_id: str) -> Emitting[Run]:
        """Newest first."""
        return self._list(Page[Run], path_of("threads", thread_id, "runs"))

    @iteration
    def thread_events(self, thread_id: str, *, after: str | None = None) -> Emitting[ExecutionEvent | ThreadEvent]:
        """All that happens on a thread, until it is deleted. `after` is an event's `id`, or `now`."""
        return follow_thread(self._requests, thread_id, after)

    # Files and agents

    @operation
    def upload(self, file: Path | File) -> Plan[Attachment]:
        return self._upload(file)

    @operation
    def download(self, attachment_id: str) -> Plan[bytes]:
        return self._send("GET", path_of("attachments", attachment_id, "content"))

    @iteration
    def agents(self) -> Emitting[AgentInfo]:
        return self._list(Page[AgentInfo], "/agents")

    @operation
    def request(self, /, method: str, path: str, body: Any = None, **query: Any) -> Plan[Any]:
        """The JSON of any other route, with the same retries and errors."""
        response = yield from self._requests.send(self._requests.new(method.upper(), path, body, **query))
        return response.json() if response.content else None

    # What they share

    def _send(self, method: str, path: str, body: Any = None, **options: Any) -> Plan[bytes]:
        return (yield from self._requests.send(self._requests.new(method, path, body, **options))).content

    def _call(self, kind: type[R], method: str, path: str, body: Any = None, **options: Any) -> Plan[R]:
        return kind.model_validate_json((yield from self._send(method, path, body, **options)))

    def _list(self, kind: type[Page[R]], path: str, **query: Any) -> Emitting[R]:
        cursor = None
        while True:
            page = yield from self._call(kind, "GET", path, limit=PAGE, cursor=cursor, **query)
            for each in page.data:
                yield Emit(each)
            if not (cursor := page.next_cursor):
                return

    def _upload(self, file: Path | File, key: str | None = None) -> Plan[Attachment]:
        file = file if isinstance(file, File) else File.from_path(file)
        form: JsonObject = {"file": (file.filename, file.data)}
        if file.encoding:
            form["encoding"] = None, file.encoding  # a field, since it has no filename
        return self._call(Attachment, "POST", "/attachments", form=form, key=key)

    def _message(self, text: str | None, files: Files, key: str | None = None) -> Plan[JsonObject | None]:
        attachments = []
        for index, file in enumerate(files):
            stored = file if isinstance(file, Attachment) else (yield from self._upload(file, key and f"{key}/{index}"))
            attachments.append({"id": stored.id})
        return {"content": text or "", "attachments": attachments} if text is not None or files else None

    def _new_run(self, message: str | None, fields: RunFields) -> Plan[tuple[str, JsonObject, str | None]]:
        """The path, body and key. With a caller's key, a repeat names the same thread and the same uploads."""
        body: JsonObject = {"create_thread": True, **fields}
        key = body.pop("idempotency_key", None)
        seed = key and uuid5(NAMESPACE_URL, key).hex
        if (thread_id := body.pop("thread_id", None)) is None:
            thread_id = f"thread_{seed}" if seed else new_id("thread")
        path = path_of("threads", thread_id, "runs")
        body["message"] = yield from self._message(message, body.pop("files", ()), seed)
        return path, body, key

    def _wait(self, path: str, body: JsonObject, key: str | None = None) -> Plan[AgentResult]:
        key = key or uuid4().hex
        with suppress(NoAnswerYet):
            request = self._requests.new("POST", path, body | {"stream": False}, key=key)
            return AgentResult.model_validate_json((yield from self._requests.send(request, waits=True)).content)
        run = yield from self._call(Run, "POST", path, body | {"background": True}, key=key)  # the same run, for its id
        return (yield from self._result(run.id))

    def _result(self, run_id: str) -> Plan[AgentResult]:
        request = self._requests.new("GET", path_of("runs", run_id, "result"), wait=True)
        while True:
            with suppress(NoAnswerYet):
                return AgentResult.model_validate_json((yield from self._requests.send(request, waits=True)).content)
            yield from self._send("GET", path_of("runs", run_id))  # which fails if it is the server that is silent
