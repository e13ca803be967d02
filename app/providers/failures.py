"""Turns each vendor's way of saying no into a `ModelError`."""

import json
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from ..core.encoding import clean_text
from ..core.errors import ModelError, ModelFault
from .draft import value_at

_MAX_DETAIL = 600
_SHORTEST_SECRET = 8

_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) (is )?too long|maximum prompt length|input token count"
    r"|reduce the length|request.too.large|json_values_limit"
)
_MEDIA = re.compile(r"image|audio|pdf|\bfile|document|media|vision|multi-?modal|mmproj|content.{0,20} must be a string")
_STALE = re.compile(r"reasoning|thinking|signature|encrypted|extra_content|different conversation|'rs_\w+'")
_BAD_KEY = re.compile(r"api.key not valid|(incorrect|invalid).api.key")
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|spend_limit_reached")
_OVER_ANY_MINUTE = "tokens must be reduced"  # OpenAI's 429 for one request that is larger than a minute's allowance
# An error inside a stream has no status, only a name.
_STATUS_BY_NAME = {
    "rate_limit": 429,
    "authentication": 401,
    "permission": 403,
    "not_found": 404,
    "billing": 402,
    "invalid_": 400,
    "_policy": 400,
}


class Refused(Exception):
    """A failure that is not classified yet. `body` is a provider's error, or our own words."""

    def __init__(self, body: Any, status: int | None = None) -> None:
        self.body, self.status = body, status


class StaleReplay(ModelError):
    """The provider will not take back reasoning that we kept for it."""


def classify(who: str, refusal: Refused, *, wait: float | None, has_media: bool, secrets: Iterable[str]) -> ModelError:
    status, error = refusal.status, _unwrap(refusal.body)
    message = _message(error)
    names = f"{error.get('type')} {error.get('code')} {value_at(error, 'details', 'error_code')}".lower()
    words = f"{names} {message[:4000].lower()}"
    fault = _fault(status or _status_within(error, names), words, has_media)
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            message = message.replace(secret, "[hidden]").replace(secret.rpartition(" ")[2] or secret, "[hidden]")
    detail = clean_text(f"{who}: {' '.join(message[:_MAX_DETAIL].split()) or 'no reason given.'}").replace("\0", "")
    stale = fault == "provider_rejected" and status in (400, 422) and _STALE.search(words)
    return (StaleReplay if stale else ModelError)(detail, fault, wait=wait)


def _fault(status: int, words: str, has_media: bool) -> ModelFault:
    if _NO_CREDIT.search(words):
        return "provider_rejected"
    if status == 429:
        return "context_overflow" if _OVER_ANY_MINUTE in words else "provider_rate_limited"
    if status in (401, 403) or _BAD_KEY.search(words):
        return "provider_auth"
    if status == 413:
        return "media_rejected" if has_media else "context_overflow"
    if status <= 500 and _OVERFLOW.search(words):
        return "context_overflow"
    if status <= 500 and has_media and _MEDIA.search(words):  # llama.cpp refuses an image with 500
        return "media_rejected"
    if status >= 500 or status in (408, 409) or "tool_use_failed" in words:  # Groq: the model wrote a bad call
        return "provider_unavailable"
    return "provider_rejected"


def _status_within(error: dict[str, Any], names: str) -> int:
    for code in (error.get("status_code"), error.get("code")):
        if isinstance(code, int) and 400 <= code < 600:
            return code
    return next((status for name, status in _STATUS_BY_NAME.items() if name in names), 500)


def _unwrap(body: Any) -> dict[str, Any]:
    if isinstance(body, str):
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    if not isinstance(body, dict):
        return {"message": body}
    return body["error"] if isinstance(body.get("error"), dict) else body


def _message(error: dict[str, Any]) -> str:
    message = error.get("message") or error.get("error") or error.get("detail") or ""
    upstream = value_at(error, "metadata", "raw")  # OpenRouter
    return f"{message}: {upstream}" if upstream else str(message)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a provider asks us to wait."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", value := headers.get(name, "").strip(), re.ASCII):
            return float(value) * unit
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
