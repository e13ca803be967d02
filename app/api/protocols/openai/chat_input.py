"""The body of `POST /v1/chat/completions`."""

from typing import Any

from pydantic import Field

from ....core.records import JsonObject
from .ask import Ask, Item, OpenAIBody, SentCall, add_message, output_schema, read_call, read_content, typed, unwrapped


class ChatBody(OpenAIBody):
    without_effect = OpenAIBody.without_effect | {"logit_bias", "reasoning_effort", "verbosity", "prediction"}
    unsupported = OpenAIBody.unsupported | {
        "n": (1,),
        "logprobs": (False,),
        "stop": ([], ""),
        "modalities": (["text"],),
        "functions": ([],),
        **dict.fromkeys(["audio", "function_call", "web_search_options"], ()),
    }

    messages: list[Any] = Field(min_length=1)
    response_format: JsonObject = Field(default_factory=dict)
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    logit_bias: Any = None
    reasoning_effort: Any = None
    verbosity: Any = None
    prediction: Any = None

    def ask(self) -> Ask:
        ask = self.new_ask("messages")
        ask.limit_output("max_tokens", self.max_tokens)
        ask.limit_output("max_completion_tokens", self.max_completion_tokens)
        ask.options.output_schema = output_schema(self.response_format, "response_format")
        ask.read(self.messages, _add_message)
        return ask


def _add_message(ask: Ask, message: JsonObject, where: str) -> None:
    if message.get("role") == "tool":
        call_id = typed(message.get("tool_call_id"), str, f"{where}.tool_call_id")
        ask.add(Item("tool", *read_content(message.get("content"), f"{where}.content"), call_id=call_id))
    else:
        calls = message.get("tool_calls")
        add_message(ask, message, where, _calls(calls, f"{where}.tool_calls") if calls else ())


def _calls(calls: object, where: str) -> tuple[SentCall, ...]:
    found = []
    for index, call in enumerate(typed(calls, list, where)):
        function = unwrapped(call, "function", at := f"{where}.{index}")
        found.append(read_call(call.get("id"), function, at))
    return tuple(found)
