"""Who serves models, where and with which key; and the one table of what each vendor and model needs."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from ..core.models import Modality


@dataclass(frozen=True)
class Vendor:
    name: str
    base_url: str  # empty for a cloud, whose SDK works out the address
    default_model: str | None = None
    needs_key: bool = True
    second_key_variable: str = ""  # one that the vendor's SDK reads too

    @property
    def key_variable(self) -> str:
        return f"{self.name.upper()}_API_KEY"

    @property
    def url_variable(self) -> str:
        return f"{self.name.upper()}_BASE_URL"

    @property
    def is_cloud(self) -> bool:
        return not self.base_url


VENDORS = {
    vendor.name: vendor
    for vendor in (
        Vendor("openai", "https://api.openai.com/v1", "gpt-6.2-sol"),
        Vendor(
            "anthropic", "https://api.anthropic.com", "claude-sonnet-5-6", second_key_variable="ANTHROPIC_AUTH_TOKEN"
        ),
        Vendor(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            "gemini-flash-latest",
            second_key_variable="GOOGLE_API_KEY",
        ),
        Vendor("groq", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b"),
        Vendor("deepseek", "https://api.deepseek.com", "deepseek-flash"),
        Vendor("mistral", "https://api.mistral.ai/v1", "mistral-small-latest"),
        Vendor("openrouter", "https://openrouter.ai/api/v1", "openrouter/auto"),
        Vendor("xai", "https://api.x.ai/v1", "grok-4.3"),
        Vendor("together", "https://api.together.xyz/v1", "zai-org/GLM-5.3-Flash"),
        Vendor("fireworks", "https://api.fireworks.ai/inference/v1", "accounts/fireworks/models/glm-5p3-flash"),
        Vendor("cerebras", "https://api.cerebras.ai/v1", "gpt-oss-120b"),
        Vendor("ollama", "http://127.0.0.1:11434/v1", needs_key=False),
        Vendor("lmstudio", "http://127.0.0.1:1234/v1", needs_key=False),
        Vendor("azure", ""),
        Vendor("bedrock", ""),
        Vendor("vertex", ""),
    )
}
_BY_SERVER = {tuple(vendor.base_url.split("/")[:3]): vendor for vendor in VENDORS.values() if not vendor.is_cloud}


def vendor_at(url: str) -> Vendor | None:
    """The vendor whose own server this is."""
    return _BY_SERVER.get(tuple(url.lower().replace("//localhost:", "//127.0.0.1:").split("/")[:3]))


@dataclass(frozen=True)
class Profile:
    """What one model needs at one vendor. The defaults suit a model and a server that we know nothing about."""

    api: Literal["chat", "responses", "messages"] = "chat"  # the one that a name such as "groq:..." is called by
    prices: str | None = None  # the provider's id in genai-prices
    media: tuple[Modality, ...] | None = None  # where they are not the API's usual ones
    max_images: int | None = None
    loads_slowly: bool = False  # it runs on the user's machine, and says nothing until it has read the prompt
    thinks_silently: bool = False  # on Chat Completions, it sends nothing at all until it has thought

    output_limit: int | None = None  # where the server's own is so low that reasoning can use it up
    output_limit_field: str = "max_tokens"
    structured_output: Literal["no", "without_tools", "yes"] = "no"
    hides_output_schema: bool = False  # it holds the model to the schema, but does not show it
    follows_references: bool = False  # the model sees a schema's `$defs`

    system_as_message: bool = False  # `instructions` would be left out of the cache
    needs_cache_markers: bool = False  # it caches only up to the blocks that are marked
    tools_need_reasoning_off: bool = False  # on Chat Completions
    takes_stream_options: bool = True
    call_id_length: int | None = None
    takes_user_after_tool: bool = True
    calls_need_signature: bool = False
    calls_need_reasoning: bool = False

    leaks_markup: bool = True  # its reasoning or calls may come as tags in the text
    reasoning_tags: tuple[str, str] = ("<think>", "</think>")
    cuts_prompt: bool = False  # silently, when it is longer than the context


_ANY = ".*"
_UNKNOWN = ""  # a gateway, or a server of one's own
_GPT = r"(^|[./])(gpt-\d|o\d)"
_CLAUDE = r"claude-"

# Vendors, models and what holds for them, as regular expressions. A later row overrides an earlier one.
_RULES: list[tuple[str, str, dict[str, Any]]] = [
    # Model families, wherever they are served
    (_ANY, f"{_GPT}|{_CLAUDE}", {"follows_references": True, "leaks_markup": False}),
    (_ANY, r"(^|[./])(gpt-[5-9]|o\d)|gemini.*pro|grok-4", {"thinks_silently": True}),
    (_ANY, r"(^|[./])gpt-(6\.([2-9]|\d\d)|[7-9])", {"system_as_message": True}),
    # Astra cannot stop reasoning. Left alone, it answers with the remedy: to use Responses.
    (_ANY, r"^gpt-(5\.([4-9]|\d\d)|[6-9])(?!.*astra)", {"tools_need_reasoning_off": True}),
    (_ANY, r"claude-3-(?!7)", {"output_limit": 4096}),
    (_ANY, r"magistral", {"reasoning_tags": ("[THINK]", "[/THINK]")}),
    # OpenAI
    ("openai", _ANY, {"api": "responses", "prices": "openai", "media": ("image", "pdf")}),
    (_UNKNOWN, _GPT, {"prices": "openai"}),
    (f"openai|azure|{_UNKNOWN}", r"^(gpt-(4o(?!-2024-05)|4\.1|[5-9])|o[3-9])", {"structured_output": "yes"}),
    (_ANY, r"^gpt-.*(audio|search|chat)", {"structured_output": "no"}),
    (_ANY, r"^gpt-.*audio", {"media": ("audio",)}),
    # Anthropic
    ("anthropic", _ANY, {"api": "messages", "prices": "anthropic", "max_images": 100}),
    (_UNKNOWN, _CLAUDE, {"prices": "anthropic"}),
    (f"anthropic|azure|{_UNKNOWN}", r"^claude-[a-z]+-(4-[5-9]|[5-9])", {"structured_output": "yes"}),
    # Clouds
    ("azure", _ANY, {"api": "responses", "prices": "azure", "max_images": 50}),
    ("bedrock", _ANY, {"prices": "aws"}),
    ("vertex", _ANY, {"prices": "google"}),
    ("bedrock|vertex", _GPT, {"api": "responses"}),
    ("azure|bedrock|vertex", _CLAUDE, {"api": "messages", "max_images": 100}),
    ("bedrock", r"^arn:(?!.*openai)", {"api": "messages"}),  # a profile of one's own does not name its model
    ("bedrock|vertex", f"{_CLAUDE}|^arn:", {"needs_cache_markers": True}),
    ("bedrock", r"claude-[a-z]+-4-[56]", {"structured_output": "yes"}),
    ("azure", r"gpt-oss", {"api": "chat"}),
    ("bedrock", r"gpt-oss", {"reasoning_tags": ("<reasoning>", "</reasoning>")}),
    # Others
    *((name, _ANY, {"prices": name}) for name in ("groq", "deepseek", "mistral", "openrouter")),
    *((name, _ANY, {"prices": name}) for name in ("together", "fireworks", "cerebras")),
    ("gemini", _ANY, {"prices": "google", "media": ("image", "audio"), "calls_need_signature": True}),
    ("gemini", _ANY, {"reasoning_tags": ("<thought>", "</thought>")}),
    ("gemini", r"gemini", {"structured_output": "without_tools"}),
    ("vertex", r"gemini", {"calls_need_signature": True}),
    ("groq", _ANY, {"output_limit": 16_384, "output_limit_field": "max_completion_tokens", "max_images": 5}),
    ("groq", r"gpt-oss", {"output_limit": 32_768, "structured_output": "without_tools"}),
    ("deepseek", _ANY, {"calls_need_reasoning": True}),
    ("mistral", _ANY, {"takes_stream_options": False, "call_id_length": 9, "takes_user_after_tool": False}),
    ("mistral", _ANY, {"max_images": 8}),
    ("openrouter", _ANY, {"media": ("image", "pdf")}),
    ("openrouter", _CLAUDE, {"needs_cache_markers": True}),
    ("xai", _ANY, {"prices": "x-ai"}),
    ("mistral|xai|cerebras", _ANY, {"structured_output": "without_tools"}),
    ("together|fireworks", _ANY, {"output_limit": 32_768}),
    ("ollama|lmstudio", _ANY, {"loads_slowly": True}),
    ("ollama|lmstudio", r"^(?!.*(cloud|gpt-oss))", {"structured_output": "without_tools", "hides_output_schema": True}),
    ("ollama", _ANY, {"cuts_prompt": True}),
]


@lru_cache(maxsize=1024)
def profile_of(vendor: str, model: str) -> Profile:
    """`vendor` is empty where the server is not one that we know."""
    facts: dict[str, Any] = {}
    for vendors, models, row in _RULES:
        if re.fullmatch(vendors, vendor) and re.search(models, model, re.IGNORECASE):
            facts |= row
    return Profile(**facts)
