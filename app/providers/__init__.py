"""Models: one file a wire format. No SDK is imported until a model is prepared."""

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
