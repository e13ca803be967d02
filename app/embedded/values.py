"""Python values, made fit to store. Over HTTP, parsing a request does this."""

from typing import Any

from ..core.encoding import from_json, nests_deeper
from ..core.errors import InvalidRequest
from ..core.identity import Principal
from ..core.messages import Message
from ..core.records import JsonObject, is_name
from ..service.sizes import check_metadata, check_text
from ..settings import Settings
from ..tools.outcome import outcome_of

MAX_MESSAGE_ID = 40


def as_json(settings: Settings, what: str, value: Any) -> Any:
    """A copy in JSON's types, converted as a tool's result is."""
    try:
        outcome = outcome_of([value])
    except Exception as error:
        raise InvalidRequest(f"{what} cannot be written as JSON: {error}") from None
    if outcome.files:
        raise InvalidRequest(f"{what} holds bytes, which JSON cannot. Send a file with message.add_attachment().")
    (plain,) = from_json(outcome.content)
    if nests_deeper(plain, settings.max_json_depth):
        raise InvalidRequest(f"{what} nests more than {settings.max_json_depth} levels (TREADLE_MAX_JSON_DEPTH).")
    return plain


def as_metadata(settings: Settings, value: object) -> JsonObject:
    metadata = as_json(settings, "metadata", value or {})
    if not isinstance(metadata, dict):
        raise InvalidRequest(f"metadata is a dict, not {type(value).__name__}.")
    check_metadata(settings, metadata)
    return metadata


def as_input(settings: Settings, value: Any) -> Any:
    if not hasattr(value, "model_dump_json") and (dump := getattr(value, "model_dump", getattr(value, "dict", None))):
        value = dump()
    value = as_json(settings, "The input", value)
    check_text(settings, "The input", value)
    return value


def as_message(settings: Settings, message: Message | str) -> Message:
    if isinstance(message, str):
        message = Message(role="user", content=message)
    if not is_name(message.id) or len(message.id) > MAX_MESSAGE_ID:
        raise InvalidRequest(f"A message's id is 1 to {MAX_MESSAGE_ID} printable characters, not {message.id!r:.80}.")
    fields = as_json(settings, "A message", message.model_dump(exclude={"metadata", "attachments"}))
    if message.role == "user":
        check_text(settings, "A message", fields["content"])
    return Message(
        **fields,
        metadata=as_metadata(settings, message.metadata),
        attachments=message.attachments,
        backstage=message.backstage,
        pending_files=message.pending_files,
    )


def as_name(what: str, value: object) -> str:
    if not (isinstance(value, str) and is_name(value)):
        raise InvalidRequest(f"{what} is a string of 1 to 255 printable characters, not {value!r:.80}.")
    return value


def as_principal(user_id: str | None, tenant: str | None = None) -> Principal:
    return Principal(None if user_id is None else as_name("user_id", user_id), tenant)


def as_owner(user_id: str | None, tenant: str | None = None) -> str:
    return as_principal(user_id, tenant).owner
