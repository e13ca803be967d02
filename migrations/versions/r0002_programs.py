"""Runs that wait, runs that are no chat, and the features that are built on them.

It adds tables, and columns that have a default, and fills in what is derived from stored rows. Like every migration, it
removes nothing.
"""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

from treadle.ranking import fold
from treadle.store.types import Bytes, Document, Name

revision = "0002"
down_revision = "0001"


def _add_column(table: str, name: str, kind: Any, default: Any = None) -> None:
    """MySQL cannot roll a migration back, so each change is skipped if an interrupted try has made it."""
    if name not in [column["name"] for column in sa.inspect(op.get_bind()).get_columns(f"treadle_{table}")]:
        op.add_column(f"treadle_{table}", sa.Column(name, kind, nullable=default is None, server_default=default))


def _add_index(table: str, name: str, *columns: str, unique: bool = False, where: str = "") -> None:
    name = f"treadle_{table}_{name}"
    if not sa.inspect(op.get_bind()).has_index(f"treadle_{table}", name):
        only: dict[str, Any] = dict.fromkeys(("postgresql_where", "sqlite_where"), sa.text(where)) if where else {}
        op.create_index(name, f"treadle_{table}", list(columns), unique=unique, **only)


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
    _add_column("mail", "signal_name", Name(255))
    _add_index("mail", "signal", "run_id", "signal_name", where="signal_name IS NOT NULL")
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
        _add_index("runs", column, column, where=f"{column} IS NOT NULL")


def _operators() -> None:
    filters = {
        "tenant": Name(255),
        "user_id": Name(255),
        "agent_version": Name(64),
        "error_code": Name(64),
        "rating": sa.Integer(),
    }
    for name, kind in filters.items():
        _add_column("runs", name, kind)
    _add_column("runs", "is_tallied", sa.Boolean(), sa.false())
    _fill_in_filters()
    for name in filters:
        _add_index("runs", f"by_{name}", name, "id", where=f"{name} IS NOT NULL")
    _add_index("runs", "by_agent", "agent", "id")
    _add_index("runs", "by_status", "status", "id", where="status <> 'completed'")
    _add_index("runs", "untallied", "is_tallied", "status", where="is_tallied = false")
    _add_column("messages", "feedback", Document())
    _add_column("usage", "priced_tokens", sa.BigInteger(), "0")
    _add_column("usage", "cost_usd", sa.Double(), "0")
    _add_column("usage", "tenant", Name(255), "")
    _add_index("usage", "day", "day")
    _add_index("usage", "tenant", "tenant", "day")
    _add_table(
        "reservations",
        _key("id", Name(40)),
        _required("run_id", Name(40)),
        _required("epoch", sa.Integer()),
        _required("usd", sa.Double()),
    )
    _add_table("figures", _key("series", Name(32)), _key("start", sa.BigInteger()), _required("body", Document()))
    _add_table("agent_texts", _key("digest", Name(32)), _required("body", Document()))
    _add_table("thread_texts", _key("thread_uid", Name(40)), _key("digest", Name(32)), _required("body", Document()))


def _fill_in_filters() -> None:
    """The runs that are here have no tenant, so each one's owner is its user."""
    db, after = op.get_bind(), ""
    db.execute(sa.text("UPDATE treadle_runs SET user_id = owner WHERE owner <> '' AND user_id IS NULL"))
    failed = sa.text(
        "SELECT id, state FROM treadle_runs WHERE status = 'failed' AND id > :after ORDER BY id LIMIT 1000"
    )
    while rows := db.execute(failed, {"after": after}).all():
        codes = [{"id": id, "code": (json.loads(state)["run"]["error"] or {}).get("code")} for id, state in rows]
        db.execute(sa.text("UPDATE treadle_runs SET error_code = :code WHERE id = :id"), codes)
        after = rows[-1].id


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


def _approvals() -> None:
    _add_table(
        "approvals",
        _key("run_id", Name(40)),
        _key("tool_call_id", Name(255)),
        _key("role", Name(255)),
        _required("owner", Name(255)),
        _required("thread_uid", Name(40)),
        _required("status", Name(16)),
        _required("created_at", sa.BigInteger()),
        _required("body", Document()),
        sa.Column("decision", Document()),
    )
    _add_index("approvals", "open", "role", "status", "owner")
    _add_index("approvals", "call", "tool_call_id")
    _add_index("approvals", "thread", "thread_uid")


def _erasure() -> None:
    _add_table(
        "erasures",
        _key("run_id", Name(40)),
        _required("subject", Name(255)),
        _required("is_whole_tenant", sa.Boolean()),
    )


def _less_stored() -> None:
    _add_column("threads", "text_bytes", sa.BigInteger(), "0")
    for kind in ("lasting", "progress", "chunks"):
        _add_column("events", f"packed_{kind}", Bytes())


def _search() -> None:
    def add(name: str, *columns: sa.Column[Any]) -> None:
        _add_table(f"search_{name}", _key("owner", Name(255)), _key("collection", Name(80)), *columns)

    _add_column("messages", "indexed_at", sa.BigInteger())
    _add_index("messages", "unindexed", "indexed_at", "transcript", "sequence", where="indexed_at IS NULL")
    add(
        "buckets",
        _key("bucket", sa.Integer()),
        _key("block", sa.Integer()),
        _required("filled_to", sa.Integer()),
        _required("postings", Bytes()),
    )
    add("vectors", _key("number", sa.Integer()), sa.Column("vector", Bytes()))
    add(
        "passages",
        _key("number", sa.Integer()),
        _required("source", Name(40)),
        _required("label", Name(255)),
        _required("position", sa.Integer()),
        sa.Column("page", sa.Integer()),
        _required("written_at", sa.BigInteger()),
        _required("length", sa.Integer()),
        _required("postings", Bytes()),
        _required("text", Document()),
    )
    _add_index("search_passages", "source", "source", "position")
    add(
        "blocks",
        _key("block", sa.Integer()),
        _required("passages", sa.Integer()),
        _required("length", sa.Integer()),
        _required("needs_buckets", sa.Boolean()),
    )
    _add_index("search_blocks", "due", "needs_buckets")
    add(
        "collections",
        _required("uid", Name(40)),
        _required("next_number", sa.Integer()),
        _required("embedded_by", Name(255)),
        _required("embedded_to", sa.Integer()),
        _required("embed_after", sa.BigInteger()),
    )


def _exchanges() -> None:
    _add_table(
        "exchanges",
        _key("run_id", Name(40)),
        _key("position", sa.BigInteger()),
        _required("owner", Name(255)),
        _required("details", Document()),
        _required("asked", Name(32)),
        sa.Column("imported", Name(32)),
        sa.Column("is_owed", sa.Boolean()),
        sa.Column("unstored_at", sa.BigInteger()),
    )
    _add_index("exchanges", "unstored", "unstored_at", where="unstored_at IS NOT NULL")
    _add_index("exchanges", "asked", "asked", "run_id")
    _add_index("exchanges", "imported", "imported", "run_id")


def _knowledge_and_memory() -> None:
    _add_table(
        "documents",
        _key("owner", Name(255)),
        _key("base", Name(80)),
        _key("id", Name(255)),
        _required("digest", Name(64)),
        _required("from_folder", sa.Boolean()),
        _required("details", Document()),
        _required("characters", sa.Integer()),
        _required("has_pages", sa.Boolean()),
        _required("text", Document()),
        _required("updated_at", sa.BigInteger()),
        sa.Column("indexed_to", sa.Integer()),
    )
    _add_index("documents", "unindexed", "indexed_to", "owner", "base", where="indexed_to IS NULL")
    _add_table(
        "memories",
        _key("owner", Name(255)),
        _key("id", Name(40)),
        _required("text", Document()),
        sa.Column("thread_id", Name(255)),
        sa.Column("message_id", Name(255)),
        _required("created_at", sa.BigInteger()),
        _required("updated_at", sa.BigInteger()),
    )


def _summaries() -> None:
    _add_column("threads", "windows", Document())
    _add_column("messages", "abridged", Document())
    _add_table(
        "summaries",
        _key("thread_uid", Name(40)),
        _key("run_id", Name(40)),
        _key("through", sa.Integer()),
        _required("text", Document()),
        _required("agent", Name(255)),
        _required("is_hidden", sa.Boolean()),
        _required("last_refusal", sa.Integer()),
        _required("created_at", sa.BigInteger()),
    )


def _titles_without_accents() -> None:
    threads = sa.table("treadle_threads", sa.column("uid"), sa.column("folded_title"))
    database, after = op.get_bind(), ""
    while rows := database.execute(sa.select(threads).where(threads.c.uid > after).order_by("uid").limit(5000)).all():
        for uid, title in rows:
            if (plain := fold(title)) != title:
                database.execute(threads.update().where(threads.c.uid == uid).values(folded_title=plain))
        after = rows[-1].uid


def upgrade() -> None:
    _programs()
    _erasure()
    _shared_messages()
    _schedules()
    _webhooks()
    _operators()
    _search()
    _less_stored()
    _exchanges()
    _knowledge_and_memory()
    _approvals()
    _summaries()
    _titles_without_accents()
