"""From a name such as "anthropic:claude-sonnet-5-6" to a model."""

from collections.abc import Callable
from functools import lru_cache, partial

from ..core.errors import ConfigurationError
from ..core.models import Model
from .access import has_anthropic_login, variable
from .anthropic_messages import Anthropic
from .local import LocalModel
from .openai_chat import OpenAIChat
from .openai_responses import OpenAIResponses
from .vendors import VENDORS, profile_of

_CLASSES: dict[str, Callable[..., Model]] = {"chat": OpenAIChat, "responses": OpenAIResponses, "messages": Anthropic}


def _served_by(vendor: str, name: str) -> Model:
    return _CLASSES[profile_of(vendor, name).api](name, vendor=vendor)


_PREFIXES: dict[str, Callable[[str], Model]] = {
    **{vendor: partial(_served_by, vendor) for vendor in VENDORS},
    "openai-chat": OpenAIChat,
    "local": LocalModel,
}


def resolve_model(model: str | Model) -> Model:
    """The model of that name. This needs no key and does no I/O."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str):
        raise ConfigurationError(
            f"A model is a name such as 'openai:gpt-6.2-sol' or an instance of a provider class, not {model!r}."
        )
    return _named(model.strip())


@lru_cache(maxsize=256)
def _named(name: str) -> Model:
    prefix, _, rest = name.partition(":")
    if not (make := _PREFIXES.get(prefix.lower())) or not rest.strip():
        raise ConfigurationError(
            f"Write the model {name!r} as PROVIDER:NAME, such as 'openai:gpt-6.2-sol'. "
            f"The providers are {', '.join(sorted(_PREFIXES))}."
        )
    return make(rest.strip())


def default_model_name() -> str:
    """A model of the first vendor whose key is set, or else the local starter."""
    for prefix, vendor in VENDORS.items():
        if vendor.default_model and variable(vendor.key_variable):
            return f"{prefix}:{vendor.default_model}"
    if variable("ANTHROPIC_AUTH_TOKEN") or has_anthropic_login():
        return f"anthropic:{VENDORS['anthropic'].default_model}"
    return "local:starter"
