"""A body with a chat's whole history, of which only the end is read."""

from typing import Any, ClassVar, Self

from pydantic import ModelWrapValidatorHandler, PrivateAttr, model_validator

from ....core.records import JsonObject
from ..sent import as_object
from .turn import LenientModel

READ_QUESTIONS = 101
READ_ITEMS = 10_000  # messages and their parts
MAX_PARTS = 50_000  # of the last message, which is always read


class HistoryBody(LenientModel):
    """The stored thread has the older messages, and checking them would make each turn dearer than the last."""

    harmless: ClassVar[set[str]]  # the protocol's fields that ask for nothing, or that are read under another name

    _unknown: list[str] = PrivateAttr(default_factory=list)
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

    def ignored(self) -> dict[str, str]:
        """What has no effect, each with the reason."""
        system = [each["id"] for each in self._read if each["role"] in ("system", "developer")]
        return {
            **{name[:80]: "There is no such field." for name in self._unknown},
            **{f"messages.{each}": "A client's system message is not sent to the model." for each in system},
        }

    @model_validator(mode="wrap")
    @classmethod
    def _read_only_the_end(cls, body: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(messages := as_object(body).get("messages"), list):
            first = _first_to_read(messages)
            history = validate(body | {"messages": messages[first:]})
            history._unread, history._read = messages[:first], messages[first:]
        else:
            history = validate(body)
        known = cls.harmless | {field.alias for field in cls.model_fields.values()}
        history._unknown = [name for name, value in as_object(body).items() if name not in known and value is not None]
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
