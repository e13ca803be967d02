"""Noting what each model call was sent, and how each tool call went.

A call is one of its run's steps. Messages that were sent as they are stored appear there as ranges of sequences, and
everything else as references to `texts`. `model_calls` puts a request together again.
"""

import time
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from ...agent.execution import AgentExecution
from ...agent.middleware import CallModel
from ...agent.own_tools import is_clients
from ...agent.pipeline import Builtin
from ...agent.tool_names import member_tool
from ...core.encoding import to_json_text
from ...core.errors import Refuse, TreadleError
from ...core.messages import Message, Usage
from ...core.models import ModelRequest, Reply, ToolSpec
from ...core.records import JsonObject, ms_since
from ...providers import resolve_model
from ...store.sql import micros
from ...tools import RunContext
from .texts import Texts

STEP_PREFIX = "treadle.call."
SENT_FIELDS = {"role", "content", "tool_calls", "tool_call_id", "name", "is_error"}
WITHHELD = "[A reply that a guard refused.]"


class Recorder(Builtin):
    wraps_any_request = True

    def __init__(self, execution: AgentExecution, stored_texts: set[str]) -> None:
        super().__init__(execution)
        self._texts = Texts(execution.journal, stored_texts)
        self._under_way: dict[int, JsonObject] = {}  # by the request's identity
        self._unguarded: list[str] = []  # replies that a middleware may have put into a request before `on_output`

    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        call = self._under_way[id(request)] = await self._describe(request)
        name, started = f"{STEP_PREFIX}{micros():x}", time.monotonic()
        try:
            reply = await call_next(request)
        except BaseException as error:
            known = error.code if isinstance(error, TreadleError) else "internal_error"
            call["error"] = known if isinstance(error, Exception) else "cancelled"
            raise
        finally:
            self._under_way.pop(id(request), None)
            self._texts.save()
            body = to_json_text(call | {"ms": round(ms_since(started))})
            self.execution.journal.save_step(self.execution.state, name, body)
        if self.execution.pipeline.having("on_output"):
            self._unguarded += filter(None, (reply.text, reply.reasoning))
        return reply

    def count_call(self, request: ModelRequest, usage: Usage) -> None:
        if call := self._under_way.get(id(request)):
            call["usage"] = usage.model_dump(exclude_defaults=True)

    def mark_message(self, message: Message) -> None:
        if message.role == "tool" and message.outcome not in ("denied", "cancelled"):
            name = self._label(message.name or "")
            calls, errors = self.progress.tool_counts.get(name, (0, 0))
            self.progress.tool_counts[name] = calls + 1, errors + message.is_error

    def _label(self, name: str) -> str:
        """Names that a model or a client made up would have no end."""
        tool = self.execution.tools.get(name)
        if is_clients(tool):
            return "(client)"
        return name if tool or name in self.agent.runner.tools else "(unknown)"

    async def _describe(self, request: ModelRequest) -> JsonObject:
        call = {
            "model": resolve_model(request.model or self.execution.model).name,
            "system": self._system(await self._guarded(request.system)),
            "tools": await self._tools(request.tools),
            "messages": await self._messages(request),
            "schema": request.output_schema and self._texts.refer_to(to_json_text(request.output_schema)),
            "is_closing": not request.allow_tool_calls,
        }
        return {name: value for name, value in call.items() if value}

    def _system(self, prompt: str) -> list[str]:
        references = []
        for own in self.agent.system_instructions, self.agent.purpose, self.agent.instructions:
            if own and isinstance(own, str) and own in prompt:
                before, _, prompt = prompt.partition(own)
                references += self._texts.refer_to(before) + self._texts.refer_to(own, is_agents=True)
        return references + self._texts.refer_to(prompt)

    async def _tools(self, specs: Sequence[ToolSpec]) -> list[list[str]]:
        """Each item is a JSON list of tools."""
        if not specs:
            return []
        runner, members = self.agent.runner, map(member_tool, self.agent.members)
        own = [*(await runner.available() if runner.sources else runner.tools).values()]
        fixed = {id(tool.spec) for tool in (*own, *map(self.execution.tools.get, members)) if tool}
        return [
            self._texts.refer_to(f"[{','.join([spec.json for spec in group])}]", is_agents=is_fixed)
            for is_fixed, group in groupby(specs, lambda spec: id(spec) in fixed)
        ]

    async def _messages(self, request: ModelRequest) -> list[list[Any]]:
        """Each item is the first and last sequence of stored messages, or the references to one message's JSON."""
        stored, items = self.execution.messages, list[list[Any]]()
        first = stored[0].sequence if stored else 0
        for message in request.messages:
            sequence, media = message.sequence, request.media.get(message.id, ())
            if media or not (0 <= sequence - first < len(stored) and _reads_as(message, stored[sequence - first])):
                sent = message.model_dump(include=SENT_FIELDS, exclude_defaults=True)
                sent["content"] = await self._guarded(message.content)
                if media:
                    sent["media"] = [{"filename": each.filename, "mime_type": each.mime_type} for each in media]
                items.append(self._texts.refer_to(to_json_text(sent)))
            elif items and items[-1][-1] == sequence - 1:
                items[-1][-1] = sequence
            else:
                items.append([sequence, sequence])
        return items

    async def _guarded(self, text: str) -> str:
        for reply in self._unguarded:
            if reply in text:
                try:
                    text = text.replace(
                        reply, await self.execution.pipeline.outward("on_output", self.execution.ctx, reply)
                    )
                except Refuse:
                    text = text.replace(reply, WITHHELD)
        return text


def _reads_as(sent: Message, stored: Message) -> bool:
    return sent is stored or all(sent[name] == stored[name] for name in SENT_FIELDS)
