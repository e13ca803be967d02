"""The tables. Times are microseconds since 1970, and JSON is text: JSONB refuses NUL and reorders keys."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer

from .tables import NOBODY, Belongs, key, partial_index, required, table
from .types import Bytes, Document, Name

VERSION_TABLE = "treadle_version"


threads = table(
    "threads",
    Belongs(owner="owner", thread="uid"),
    key("uid", Name(40)),  # ours; `id` is the caller's, and may be used again after a delete
    required("owner", Name(255)),
    required("id", Name(255)),
    required("title", Document),
    required("folded_title", Document),
    required("metadata", Document),
    required("message_count", Integer),
    Column("active_run_id", Name(40)),  # its other unfinished runs wait in line
    required("last_place", Integer),  # given out in that line since the thread was last free
    required("created_at", BigInteger),
    required("updated_at", BigInteger),
    Column("state", Document),
    Column("windows", Document),  # null for as long as models are sent all of it
    required("run_count", Integer),
    required("text_bytes", BigInteger),  # of the messages that it holds, and those of its members and tasks
    required("rewinds", Integer),  # how often its messages from some point on were replaced
    Index("treadle_threads_id", "owner", "id", unique=True),
    Index("treadle_threads_recent", "owner", "updated_at", "uid"),
)

# A digest of each metadata entry, so that filtering by one is an index look-up on every database.
thread_tags = table(
    "thread_tags",
    Belongs(thread="thread_uid"),
    key("thread_uid", Name(40)),
    key("tag", Name(32)),
    Index("treadle_thread_tags_tag", "tag", "thread_uid"),
)

runs = table(
    "runs",
    Belongs(owner="owner", thread="thread_uid"),
    key("id", Name(40)),
    required("root_id", Name(40)),
    required("thread_uid", Name(40)),
    required("owner", Name(255)),
    required("agent", Name(255)),
    required("status", Name(16)),
    required("request", Document),  # written once
    required("state", Document),  # written at each step
    required("updated_at", BigInteger),
    required("kind", Name(16)),
    Column("input_sequence", Integer),  # the message whose text is the run's input, which `request` then leaves out
    # What operators filter by. The id gives the time.
    Column("tenant", Name(255)),
    Column("user_id", Name(255)),
    Column("agent_version", Name(64)),
    Column("error_code", Name(64)),
    Column("rating", Integer),
    required("is_tallied", Boolean),  # it is part of the operators' figures
    # The rest is used on root runs only.
    Column("input_holder", Name(40)),  # the transcript that holds that message, once it has moved
    Column("last_holder", Name(40)),  # and the one that holds the run's last message
    required("number", Integer),  # among its thread's runs, in the order that they were accepted
    required("definition", Name(40)),  # of the program that it was started with
    required("in_process", Boolean),  # a Python caller started it, and no server
    Column("wake_at", BigInteger),  # set only while it is paused or waiting
    Column("worker", Name(40)),
    required("epoch", Integer),
    required("version", Integer),  # of this epoch's last write, so that a retried write is not applied twice
    required("recoveries", Integer),
    required("place", Integer),  # in its thread's line, from 1; or 0 if it found the thread free
    required("cancel_requested", Boolean),
    required("watched", Boolean),  # through the store, by a reader that wants its events promptly
    required("mail_count", Integer),
    Column("undecided", Document),
    Column("prune_after", BigInteger),
    Index("treadle_runs_thread", "thread_uid", "id"),
    Index("treadle_runs_status", "status", "owner"),
    Index("treadle_runs_due", "wake_at"),
    Index("treadle_runs_prune", "prune_after"),
    partial_index("treadle_runs_input_holder", "input_holder IS NOT NULL", "input_holder"),
    partial_index("treadle_runs_last_holder", "last_holder IS NOT NULL", "last_holder"),
    Index("treadle_runs_by_agent", "agent", "id"),
    partial_index("treadle_runs_by_status", "status <> 'completed'", "status", "id"),
    *(
        partial_index(f"treadle_runs_by_{name}", f"{name} IS NOT NULL", name, "id")
        for name in ("tenant", "user_id", "agent_version", "error_code", "rating")
    ),
    partial_index("treadle_runs_untallied", "is_tallied = false", "is_tallied", "status"),
)

messages = table(
    "messages",
    Belongs(thread="transcript", run="transcript", mentions=("body", "abridged")),
    key("transcript", Name(40)),  # a thread's uid, or the id of a member's or a task's run
    key("sequence", Integer),
    required("id", Name(255)),
    required("body", Document),
    Column("backstage", Document),
    Column("feedback", Document),  # the one part that changes
    Column("indexed_at", BigInteger),  # for search
    partial_index("treadle_messages_unindexed", "indexed_at IS NULL", "indexed_at", "transcript", "sequence"),
    Column("abridged", Document),  # of a very long result: the body that a run loads, since it sends only an excerpt
)

# A fork or a version has rows only for the messages that follow those which it shares.
shares = table(
    "shares",
    Belongs(thread="transcript"),
    key("transcript", Name(40)),
    required("holder", Name(40)),  # has the row of the last shared message, and may itself share earlier ones
    required("sequence", Integer),  # of that message
    Index("treadle_shares_holder", "holder", "sequence"),
)

inbox = table(
    "mail",
    Belongs(run="run_id", mentions=("body",)),
    key("run_id", Name(40)),
    key("number", Integer),
    required("body", Document),
    required("is_message", Boolean),
    Column("signal_name", Name(255)),
    partial_index("treadle_mail_signal", "signal_name IS NOT NULL", "run_id", "signal_name"),
)

steps = table(
    "steps",
    Belongs(run="run_id", export="step"),
    key("run_id", Name(40)),
    key("name", Name(255)),
    required("body", Document),
)

# One row a write, one line an event. Chunks and progress stand apart so that they can be pruned.
events = table(
    "events",
    Belongs(run="run_id"),
    key("run_id", Name(40)),
    key("last_position", BigInteger),
    Column("packed_lasting", Bytes),
    Column("packed_progress", Bytes),
    Column("packed_chunks", Bytes),
    Column("lasting", Document),  # these two are as release 0.1.0 wrote them
    Column("chunks", Document),
)

workers = table(
    "workers",
    NOBODY,
    key("id", Name(40)),
    required("lease_until", BigInteger),  # on the database's clock
    required("agents", Document),  # the programs that it serves, by name and by definition
)

# Outlives threads, or deleting one would refill the day's budget. A row a worker, so that none waits for another.
usage = table(
    "usage",
    Belongs(owner="owner", is_total=True),
    key("owner", Name(255)),
    key("day", Name(10)),
    key("agent", Name(128)),
    key("model", Name(255)),
    key("worker", Name(40)),
    required("runs", BigInteger),
    required("prompt_tokens", BigInteger),
    required("completion_tokens", BigInteger),
    required("total_tokens", BigInteger),
    required("cached_tokens", BigInteger),
    required("cache_write_tokens", BigInteger),
    required("reasoning_tokens", BigInteger),
    required("priced_tokens", BigInteger),
    required("cost_usd", Double),  # of those
    required("tenant", Name(255)),  # the owner's, or empty
    Index("treadle_usage_day", "day"),
    Index("treadle_usage_tenant", "tenant", "day"),
)

# A row to lock while a user's limits are checked.
owners = table("owners", Belongs(owner="owner"), key("owner", Name(255)))

idempotency_keys = table(
    "idempotency_keys",
    Belongs(owner="owner"),
    key("owner", Name(255)),
    key("token", Name(255)),
    required("fingerprint", Name(64)),
    required("object_id", Name(255)),
    required("created_at", BigInteger),
    Column("response", Document),  # of a route that is repeated by sending its answer again
    Index("treadle_idempotency_keys_age", "created_at"),
)

# What finds a conversation again, for clients that send its whole history and name no thread.
exchanges = table(
    "exchanges",
    Belongs(owner="owner", run="run_id", export="exchange"),
    key("run_id", Name(40)),
    key("position", BigInteger),
    required("owner", Name(255)),
    required("details", Document),
    required("asked", Name(32)),
    Column("imported", Name(32)),
    Column("is_owed", Boolean),
    Column("unstored_at", BigInteger),
    partial_index("treadle_exchanges_unstored", "unstored_at IS NOT NULL", "unstored_at"),
    Index("treadle_exchanges_asked", "asked", "run_id"),
    Index("treadle_exchanges_imported", "imported", "run_id"),
)

attachments = table(
    "attachments",
    Belongs(owner="owner"),
    key("id", Name(40)),
    required("owner", Name(255)),
    required("size", BigInteger),
    required("ready", Boolean),  # false while its bytes are being written or removed
    required("body", Document),
    Column("expires_at", BigInteger),  # null while a thread holds it
    Index("treadle_attachments_owner", "owner"),
    Index("treadle_attachments_expiry", "expires_at"),
)

attachment_holds = table(
    "attachment_holds",
    Belongs(thread="thread_uid"),
    key("thread_uid", Name(40)),
    key("attachment_id", Name(40)),
    Index("treadle_attachment_holds_file", "attachment_id"),
)

secrets = table("secrets", NOBODY, key("name", Name(40)), required("value", Name(255)))
