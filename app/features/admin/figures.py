"""Runs, failures, latencies and tool calls over time."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime
from itertools import accumulate

from pydantic import Field
from sqlalchemy import bindparam, select

from ...core.encoding import from_json
from ...core.errors import InvalidRequest
from ...core.records import JsonObject, Record
from ...core.runs import FINISHED
from ...store.database import Session
from ...store.sql import micros, moment
from .tables import figures
from .tally import BUCKET_RATIO, LENGTHS, Interval, series_of

MAX_POINTS = 400

_RANGE = select(figures.c.start, figures.c.body).where(
    figures.c.series == bindparam("key"), figures.c.start >= bindparam("first"), figures.c.start < bindparam("end")
)


class Latency(Record):
    """Percentiles in milliseconds, each within 5% of the true one."""

    p50: int
    p95: int
    p99: int


class ToolFigures(Record):
    calls: int
    errors: int


class Figures(Record):
    """Of the runs that ended in a stretch of time."""

    start: datetime
    runs: int
    failed: int
    cancelled: int
    first_token_ms: Latency | None = Field(description="From a run's acceptance to the first text that it showed.")
    total_ms: Latency | None = Field(description="That completed runs spent running, so not queued or paused.")
    tools: dict[str, ToolFigures]


class FiguresOverTime(Record):
    interval: Interval
    data: list[Figures] = Field(description="Oldest first, one for every interval.")
    total: Figures
    is_complete: bool = Field(description="False while older runs are still being added, as after an upgrade.")


async def over_time(
    db: Session, interval: Interval, since: datetime, until: datetime, tenant: str | None, agent: str | None
) -> JsonObject:
    """The fields of `FiguresOverTime` that come from the table."""
    length = LENGTHS[interval]
    starts = range(micros(since) // length * length, micros(until), length)
    if len(starts) > MAX_POINTS:
        raise InvalidRequest(
            f"That is over {MAX_POINTS} {interval}s. Ask for a shorter time, or for a longer interval."
        )
    rows = await db.all(_RANGE, key=series_of(interval, tenant, agent), first=starts.start, end=starts.stop)
    by_start, total = {row.start: from_json(row.body) for row in rows}, Counter[str]()
    for counts in by_start.values():
        total.update(counts)
    data = [_figures(start, by_start.get(start, {})) for start in starts]
    return {"interval": interval, "data": data, "total": _figures(starts.start, total)}


def _figures(start: int, counts: Mapping[str, int]) -> JsonObject:
    kinds: dict[str, dict[str, int]] = defaultdict(dict)
    for key, count in counts.items():
        kind, _, name = key.partition(" ")
        kinds[kind][name] = count
    return {
        "start": moment(start),
        "runs": sum(counts.get(status, 0) for status in FINISHED),
        "failed": counts.get("failed", 0),
        "cancelled": counts.get("cancelled", 0),
        "first_token_ms": _latency(kinds["first"]),
        "total_ms": _latency(kinds["total"]),
        "tools": {tool: {"calls": n, "errors": kinds["errors"][tool]} for tool, n in sorted(kinds["calls"].items())},
    }


def _latency(histogram: Mapping[str, int]) -> dict[str, int] | None:
    if not histogram:
        return None
    buckets = sorted(histogram, key=int)
    up_to = list(accumulate(histogram[bucket] for bucket in buckets))
    return {
        f"p{percent}": round(BUCKET_RATIO ** int(buckets[bisect_left(up_to, up_to[-1] * percent / 100)]))
        for percent in (50, 95, 99)
    }
