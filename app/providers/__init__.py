"""Models: one file a wire format. A vendor's SDK is imported only where it has a request to sign."""

from .anthropic_messages import Anthropic
from .custom import CustomModel, Reasoning
from .local import LocalModel
from .names import default_model_name, resolve_model
from .openai_chat import OpenAIChat
from .openai_responses import OpenAIResponses

__all__ = [
    "Anthropic",
    "CustomModel",
    "LocalModel",
    "OpenAIChat",
    "OpenAIResponses",
    "Reasoning",
    "default_model_name",
    "resolve_model",
]
