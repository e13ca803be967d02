"""Runs that wait, runs that are no chat, and the features that are built on them.

It only adds tables, and columns that have a default, as every migration must: the release before it goes on working.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

from treadle.store.types import Document, Name

revision = "0002"
down_revision = "0001"


def _add_column(table: str, name: str, kind: Any, default: Any = None) -> None:
    """MySQL cannot roll a migration back, so each change is skipped if an interrupted try has made it."""
    if name not in [column["name"] for column in sa.inspect(op.get_bind()).get_columns(f"treadle_{table}")]:
        op.add_column(f"treadle_{table}", sa.Column(name, kind, nullable=default is None, server_default=default))


def _add_index(table: str, name: str, *columns: str, unique: bool = False) -> None:
    name = f"treadle_{table}_{name}"
    if not sa.inspect(op.get_bind()).has_index(f"treadle_{table}", name):
        op.create_index(name, f"treadle_{table}", list(columns), unique=unique)


def _add_table(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(f"treadle_{name}", *columns, if_not_exists=True)


def _key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _programs() -> None:
    _add_column("threads", "state", Document())
    _add_column("threads", "run_count", sa.Integer(), "0")
    _add_column("runs", "kind", Name(16), "turn")
    _add_column("runs", "input_sequence", sa.Integer())
    _add_column("runs", "number", sa.Integer(), "0")
    _add_column("runs", "definition", Name(40), "")
    _add_column("runs", "in_process", sa.Boolean(), sa.false())
    _add_column("runs", "wake_at", sa.BigInteger())
    _add_index("runs", "due", "wake_at")
    _add_column("mail", "is_message", sa.Boolean(), sa.false())
    _add_column("usage", "cache_write_tokens", sa.BigInteger(), "0")
    _add_column("idempotency_keys", "response", Document())
    _add_table("steps", _key("run_id", Name(40)), _key("name", Name(255)), _required("body", Document()))


def _shared_messages() -> None:
    _add_column("threads", "rewinds", sa.Integer(), "0")
    _add_table(
        "shares", _key("transcript", Name(40)), _required("holder", Name(40)), _required("sequence", sa.Integer())
    )
    _add_index("shares", "holder", "holder", "sequence")
    for column in ("input_holder", "last_holder"):
        _add_column("runs", column, Name(40))
        name, is_set = f"treadle_runs_{column}", sa.text(f"{column} IS NOT NULL")
        if not sa.inspect(op.get_bind()).has_index("treadle_runs", name):
            op.create_index(name, "treadle_runs", [column], postgresql_where=is_set, sqlite_where=is_set)


def _schedules() -> None:
    _add_table(
        "schedules",
        _key("id", Name(40)),
        _required("owner", Name(255)),
        sa.Column("thread_uid", Name(40)),
        _required("status", Name(16)),
        _required("declared", sa.Boolean()),
        sa.Column("timer_id", Name(40)),
        _required("body", Document()),
    )
    _add_index("schedules", "owner", "owner", "id")
    _add_index("schedules", "thread", "thread_uid")
    _add_index("schedules", "declared", "declared")
    _add_table(
        "schedule_runs",
        _key("run_id", Name(40)),
        _required("schedule_id", Name(40)),
        _required("occurred_at", sa.BigInteger()),
    )
    _add_index("schedule_runs", "schedule", "schedule_id", "run_id")


def _webhooks() -> None:
    _add_table(
        "webhook_deliveries",
        _key("id", Name(40)),
        _required("owner", Name(255)),
        sa.Column("thread_uid", Name(40)),
        _required("webhook", Name(100)),
        _required("type", Name(40)),
        sa.Column("run_id", Name(40)),
        _required("body", Document()),
        _required("status", Name(16)),
        _required("attempts", Document()),
        _required("failures", sa.Integer()),
        sa.Column("job_id", Name(40)),
        sa.Column("next_attempt_at", sa.BigInteger()),
        _required("created_at", sa.BigInteger()),
        sa.Column("ended_at", sa.BigInteger()),
    )
    _add_index("webhook_deliveries", "owner", "owner")
    _add_index("webhook_deliveries", "thread", "thread_uid")
    _add_index("webhook_deliveries", "status", "status", "id")
    _add_index("webhook_deliveries", "ended", "ended_at")


def upgrade() -> None:
    _programs()
    _shared_messages()
    _schedules()
    _webhooks()
