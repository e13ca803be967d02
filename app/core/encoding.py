"""JSON and text that every database and client can hold."""

from typing import Any

import pydantic_core

_CONTAINERS = (dict, list)


def to_json(value: Any) -> bytes:
    return pydantic_core.to_json(value, inf_nan_mode="null")


def to_json_text(value: Any) -> str:
    return to_json(value).decode()


def from_json(data: str | bytes) -> Any:
    """Parse strictly, keeping integers of any size exact. Raises `ValueError`."""
    return pydantic_core.from_json(data, allow_inf_nan=False)


def clean_text(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot carry, with U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def shorten(text: str, limit: int) -> str:
    """Cut from the middle, since a message quotes the value first and says what is wrong last."""
    half = limit // 2
    return clean_text(text if len(text) <= limit else f"{text[: half - 1]}…{text[-half:]}")


def nests_deeper(value: Any, limit: int) -> bool:
    """Whether lists and objects nest more than `limit` levels."""
    level = [value]
    for _ in range(limit + 1):
        containers = [
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, _CONTAINERS)
        ]
        if not containers:
            return False
        level = [child for container in containers for child in container]
    return True
