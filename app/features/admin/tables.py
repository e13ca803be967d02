"""Figures over time, and the texts that models were sent beyond their threads' messages."""

from sqlalchemy import BigInteger

from ...store.tables import NOBODY, Belongs, key, required, table
from ...store.types import Document, Name

# A series is an interval with one tenant or all, and one agent or all. So any chart reads one row a point.
figures = table("figures", NOBODY, key("series", Name(32)), key("start", BigInteger), required("body", Document))

# The fixed instructions and tools of served agents, which are the same for every user.
agent_texts = table("agent_texts", Belongs(export="agent_text"), key("digest", Name(32)), required("body", Document))

thread_texts = table(
    "thread_texts",
    Belongs(thread="thread_uid", export="thread_text"),
    key("thread_uid", Name(40)),
    key("digest", Name(32)),
    required("body", Document),
)
