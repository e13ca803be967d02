"""Test your agents with no provider."""

import asyncio
import inspect
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

from .core.clock import Clock, clock
from .core.errors import ModelError
from .core.messages import ToolCall, Usage
from .core.models import Capabilities, Deltas, Model, ModelRequest, Reply
from .providers.custom import checked_reply

__all__ = ["ScriptedModel", "call", "skip_time"]

Answer = str | ToolCall | Sequence[ToolCall] | Reply | BaseException
Step = Answer | Callable[[ModelRequest], Any]


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A step in which the model calls a tool."""
    return ToolCall(name=name, arguments=arguments)


@contextmanager
def skip_time(*, sleeps: bool = True) -> Iterator[Clock]:
    """In this block a workflow's sleeps take no time, in this process and in any server that it runs.

    The clock that it gives has `advance(timedelta(...))`, which brings on timeouts, expiries and schedules. With
    `sleeps=False`, sleeps too end only that way.
    """
    before = clock.ahead, clock.skips_sleeps
    clock.skips_sleeps = sleeps
    try:
        yield clock
    finally:
        clock.ahead, clock.skips_sleeps = before


class ScriptedModel(Model):
    """A model that gives the answers you wrote, one for each call.

    A step is text, which is streamed word by word; a `call(...)` or a list of them; a `Reply`; an exception to raise;
    or a function, sync or async, from the `ModelRequest` to one of those. `requests` holds what the model was sent.
    `delay` is the seconds between deltas. Usage counts a word as a token, unless a `Reply` has its own.
    """

    def __init__(
        self, *steps: Step, delay: float = 0, name: str = "scripted", capabilities: Capabilities | None = None
    ) -> None:
        self.name, self.delay = name, delay
        self.capabilities = capabilities or Capabilities()
        self.requests: list[ModelRequest] = []
        self._steps = deque(steps)
        self._always: Step | None = None

    @classmethod
    def answering(cls, answer: Callable[[ModelRequest], Any], **options: Any) -> Self:
        """A model that asks one function every time. It keeps no place, so it works across restarts and replicas."""
        model = cls(**options)
        model._always = answer
        return model

    async def respond(self, request: ModelRequest, deltas: Deltas) -> Reply:
        self.requests.append(replace(request, messages=list(request.messages)))
        step: Any = self._steps.popleft() if self._steps else self._always
        if step is None:
            problem = f"The script of {self.name!r} has no step left for call {len(self.requests)}."
            raise ModelError(problem, "provider_rejected")
        if callable(step) and inspect.isawaitable(step := step(request)):
            step = await step
        reply = checked_reply(_as_reply(step))
        if self.capabilities.streaming:
            words = [(deltas.reasoning, word) for word in _words(reply.reasoning)]
            words += [(deltas.text, word) for word in _words(reply.text)]
            for index, (send, word) in enumerate(words):
                await asyncio.sleep(self.delay if index else 0)
                send(word)
        return replace(reply, usage=reply.usage or _usage(request, reply))


def _as_reply(step: Any) -> Reply:
    match step:
        case BaseException():
            raise step
        case Reply():
            return step
        case str():
            return Reply(text=step)
        case ToolCall():
            return Reply(tool_calls=[step])
        case [*calls] if all(isinstance(item, ToolCall) for item in calls):
            return Reply(tool_calls=calls)
    raise TypeError(f"A step is text, calls, a Reply, an exception or a function that gives one, not {step!r}.")


def _words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)


def _usage(request: ModelRequest, reply: Reply) -> Usage:
    prompt = len(request.system.split()) + sum(len(message.content.split()) for message in request.messages)
    completion = len(reply.text.split()) + len(reply.reasoning.split()) + len(reply.tool_calls)
    return Usage(prompt_tokens=prompt, completion_tokens=completion, total_tokens=prompt + completion)
