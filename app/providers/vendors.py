"""Who serves models: where, with which key, and with which departures from the wire format."""

from dataclasses import dataclass

from ..core.models import Modality


@dataclass(frozen=True)
class Vendor:
    name: str
    base_url: str
    default_model: str | None = None
    media: tuple[Modality, ...] = ("image",)
    needs_key: bool = True

    @property
    def key_variable(self) -> str:
        return f"{self.name.upper()}_API_KEY"

    @property
    def url_variable(self) -> str:
        return f"{self.name.upper()}_BASE_URL"


VENDORS = {
    vendor.name: vendor
    for vendor in (
        Vendor("openai", "https://api.openai.com/v1", "gpt-5.5", ("image", "pdf")),
        Vendor("anthropic", "https://api.anthropic.com", "claude-sonnet-5-6"),
        Vendor(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            "gemini-flash-latest",
            ("image", "audio"),
        ),
        Vendor("groq", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b"),
        Vendor("deepseek", "https://api.deepseek.com", "deepseek-flash"),
        Vendor("mistral", "https://api.mistral.ai/v1", "mistral-small-latest"),
        Vendor("openrouter", "https://openrouter.ai/api/v1", "openrouter/auto", ("image", "pdf")),
        Vendor("xai", "https://api.x.ai/v1", "grok-4.3"),
        Vendor("together", "https://api.together.xyz/v1", "openai/gpt-oss-120b"),
        Vendor("fireworks", "https://api.fireworks.ai/inference/v1", "accounts/fireworks/models/gpt-oss-120b"),
        Vendor("cerebras", "https://api.cerebras.ai/v1", "gpt-oss-120b"),
        Vendor("ollama", "http://127.0.0.1:11434/v1", needs_key=False),
        Vendor("lmstudio", "http://127.0.0.1:1234/v1", needs_key=False),
    )
}


def vendor_at(url: str) -> Vendor | None:
    """The vendor whose own server this is."""
    server = url.lower().split("/")[:3]
    return next((vendor for vendor in VENDORS.values() if vendor.base_url.split("/")[:3] == server), None)
