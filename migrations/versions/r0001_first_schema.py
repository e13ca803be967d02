"""The first schema."""

import sqlalchemy as sa
from alembic import op

from treadle.store.types import Document, Name

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "treadle_attachment_holds",
        sa.Column("thread_uid", Name(40), autoincrement=False, nullable=False),
        sa.Column("attachment_id", Name(40), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("thread_uid", "attachment_id"),
    )
    with op.batch_alter_table("treadle_attachment_holds", schema=None) as batch_op:
        batch_op.create_index("treadle_attachment_holds_file", ["attachment_id"], unique=False)

    op.create_table(
        "treadle_attachments",
        sa.Column("id", Name(40), autoincrement=False, nullable=False),
        sa.Column("owner", Name(255), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("ready", sa.Boolean(), nullable=False),
        sa.Column("body", Document(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    with op.batch_alter_table("treadle_attachments", schema=None) as batch_op:
        batch_op.create_index("treadle_attachments_expiry", ["expires_at"], unique=False)
        batch_op.create_index("treadle_attachments_owner", ["owner"], unique=False)

    op.create_table(
        "treadle_events",
        sa.Column("run_id", Name(40), autoincrement=False, nullable=False),
        sa.Column("last_position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("lasting", Document(), nullable=True),
        sa.Column("chunks", Document(), nullable=True),
        sa.PrimaryKeyConstraint("run_id", "last_position"),
    )
    op.create_table(
        "treadle_idempotency_keys",
        sa.Column("owner", Name(255), autoincrement=False, nullable=False),
        sa.Column("token", Name(255), autoincrement=False, nullable=False),
        sa.Column("fingerprint", Name(64), nullable=False),
        sa.Column("object_id", Name(255), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("owner", "token"),
    )
    with op.batch_alter_table("treadle_idempotency_keys", schema=None) as batch_op:
        batch_op.create_index("treadle_idempotency_keys_age", ["created_at"], unique=False)

    op.create_table(
        "treadle_mail",
        sa.Column("run_id", Name(40), autoincrement=False, nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("body", Document(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "number"),
    )
    op.create_table(
        "treadle_messages",
        sa.Column("transcript", Name(40), autoincrement=False, nullable=False),
        sa.Column("sequence", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("id", Name(255), nullable=False),
        sa.Column("body", Document(), nullable=False),
        sa.Column("backstage", Document(), nullable=True),
        sa.PrimaryKeyConstraint("transcript", "sequence"),
    )
    op.create_table(
        "treadle_owners",
        sa.Column("owner", Name(255), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("owner"),
    )
    op.create_table(
        "treadle_runs",
        sa.Column("id", Name(40), autoincrement=False, nullable=False),
        sa.Column("root_id", Name(40), nullable=False),
        sa.Column("thread_uid", Name(40), nullable=False),
        sa.Column("owner", Name(255), nullable=False),
        sa.Column("agent", Name(255), nullable=False),
        sa.Column("status", Name(16), nullable=False),
        sa.Column("request", Document(), nullable=False),
        sa.Column("state", Document(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("worker", Name(40), nullable=True),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("recoveries", sa.Integer(), nullable=False),
        sa.Column("place", sa.Integer(), nullable=False),
        sa.Column("cancel_requested", sa.Boolean(), nullable=False),
        sa.Column("watched", sa.Boolean(), nullable=False),
        sa.Column("mail_count", sa.Integer(), nullable=False),
        sa.Column("undecided", Document(), nullable=True),
        sa.Column("prune_after", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    with op.batch_alter_table("treadle_runs", schema=None) as batch_op:
        batch_op.create_index("treadle_runs_prune", ["prune_after"], unique=False)
        batch_op.create_index("treadle_runs_status", ["status", "owner"], unique=False)
        batch_op.create_index("treadle_runs_thread", ["thread_uid", "id"], unique=False)

    op.create_table(
        "treadle_secrets",
        sa.Column("name", Name(40), autoincrement=False, nullable=False),
        sa.Column("value", Name(255), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "treadle_thread_tags",
        sa.Column("thread_uid", Name(40), autoincrement=False, nullable=False),
        sa.Column("tag", Name(32), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("thread_uid", "tag"),
    )
    with op.batch_alter_table("treadle_thread_tags", schema=None) as batch_op:
        batch_op.create_index("treadle_thread_tags_tag", ["tag", "thread_uid"], unique=False)

    op.create_table(
        "treadle_threads",
        sa.Column("uid", Name(40), autoincrement=False, nullable=False),
        sa.Column("owner", Name(255), nullable=False),
        sa.Column("id", Name(255), nullable=False),
        sa.Column("title", Document(), nullable=False),
        sa.Column("folded_title", Document(), nullable=False),
        sa.Column("metadata", Document(), nullable=False),
        sa.Column("message_count", sa.Integer(), nullable=False),
        sa.Column("active_run_id", Name(40), nullable=True),
        sa.Column("last_place", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("uid"),
    )
    with op.batch_alter_table("treadle_threads", schema=None) as batch_op:
        batch_op.create_index("treadle_threads_id", ["owner", "id"], unique=True)
        batch_op.create_index("treadle_threads_recent", ["owner", "updated_at", "uid"], unique=False)

    op.create_table(
        "treadle_usage",
        sa.Column("owner", Name(255), autoincrement=False, nullable=False),
        sa.Column("day", Name(10), autoincrement=False, nullable=False),
        sa.Column("agent", Name(128), autoincrement=False, nullable=False),
        sa.Column("model", Name(255), autoincrement=False, nullable=False),
        sa.Column("worker", Name(40), autoincrement=False, nullable=False),
        sa.Column("runs", sa.BigInteger(), nullable=False),
        sa.Column("prompt_tokens", sa.BigInteger(), nullable=False),
        sa.Column("completion_tokens", sa.BigInteger(), nullable=False),
        sa.Column("total_tokens", sa.BigInteger(), nullable=False),
        sa.Column("cached_tokens", sa.BigInteger(), nullable=False),
        sa.Column("reasoning_tokens", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("owner", "day", "agent", "model", "worker"),
    )
    op.create_table(
        "treadle_workers",
        sa.Column("id", Name(40), autoincrement=False, nullable=False),
        sa.Column("lease_until", sa.BigInteger(), nullable=False),
        sa.Column("agents", Document(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
