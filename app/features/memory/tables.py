"""A row for each entry, so that two threads which write at once never overwrite one another."""

from sqlalchemy import BigInteger, Column

from ...store.tables import Belongs, key, required, table
from ...store.types import Document, Name

memories = table(
    "memories",
    Belongs(owner="owner", export="memory"),
    key("owner", Name(255)),
    key("id", Name(40)),
    required("text", Document),
    Column("thread_id", Name(255)),  # with `message_id`, where it was learnt
    Column("message_id", Name(255)),
    required("created_at", BigInteger),
    required("updated_at", BigInteger),
)
