"""Remembering the results of read-only tools."""

import json
import threading
import time
from collections import OrderedDict
from collections.abc import Collection
from typing import Any

from .._public import CallTool, ConfigurationError, Middleware, ToolCall, ToolContext


class ToolCache(Middleware):
    """Answers a repeated call of a read-only tool from this process's memory. No user gets another's result.

    Any other call that a user makes drops what is kept for them, since it may have changed what they read.

    Args:
        seconds: How long a result is kept.
        tools: The names of the tools to cache. By default, every read-only one.
        max_bytes: For all results together. The oldest go first.
    """

    def __init__(self, seconds: float = 300, *, tools: Collection[str] | None = None, max_bytes: int = 2**25) -> None:
        if not (isinstance(seconds, int | float) and seconds > 0) or isinstance(tools, str):
            raise ConfigurationError("ToolCache takes a number of seconds above zero, and tools as a list of names.")
        self._seconds, self._names, self._max_bytes = seconds, tools, max_bytes
        self._results: OrderedDict[str, dict[str, tuple[float, str]]] = OrderedDict()  # by owner, least recent first
        self._bytes = self._writes = 0
        self._lock = threading.Lock()  # an agent may run on several event loops

    async def wrap_tool(self, ctx: ToolContext, call: ToolCall, call_next: CallTool) -> Any:
        owner = ctx.principal.owner
        if not ctx.tool or ctx.tool.risk != "read_only":
            try:
                return await call_next(call)
            finally:
                self._forget(owner)
        is_builtin = call.name.startswith("agent.")  # such a tool reads what Treadle itself has just stored
        if is_builtin or (self._names is not None and call.name not in self._names):
            return await call_next(call)
        # Whatever else a tool can read from its context is part of what it was asked.
        seen = [ctx.principal.roles, ctx.metadata, ctx.state, [file.id for file in ctx.attachments]]
        if ctx.tool.takes_context:
            seen += [ctx.thread_id, ctx.principal.claims]
        key = json.dumps([ctx.agent, call.name, call.arguments, seen], sort_keys=True, default=str)
        until, kept = self._results.get(owner, {}).get(key, (0, ""))
        if time.monotonic() < until:
            return json.loads(kept)
        writes, result = self._writes, await call_next(call)
        text = json.dumps(result)
        if writes == self._writes and "[Attached file: " not in text:  # a file is not part of what is kept
            self._keep(owner, key, text)
        return result

    def _keep(self, owner: str, key: str, text: str) -> None:
        with self._lock:
            results = self._results.setdefault(owner, {})
            self._results.move_to_end(owner)
            self._bytes += len(text) - len(results[key][1]) if key in results else len(key) + len(text)
            results[key] = time.monotonic() + self._seconds, text
            while self._bytes > self._max_bytes:
                self._drop(next(iter(self._results)))

    def _forget(self, owner: str) -> None:
        with self._lock:
            self._writes += 1
            self._drop(owner)

    def _drop(self, owner: str) -> None:
        self._bytes -= sum(len(key) + len(text) for key, (_, text) in self._results.pop(owner, {}).items())
