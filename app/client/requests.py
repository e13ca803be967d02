"""Making requests that are safe to repeat, repeating them, and turning refusals into errors."""

from contextlib import suppress
from itertools import count
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import httpx2

from ..core import errors
from ..core.backoff import Backoff
from ..core.encoding import from_json, to_json
from ..core.errors import InvalidRequest, TreadleError, Unavailable
from .plans import Plan, Send, Sleep

BACKOFF = Backoff(first=0.25, longest=8, jitter=0.25)
LONGEST_ASKED_WAIT = 30  # a server that asks for more, as for a spent budget, has refused
_PASSING = (502, 503, 504)
_ERRORS: dict[int, type[TreadleError]] = {
    each.status: each
    for each in (
        *(errors.Unauthorized, errors.Forbidden, errors.NotFound, errors.Conflict, errors.TooLarge),
        *(errors.UnsupportedMediaType, errors.InvalidRequest, errors.TooMany),
    )
} | dict.fromkeys(_PASSING, Unavailable)


class NoAnswerYet(Exception):
    """A request that waits for a run has timed out, which says nothing against the run or the server."""


def path_of(*segments: str) -> str:
    """Ids stay ids, whatever characters they have."""
    if odd := [each for each in segments if not each.strip(".") or "/" in each]:
        raise InvalidRequest(f"{odd[0]!r} is not an id: it is empty, only dots, or has a slash.")
    return "".join(f"/{quote(each, safe='')}" for each in segments)


class Requests:
    def __init__(self, http: httpx2.Client | httpx2.AsyncClient, url: str, headers: dict[str, str], retries: int):
        self._http, self._url, self._retries = http, url.rstrip("/"), retries
        self._headers = {name: value.encode() for name, value in headers.items()}

    def new(
        self, method: str, path: str, body: Any = None, *, key: str | None = None, form: Any = None, **query: Any
    ) -> httpx2.Request:
        """Whatever changes something has an idempotency key. `form` is httpx's `files`."""
        headers = dict(self._headers)
        if method != "GET":
            headers["Idempotency-Key"] = (key or uuid4().hex).encode()
        if body is not None:
            headers["Content-Type"] = b"application/json"
        given = {name: value for name, value in query.items() if value is not None}
        encoded = [(name.encode(), value) for name, value in headers.items()]
        content = None if body is None else to_json(body)
        return self._http.build_request(
            method, self._url + path, content=content, files=form, params=given, headers=encoded
        )

    def send(self, request: httpx2.Request, *, waits: bool = False) -> Plan[httpx2.Response]:
        """A successful response. With `waits`, a timeout raises `NoAnswerYet`."""
        for attempt in count():
            try:
                response: httpx2.Response = yield Send(request)
            except httpx2.TransportError as fault:
                if waits and isinstance(fault, httpx2.ReadTimeout):
                    raise NoAnswerYet from None
                error: TreadleError = Unavailable(f"{request.url.host} did not answer: {fault!r}", code="unreachable")
            else:
                if response.is_success:
                    return response
                error = _error_of(response)
            may_pass = isinstance(error, Unavailable) or (isinstance(error, errors.TooMany) and error.retry_after)
            if not may_pass or attempt >= self._retries or (error.retry_after or 0) > LONGEST_ASKED_WAIT:
                break
            yield Sleep(error.retry_after or BACKOFF.after(attempt + 1))
        raise error


def _error_of(response: httpx2.Response) -> TreadleError:
    kind, wait = _ERRORS.get(response.status_code, TreadleError), response.headers.get("retry-after", "")
    retry_after = int(wait) if wait.isdecimal() else None
    with suppress(ValueError, TypeError, KeyError):
        problem = dict(from_json(response.content))
        extra: dict[str, Any] = {
            name: value for name, value in problem.items() if name not in ("type", "title", "status")
        }
        return kind(extra.pop("detail"), retry_after=extra.pop("retry_after", retry_after), **extra)
    detail = f"The answer was {response.status_code}, and not Treadle's: {response.text[:200]}"
    return kind(detail, retry_after=retry_after)
