"""Schedules, and the runs that they have made."""

from sqlalchemy import BigInteger, Boolean, Column, Index

from ...store.database import Row, Session
from ...store.tables import Belongs, key, required, table
from ...store.types import Document, Name


async def _imported(db: Session, row: Row) -> None:
    from .store import take_over  # which needs these tables

    await take_over(db, row)


schedules = table(
    "schedules",
    Belongs(owner="owner", thread="thread_uid", export="schedule", imported=_imported),
    key("id", Name(40)),
    required("owner", Name(255)),
    Column("thread_uid", Name(40)),
    required("status", Name(16)),
    required("declared", Boolean),
    Column("timer_id", Name(40)),  # the one system run that may start its next occurrence
    required("body", Document),
    Index("treadle_schedules_owner", "owner", "id"),
    Index("treadle_schedules_thread", "thread_uid"),
    Index("treadle_schedules_declared", "declared"),
)

schedule_runs = table(
    "schedule_runs",
    Belongs(run="run_id", export="schedule_run"),
    key("run_id", Name(40)),
    required("schedule_id", Name(40)),
    required("occurred_at", BigInteger),
    Index("treadle_schedule_runs_schedule", "schedule_id", "run_id"),
)
