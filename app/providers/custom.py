"""The base for a provider of your own."""

import logging
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from ..core.encoding import clean_text
from ..core.errors import ConfigurationError, ModelError
from ..core.messages import Source, ToolCall, Usage
from ..core.models import Deltas, Model, ModelRequest, Reply
from .draft import Text, as_json_text, read_arguments, storable
from .functions import result_of, results_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reasoning:
    """Yield this from `CustomModel.stream` for a piece of reasoning."""

    text: str


class CustomModel(Model):
    """Write `complete` or `stream`, with `def` or `async def`.

    `complete(request)` returns a string or a `Reply`. `stream(request)` yields strings and `Reasoning`, and may end
    with a `Reply` that carries tool calls and usage. Raise `ModelError` to say whether a retry could help.
    """

    def __new__(cls, *_: Any, **__: Any) -> Self:
        # Not in `__init__`, which a subclass need not call.
        if not hasattr(cls, "stream") and not hasattr(cls, "complete"):
            raise ConfigurationError(f"{cls.__name__} needs a method complete(request) or stream(request).")
        model = super().__new__(cls)
        if not hasattr(cls, "name"):
            model.name = f"custom:{cls.__name__}"
        model.capabilities = cls.capabilities
        return model

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "capabilities" and not hasattr(self, "stream"):
            value = replace(value, streaming=False)
        super().__setattr__(name, value)

    async def respond(self, request: ModelRequest, deltas: Deltas) -> Reply:
        try:
            if stream := getattr(self, "stream", None):
                return await _collect(stream, request, deltas)
            complete = getattr(self, "complete")  # noqa: B009
            return checked_reply(await result_of(partial(complete, request)))
        except ModelError:
            raise
        except Exception as error:
            log.exception("The model %s failed", self.name)
            detail, passing = f"{self.name} raised {type(error).__name__}.", (ConnectionError, TimeoutError)
            raise ModelError(
                detail, "provider_unavailable" if isinstance(error, passing) else "provider_rejected"
            ) from error


async def _collect(stream: Callable[..., Any], request: ModelRequest, deltas: Deltas) -> Reply:
    text, reasoning, reply = Text(deltas.text), Text(deltas.reasoning), Reply()
    async with aclosing(results_of(partial(stream, request), streamed=True)) as items:
        async for item in items:
            if isinstance(item, str):
                text.add(item)
            elif isinstance(item, Reasoning):
                reasoning.add(item.text)
            else:
                reply = checked_reply(item)
    for streamed, whole in ((reasoning, reply.reasoning), (text, reply.text)):
        if not streamed.parts:
            streamed.add(whole)
    return replace(reply, text=text.finish(), reasoning=reasoning.finish())


def checked_reply(result: Any) -> Reply:
    """A copy that keeps the promises of the built-in providers, with call ids of our own."""
    reply = Reply(text=result) if isinstance(result, str) else result
    if not isinstance(reply, Reply):
        raise ModelError(f"A model gives text or a Reply, not {type(result).__name__}.", "provider_rejected")
    calls = [
        ToolCall(name=clean_text(call.name) or "unnamed", arguments=read_arguments(as_json_text(call.arguments)))
        for call in reply.tool_calls
    ]
    return Reply(
        text=clean_text(reply.text or ""),
        tool_calls=calls,
        reasoning=clean_text(reply.reasoning or ""),
        finish="tool_calls" if calls and reply.finish == "stop" else reply.finish,
        usage=Usage.model_validate(reply.usage) if reply.usage else None,
        replay=storable(reply.replay) if reply.replay else None,
        sources=[Source.model_validate(source) for source in reply.sources],
    )
