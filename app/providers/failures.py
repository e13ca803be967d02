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
    r"|reduce the length|request.too.large|json_values_limit|`inputs` (tokens|must have)|maximum model length"
    r"|exceeded model token limit|range of input length|too many input tokens|input tokens exceed"
)
_OUTPUT_LIMIT = re.compile(r"max_(new_|completion_)?tokens|in the completion|request too large.*requested \d")
_MEDIA = re.compile(r"image|audio|pdf|\bfile|document|media|vision|multi-?modal|mmproj|content.{0,20} must be a string")
_MAX_IMAGES = re.compile(
    r"(?:up to|at most|maximum of|more than) (\d{1,4}) image"
    r"|(?:too many|number of) images.{0,60}?(?:max\w*(?: allowed)?(?: of| is|:)?|limit(?: of| is|:)|>) (\d{1,4})\b"
    r"|maximum number of images \((\d{1,4})\)"
)
_FILTERED = re.compile(
    r"content.(filter|policy|management policy|exists risk|violates)|(cyber|bio)_policy|prohibited_content"
    r"|(was|been) flagged|data_inspection_failed|responsibleaipolicy"
)
_STALE = re.compile(r"reasoning|thinking|signature|encrypted|extra_content|different conversation|'rs_\w+'")
_BAD_KEY = re.compile(r"api.key not valid|(incorrect|invalid).api.key")
_NO_CREDIT = re.compile(
    r"insufficient.(quota|balance|credits)|credit balance|spend_limit_reached|spending (limit|cap)|billing_hard_limit"
    r"|specified (workspace )?api usage limits|credits are depleted"
)
_DAILY = re.compile(r"per.?day|daily")
_SOON_SECONDS = 120  # a daily allowance that refills as the day goes on may be worth this wait
_OVER_ANY_MINUTE = "tokens must be reduced"  # OpenAI's 429 for one request that is larger than a minute's allowance
_WAIT_IN_WORDS = re.compile(
    r"(?:try again in|retry in|retry after|retrydelay\W+) ?(?:(\d{1,4})m(?=\d))?(\d{1,6}(?:\.\d+)?) ?(ms|s)"
)
# An error inside a stream has no status, only a name.
_STATUS_BY_NAME = {
    "rate_limit": 429,
    "too_many_requests": 429,
    "throttling": 429,
    "authentication": 401,
    "permission": 403,
    "not_found": 404,
    "billing": 402,
    "invalid_": 400,
    "validation": 400,
    "_policy": 400,
}


class Refused(Exception):
    """A failure that is not classified yet. `body` is a provider's error, or our own words."""

    def __init__(self, body: Any, status: int | None = None, headers: Mapping[str, str] | None = None) -> None:
        self.body, self.status, self.headers = body, status, headers or {}


class StaleReplay(ModelError):
    """The provider will not take back reasoning that we kept for it."""


class OutputLimitRefused(ModelError):
    """The provider may take the request with a lower limit on the answer's length."""


def classify(who: str, refusal: Refused, *, has_media: bool, secrets: Iterable[str]) -> ModelError:
    status, error = refusal.status, _unwrap(refusal.body)
    message = _message(error)
    names = f"{error.get('type')} {error.get('code')} {value_at(error, 'details', 'error_code')}".lower()
    words = f"{names} {message[:4000]}".lower()
    details = str(error.get("details"))[:4000].lower()  # Gemini names the quota and the wait there
    wait = _retry_after(refusal.headers)
    fault = _fault(status or _status_within(error, names), words, has_media)
    if fault == "provider_rate_limited" and _DAILY.search(words + details) and (wait is None or wait > _SOON_SECONDS):
        fault = "provider_quota"

    kind = ModelError
    if fault in ("provider_rejected", "context_overflow") and _OUTPUT_LIMIT.search(words):
        kind = OutputLimitRefused
    elif fault == "provider_rejected" and status in (400, 422) and _STALE.search(words):
        kind = StaleReplay
    images = _MAX_IMAGES.search(words) if fault == "media_rejected" else None
    return kind(
        _detail(who, message, secrets),
        fault,
        wait=_wait_in(f"{details} {words}") if wait is None else wait,
        retryable=_should_retry(refusal.headers, fault),
        max_images=int(images[images.lastindex or 0]) if images else None,
    )


def _fault(status: int, words: str, has_media: bool) -> ModelFault:
    if status == 402 or _NO_CREDIT.search(words):
        return "provider_quota"
    if status == 429:
        return "context_overflow" if _OVER_ANY_MINUTE in words else "provider_rate_limited"
    if status <= 500 and _FILTERED.search(words):  # OpenRouter and xAI say so with 403
        return "content_filter"
    if status in (401, 403) or _BAD_KEY.search(words):
        return "provider_auth"
    if status == 413:
        return "media_rejected" if has_media and "tokens per" not in words else "context_overflow"
    if status <= 500 and _OVERFLOW.search(words):
        return "context_overflow"
    if status <= 500 and has_media and _MEDIA.search(words):  # llama.cpp refuses an image with 500
        return "media_rejected"
    # 424 is Bedrock's for a model that failed, and 498 is Groq's for no capacity. A model may write a bad call.
    if status >= 500 or status in (408, 409, 424, 498) or "tool_use_failed" in words:
        return "provider_unavailable"
    return "provider_rejected"


def _detail(who: str, message: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            message = message.replace(secret, "[hidden]").replace(secret.rpartition(" ")[2] or secret, "[hidden]")
    return clean_text(f"{who}: {' '.join(message[:_MAX_DETAIL].split()) or 'no reason given.'}").replace("\0", "")


def _should_retry(headers: Mapping[str, str], fault: ModelFault) -> bool | None:
    """What the provider says of asking again, unless we know that the same request cannot succeed."""
    advice = headers.get("x-should-retry")
    return False if advice == "false" else True if advice == "true" and fault == "provider_rejected" else None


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
    message = error.get("message") or error.get("Message") or error.get("error") or error.get("detail") or ""
    upstream = value_at(error, "metadata", "raw")  # OpenRouter
    return f"{message}: {upstream}" if upstream else str(message)


def _wait_in(words: str) -> float | None:
    if not (found := _WAIT_IN_WORDS.search(words)):
        return None
    minutes, number, unit = found.groups()
    return 60 * int(minutes or 0) + float(number) / (1000 if unit == "ms" else 1)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a provider asks us to wait."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", value := headers.get(name, "").strip(), re.ASCII):
            return float(value) * unit
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
