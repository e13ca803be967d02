"""Adding finished runs to the figures, in batches and after the fact, so that no run pays for it."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import product
from typing import Literal

from sqlalchemy import ClauseElement, bindparam, literal_column, select

from ...core.encoding import from_json, to_json, to_json_text
from ...core.identity import TENANT_SEPARATOR
from ...core.runs import FINISHED
from ...store.database import Database, Row, Session
from ...store.runs import has_status
from ...store.schema import runs
from ...store.sql import SECOND, micros, one_of, upsert
from ...store.usage import lock_owner
from .tables import figures

Interval = Literal["hour", "day"]
LENGTHS: dict[Interval, int] = {"hour": 3600 * SECOND, "day": 86_400 * SECOND}

BATCH = 100  # SQLite writes on the event loop, which a batch must not hold for long
BUSY_SECONDS, QUIET_SECONDS = 5, 60
BUCKET_RATIO = 1.1  # each bucket of latencies is this much wider than the last
_LOCK = f"{TENANT_SEPARATOR}figures"  # no user has this name

Counts = Counter[str]
"""By a status, or by a kind and a name with a space between: "calls TOOL", "errors TOOL", "first 12" or "total 40"."""

_UNTALLIED = (
    select(*runs.c["id", "root_id", "tenant", "agent", "status", "state"])
    .where(runs.c.is_tallied == literal_column("false"), has_status(*FINISHED))
    .limit(bindparam("limit"))
)
_LOCK_UNTALLIED = _UNTALLIED.with_for_update(skip_locked=True)
_PUT = upsert(figures, replace=["body"])


def _mark(dialect: str) -> ClauseElement:
    return runs.update().where(one_of(dialect, runs.c.id, "ids")).values(is_tallied=literal_column("true"))


def _stored(dialect: str) -> ClauseElement:
    return select(figures).where(one_of(dialect, figures.c.series, "keys"), figures.c.start == bindparam("at"))


@lru_cache(maxsize=1024)
def series_of(interval: Interval, tenant: str | None, agent: str | None) -> str:
    """`None` stands for all."""
    return hashlib.sha256(to_json([interval, tenant, agent])).hexdigest()[:32]


def bucket_of(ms: float) -> int:
    return round(math.log(max(ms, 1), BUCKET_RATIO))


@dataclass
class Tally:
    database: Database

    async def keep_up(self) -> float:
        count = await self.add_batch()
        return 0 if count == BATCH else BUSY_SECONDS if count else QUIET_SECONDS

    async def add_batch(self) -> int:
        """Returns how many runs it added."""
        async with self.database.read() as db:
            if not await db.first(_UNTALLIED, limit=1):
                return 0
        async with self.database.transaction() as db:
            await lock_owner(db, _LOCK)
            if rows := await db.all(_LOCK_UNTALLIED, limit=BATCH):
                await _add(db, rows)
                await db.run(_mark, ids=[row.id for row in rows])
        return len(rows)


async def _add(db: Session, rows: Collection[Row]) -> None:
    by_start: dict[int, dict[str, Counts]] = defaultdict(lambda: defaultdict(Counter))
    for row in rows:
        finished, counts = _counts(row)
        for (interval, length), tenant, agent in product(LENGTHS.items(), {None, row.tenant}, (None, row.agent)):
            by_start[finished - finished % length][series_of(interval, tenant, agent)].update(counts)
    for start, series in by_start.items():
        for stored in await db.all(_stored, keys=list(series), at=start):
            series[stored.series].update(from_json(stored.body))
        await db.run_each(
            _PUT, [{"series": key, "start": start, "body": to_json_text(each)} for key, each in series.items()]
        )


def _counts(row: Row) -> tuple[int, Counts]:
    """When the run ended, and what it adds. A member's run adds only its tool calls."""
    state, counts = from_json(row.state), Counter[str]()
    run, progress = state["run"], state["progress"]
    for tool, (calls, errors) in progress.get("tool_counts", {}).items():
        counts.update({f"calls {tool}": calls, f"errors {tool}": errors})
    if row.id == row.root_id:
        counts[row.status] = 1
        if row.status == "completed":
            counts[f"total {bucket_of(progress.get('elapsed_ms', 0))}"] = 1
        if (first := progress.get("first_token_ms")) is not None:
            counts[f"first {bucket_of(first)}"] = 1
    return micros(datetime.fromisoformat(run.get("finished_at") or run["created_at"])), counts
