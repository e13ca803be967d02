"""A client's message, as a new run or as what a paused one goes on with."""

import base64
import hashlib
from typing import Any

from a2a import types
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Struct, Value
from pydantic import TypeAdapter

from ....agent.runnable import Runnable
from ....core.encoding import to_json_text
from ....core.errors import InvalidRequest
from ....core.messages import Message
from ....core.records import JsonObject, new_id
from ....core.runs import Decision, PendingCall, Run
from ....service.admission import RunRequest
from ....service.runs import Continuation
from ....store import idempotency
from ....store.idempotency import IdempotencyKey
from ...bodies import Body, ThreadId, UserMessage
from ...deps import Caller
from .. import calling
from ..pauses import bare_word, decisions_in, passed_over
from ..sent import SentFile, as_object

MESSAGE_ID = "a2a_message_id"
"""The metadata key of the id that the client gave a message."""

_DECISIONS = TypeAdapter(list[Decision])


class _Context(Body):
    contextId: ThreadId


class SentMessage:
    def __init__(self, me: Caller, agent: Runnable, request: types.SendMessageRequest) -> None:
        self._me, self._agent, self._request, self._message = me, agent, request, request.message
        if request.message.role != types.Role.ROLE_USER:
            raise InvalidRequest("message.role: it must be ROLE_USER.")
        self._texts: list[str] = []
        self._data: list[Any] = []
        self._files: list[JsonObject] = []
        for index, part in enumerate(request.message.parts):
            match part.WhichOneof("content"):
                case "text":
                    self._texts.append(part.text)
                case "data":
                    self._data.append(_json_of(part.data))
                case "raw" | "url":
                    source = part.url or f"data:;base64,{base64.b64encode(part.raw).decode()}"
                    self._files.append(SentFile(source, part.filename, part.media_type).attachment())
                case _:
                    raise InvalidRequest(f"message.parts.{index}: a part has text, raw, url or data.")
        # The same message, sent again, joins the run that it started or continued.
        digest = hashlib.sha256(agent.name.encode() + request.message.SerializeToString(deterministic=True))
        self._key = IdempotencyKey(digest.hexdigest(), "a2a")

    async def deliver(self, *, streamed: bool) -> tuple[Run, int]:
        """The run, and the position after which its answer comes."""
        return await self._continue() if self._message.task_id else (await self._start(streamed), 0)

    async def _as_message(self) -> Message:
        text = "\n\n".join([*self._texts, *map(to_json_text, self._data)])
        metadata = _json_of(self._message.metadata) | {MESSAGE_ID: self._message.message_id}
        return await UserMessage(content=text, attachments=self._files, metadata=metadata).build(self._me)

    async def _start(self, streamed: bool) -> Run:
        request = RunRequest(
            self._agent,
            _Context(contextId=self._message.context_id or new_id("thread")).contextId,
            create_thread=True,
            metadata=_json_of(self._request.metadata),
            streamed=streamed,
            key=self._key,
        )
        if self._agent.input and len(self._data) == len(self._message.parts) == 1:
            request.input = self._data[0]
        else:
            request.message = await self._as_message()
        return await calling.start(self._me, request)

    async def _continue(self) -> tuple[Run, int]:
        me = self._me
        stored = await calling.turn_of(me, self._agent.name, self._message.task_id)
        if self._message.context_id not in ("", (run := stored.run).thread_id):
            raise InvalidRequest("message.contextId: the task belongs to another context.")
        async with me.runtime.database.read() as db:
            if cursor := await idempotency.recall(db, me.owner, self._key):
                return run, int(cursor)
        if run.status != "paused":
            detail = f"The task is {run.status}, and asks for no input. Send the message with its contextId alone."
            raise errors.UnsupportedOperationError(detail)
        waiting, message = [call for call in stored.undecided if not call.by], None
        if (decisions := self._decisions(waiting)) is None:
            decisions = list(map(passed_over, waiting))
            message = await self._as_message()
        continuation = Continuation(decisions, message, me.is_trusted, self._key)
        return await me.runtime.runs.resume(me.principal, run.id, continuation)

    def _decisions(self, waiting: list[PendingCall]) -> list[Decision] | None:
        """`None` if the message is no answer to what was asked, but something for the agent to read."""
        if len(self._message.parts) != 1 or self._files:
            return None
        if self._texts:
            goes_on = not waiting and bare_word(self._texts[0]) == "approve"  # from a pause that has no calls
            return [] if goes_on else decisions_in(self._texts[0], waiting)
        if "decisions" in as_object(data := self._data[0]):
            return _DECISIONS.validate_python(data["decisions"])
        if waiting and waiting[0].kind == "question":
            return [Decision(tool_call_id=waiting[0].tool_call_id, action="result", output=data)]
        return None


def _json_of(value: Struct | Value) -> Any:
    return _with_integers(MessageToDict(value))


def _with_integers(value: Any) -> Any:
    """Protobuf holds every number as a float, and order 7 must not become order 7.0."""
    if isinstance(value, dict):
        return {name: _with_integers(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_integers, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value
