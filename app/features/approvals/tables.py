"""Each call that has waited for a role, and what was decided."""

from sqlalchemy import BigInteger, Column, Index

from ...store.tables import Belongs, key, required, table
from ...store.types import Document, Name

approvals = table(
    "approvals",
    Belongs(owner="owner", thread="thread_uid", mentions=("decision",), export="approval"),
    key("run_id", Name(40)),  # the root run that waits
    key("tool_call_id", Name(255)),
    key("role", Name(255)),  # an edit may make the call wait again, for another
    required("owner", Name(255)),  # who asked
    required("thread_uid", Name(40)),
    required("status", Name(16)),
    required("created_at", BigInteger),
    required("body", Document),
    Column("decision", Document),
    Index("treadle_approvals_open", "role", "status", "owner"),
    Index("treadle_approvals_call", "tool_call_id"),
    Index("treadle_approvals_thread", "thread_uid"),
)
