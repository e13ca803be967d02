"""A body with a chat's whole history, of which only the end is read."""

from typing import Any, Self

from pydantic import ModelWrapValidatorHandler, PrivateAttr, model_validator

from ....core.records import JsonObject
from ..sent import as_object
from .turn import LenientModel

READ_QUESTIONS = 101
READ_ITEMS = 10_000  # messages and their parts
MAX_PARTS = 50_000  # of the last message, which is always read


class HistoryBody(LenientModel):
    """The stored thread has the older messages, and checking them would make each turn dearer than the last."""

    _unread: list[Any] = PrivateAttr(default_factory=list)
    _read: list[JsonObject] = PrivateAttr(default_factory=list)

    @property
    def unread(self) -> list[Any]:
        """The messages before `messages`, as they came."""
        return self._unread

    @property
    def read(self) -> list[JsonObject]:
        """`messages` as they came, with the fields that we do not know."""
        return self._read

    @model_validator(mode="wrap")
    @classmethod
    def _read_only_the_end(cls, body: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(messages := as_object(body).get("messages"), list):
            return validate(body)
        first = _first_to_read(messages)
        history = validate(body | {"messages": messages[first:]})
        history._unread, history._read = messages[:first], messages[first:]
        return history


def _first_to_read(messages: list[Any]) -> int:
    items = questions = 0
    for index in reversed(range(len(messages))):
        message = as_object(messages[index])
        items += 1 + sum(len(parts) for key in ("parts", "content") if isinstance(parts := message.get(key), list))
        if items > READ_ITEMS:
            return min(index + 1, len(messages) - 1)
        if (questions := questions + (message.get("role") == "user")) == READ_QUESTIONS:
            return index
    return 0
