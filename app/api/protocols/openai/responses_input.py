"""The body of `POST /v1/responses`."""

from typing import Any, Literal

from pydantic import Field

from ....core.records import JsonObject
from .ask import (
    AGENT_DECIDES,
    Ask,
    Item,
    OpenAIBody,
    add_message,
    output_schema,
    read_call,
    read_content,
    typed,
    unwrapped,
)
from .errors import invalid

EVENTS = "treadle:events"
"""In `include`, it adds the run's own events to the stream."""

ECHOED = {
    *("instructions", "previous_response_id", "background", "store", "metadata", "parallel_tool_calls"),
    *("temperature", "top_p", "presence_penalty", "frequency_penalty", "truncation"),
    *("max_output_tokens", "max_tool_calls", "safety_identifier", "prompt_cache_key"),
}


class ResponsesBody(OpenAIBody):
    without_effect = OpenAIBody.without_effect | {"reasoning", "context_management", "truncation"}
    unsupported = OpenAIBody.unsupported | dict.fromkeys(["conversation", "prompt"], ())

    input: list[Any] | str = Field(default_factory=list)
    instructions: str | None = None
    previous_response_id: str | None = None
    background: bool = False
    text: JsonObject = Field(default_factory=dict)
    include: list[str] = Field(default_factory=list)
    truncation: Literal["auto", "disabled"] = "disabled"
    max_output_tokens: int | None = None
    max_tool_calls: int | None = Field(default=None, ge=0)
    reasoning: Any = None
    context_management: Any = None

    def ask(self) -> Ask:
        if self.background and not self.store:
            raise invalid("store", "a background response must be stored, or it could never be fetched.")
        if "message.output_text.logprobs" in self.include:
            raise invalid("include", "an agent has no log probabilities to give.")
        ask = self.new_ask("input")
        ask.previous_id, ask.is_background = self.previous_response_id, self.background
        ask.options.output_schema = output_schema(self.text.get("format") or {}, "text.format")
        ask.options.tool_call_limit = self.max_tool_calls
        ask.limit_output("max_output_tokens", self.max_output_tokens)
        if self.text.get("verbosity"):
            ask.ignored["text.verbosity"] = AGENT_DECIDES
        if set(self.include) - {EVENTS}:
            ask.ignored["include"] = f"Only {EVENTS} adds anything."
        ask.system += filter(None, [self.instructions])
        items = [{"role": "user", "content": self.input}] if isinstance(self.input, str) else self.input
        ask.read(items, _add_item)
        if ask.previous_id != self.previous_response_id and ask.items and ask.items[0].role == "assistant":
            del ask.items[0]  # the rest of the response that was referred to
        ask.echo = self._echo()
        return ask

    def _echo(self) -> JsonObject:
        echo = self.model_dump(include=ECHOED, exclude_defaults=True)
        if self.tools:
            functions = [unwrapped(tool, "function", "tools") for tool in self.tools]
            named = ("name", "description", "parameters")
            echo["tools"] = [
                {"type": "function", **{name: each.get(name) for name in named}, "strict": bool(each.get("strict"))}
                for each in functions
            ]
        if (choice := self.tool_choice) != "auto":
            is_list = isinstance(choice, dict) and "tools" in choice
            echo["tool_choice"] = {"mode": "auto", **choice} if is_list and isinstance(choice, dict) else choice
        if (wanted := self.text.get("format")) and wanted.get("type") == "json_schema":
            echo["text"] = {"format": {"name": "answer", "description": None, "strict": False, **wanted}}
        elif wanted:
            echo["text"] = {"format": {"type": wanted.get("type", "text")}}
        return echo


def _add_item(ask: Ask, item: JsonObject, where: str) -> None:
    match item.get("type") or ("message" if "role" in item or "id" not in item else "item_reference"):
        case "message":
            add_message(ask, item, where)
        case "function_call":
            ask.add(Item("assistant", "", calls=(read_call(item.get("call_id"), item, where),)))
        case "function_call_output":
            call_id = typed(item.get("call_id"), str, f"{where}.call_id")
            ask.add(Item("tool", *read_content(item.get("output"), f"{where}.output"), call_id=call_id))
        case "reasoning":
            pass  # the thread has its own
        case "item_reference":  # it stands for its response, and so for all that came before
            response = typed(item.get("id"), str, f"{where}.id").partition("_")[2].rpartition("_")[0]
            ask.replaced |= {each.text for each in ask.items if each.role == "user"}
            ask.previous_id, ask.compacted, ask.items = f"resp_{response}", None, []
        case "compaction":
            ask.compacted = typed(item.get("encrypted_content"), str, f"{where}.encrypted_content")
            ask.previous_id, ask.items = None, []
        case other:
            raise invalid(f"{where}.type", f"there is no item of the type {str(other)[:80]!r}.")
