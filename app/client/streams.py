"""Reading events to their end, through however many connections that takes."""

from collections.abc import Callable, Generator
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import httpx2
from pydantic import TypeAdapter

from ..core.encoding import from_json
from ..core.events import EVENT_TYPES, ExecutionEvent
from .objects import ThreadEvent
from .plans import Effect, Emit, Emitting, NextEvent, Sleep
from .requests import BACKOFF, Requests, path_of

E = TypeVar("E")

_OF_RUNS = frozenset(EVENT_TYPES.values())
_OF_THREADS = ("message_created", "thread_opened", "thread_reset", "thread_deleted")
_ENDINGS = ("execution_paused", "execution_complete")


@cache
def _run_events() -> TypeAdapter[ExecutionEvent]:
    return TypeAdapter(ExecutionEvent)


@cache
def _thread_events() -> TypeAdapter[ThreadEvent]:
    return TypeAdapter(ThreadEvent)


def _run_event(sent: httpx2.ServerSentEvent) -> ExecutionEvent | None:
    """`None` for a type that only a newer server has."""
    if sent.event not in _OF_RUNS:
        return None
    return _with_id(_run_events().validate_json(sent.data), sent)


def _thread_event(sent: httpx2.ServerSentEvent) -> ExecutionEvent | ThreadEvent | None:
    if sent.event in _OF_THREADS and from_json(sent.data)["run_id"] is None:
        return _with_id(_thread_events().validate_json(sent.data), sent)
    return _run_event(sent)


def _with_id(event: E, sent: httpx2.ServerSentEvent) -> E:
    setattr(event, "id", sent.id)  # noqa: B010  (a record takes fields that it does not declare)
    return event


def _until_cut(
    read: Callable[[httpx2.ServerSentEvent], E | None],
) -> Generator[Effect | Emit[E], Any, tuple[str | None, E | None]]:
    """One connection's events. Returns the last id, and the last event of a known type."""
    last_id, last = None, None
    with suppress(httpx2.TransportError):
        while sent := (yield NextEvent()):
            if event := read(sent):
                last = event
                yield Emit(event)
            last_id = sent.id or last_id
    return last_id, last


def follow_run(requests: Requests, request: httpx2.Request) -> Emitting[ExecutionEvent]:
    """Until the run pauses or ends. While no event has come, it is the first request that is repeated."""
    while (response := (yield from requests.send(request))).status_code != 204:
        run_id = response.headers["x-run-id"]
        last_id, last = yield from _until_cut(_run_event)
        if last and last.type == "execution_complete" and last.run_id == run_id:
            return
        if last_id:
            request = requests.new("GET", path_of("runs", run_id, "events"), after=last_id)
        if not (last and last.type in _ENDINGS):  # after a pause, the next request says at once whether more has come
            yield Sleep(BACKOFF.after(1))


def follow_thread(requests: Requests, thread_id: str, after: str | None) -> Emitting[ExecutionEvent | ThreadEvent]:
    while True:
        yield from requests.send(requests.new("GET", path_of("threads", thread_id, "events"), after=after))
        last_id, last = yield from _until_cut(_thread_event)
        if last and last.type == "thread_deleted":
            return
        after = last_id or after
        yield Sleep(BACKOFF.after(1))
