"""The tables. Times are microseconds since 1970, and JSON is text: JSONB refuses NUL and reorders keys."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, MetaData, Table

from .types import Document, Name

metadata = MetaData()
VERSION_TABLE = "treadle_version"


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


threads = Table(
    "treadle_threads",
    metadata,
    _key("uid", Name(40)),  # ours; `id` is the caller's, and may be used again after a delete
    _required("owner", Name(255)),
    _required("id", Name(255)),
    _required("title", Document),
    _required("folded_title", Document),
    _required("metadata", Document),
    _required("message_count", Integer),
    Column("active_run_id", Name(40)),  # its other unfinished runs wait in line
    _required("last_place", Integer),  # given out in that line since the thread was last free
    _required("created_at", BigInteger),
    _required("updated_at", BigInteger),
    Index("treadle_threads_id", "owner", "id", unique=True),
    Index("treadle_threads_recent", "owner", "updated_at", "uid"),
)

# A digest of each metadata entry, so that filtering by one is an index look-up on every database.
thread_tags = Table(
    "treadle_thread_tags",
    metadata,
    _key("thread_uid", Name(40)),
    _key("tag", Name(32)),
    Index("treadle_thread_tags_tag", "tag", "thread_uid"),
)

messages = Table(
    "treadle_messages",
    metadata,
    _key("transcript", Name(40)),  # a thread's uid, or the id of a member's run
    _key("sequence", Integer),
    _required("id", Name(255)),
    _required("body", Document),
    Column("backstage", Document),
)

runs = Table(
    "treadle_runs",
    metadata,
    _key("id", Name(40)),
    _required("root_id", Name(40)),
    _required("thread_uid", Name(40)),
    _required("owner", Name(255)),
    _required("agent", Name(255)),
    _required("status", Name(16)),
    _required("request", Document),  # written once
    _required("state", Document),  # written at each step
    _required("updated_at", BigInteger),
    # The rest is used on root runs only.
    Column("worker", Name(40)),
    _required("epoch", Integer),
    _required("version", Integer),  # of this epoch's last write, so that a retried write is not applied twice
    _required("recoveries", Integer),
    _required("place", Integer),  # in its thread's line, from 1; or 0 if it found the thread free
    _required("cancel_requested", Boolean),
    _required("watched", Boolean),  # from another process, which wants to be notified
    _required("mail_count", Integer),
    Column("undecided", Document),
    Column("prune_after", BigInteger),
    Index("treadle_runs_thread", "thread_uid", "id"),
    Index("treadle_runs_status", "status", "owner"),
    Index("treadle_runs_prune", "prune_after"),
)

mail = Table(
    "treadle_mail",
    metadata,
    _key("run_id", Name(40)),
    _key("number", Integer),
    _required("body", Document),
)

# One row a write, one line an event. Chunks stand apart so that they can be pruned.
events = Table(
    "treadle_events",
    metadata,
    _key("run_id", Name(40)),
    _key("last_position", BigInteger),
    Column("lasting", Document),
    Column("chunks", Document),
)

workers = Table(
    "treadle_workers",
    metadata,
    _key("id", Name(40)),
    _required("lease_until", BigInteger),  # on the database's clock
    _required("agents", Document),  # the names of those that it serves
)

# Outlives threads, or deleting one would refill the day's budget. A row a worker, so that none waits for another.
usage = Table(
    "treadle_usage",
    metadata,
    _key("owner", Name(255)),
    _key("day", Name(10)),
    _key("agent", Name(128)),
    _key("model", Name(255)),
    _key("worker", Name(40)),
    _required("runs", BigInteger),
    _required("prompt_tokens", BigInteger),
    _required("completion_tokens", BigInteger),
    _required("total_tokens", BigInteger),
    _required("cached_tokens", BigInteger),
    _required("reasoning_tokens", BigInteger),
)

# A row to lock while a user's limits are checked.
owners = Table("treadle_owners", metadata, _key("owner", Name(255)))

idempotency_keys = Table(
    "treadle_idempotency_keys",
    metadata,
    _key("owner", Name(255)),
    _key("token", Name(255)),
    _required("fingerprint", Name(64)),
    _required("object_id", Name(255)),
    _required("created_at", BigInteger),
    Index("treadle_idempotency_keys_age", "created_at"),
)

attachments = Table(
    "treadle_attachments",
    metadata,
    _key("id", Name(40)),
    _required("owner", Name(255)),
    _required("size", BigInteger),
    _required("ready", Boolean),  # false while its bytes are being written or removed
    _required("body", Document),
    Column("expires_at", BigInteger),  # null while a thread holds it
    Index("treadle_attachments_owner", "owner"),
    Index("treadle_attachments_expiry", "expires_at"),
)

attachment_holds = Table(
    "treadle_attachment_holds",
    metadata,
    _key("thread_uid", Name(40)),
    _key("attachment_id", Name(40)),
    Index("treadle_attachment_holds_file", "attachment_id"),
)

secrets = Table("treadle_secrets", metadata, _key("name", Name(40)), _required("value", Name(255)))
