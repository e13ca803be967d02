"""The log of deliveries."""

from sqlalchemy import BigInteger, Column, Index, Integer

from ...store.database import Row, Session
from ...store.tables import Belongs, key, required, table
from ...store.types import Document, Name


async def _imported(db: Session, row: Row) -> None:
    from .sending import take_over  # which needs this table

    await take_over(db, row)


deliveries = table(
    "webhook_deliveries",
    Belongs(owner="owner", thread="thread_uid", export="webhook_delivery", imported=_imported),
    key("id", Name(40)),  # its `webhook-id`
    required("owner", Name(255)),
    Column("thread_uid", Name(40)),
    required("webhook", Name(100)),
    required("type", Name(40)),
    Column("run_id", Name(40)),
    required("body", Document),  # as it is sent
    required("status", Name(16)),
    required("attempts", Document),
    required("failures", Integer),  # since it was last sent anew
    Column("job_id", Name(40)),  # the one system run that may send it
    Column("next_attempt_at", BigInteger),
    required("created_at", BigInteger),
    Column("ended_at", BigInteger),
    Index("treadle_webhook_deliveries_owner", "owner"),
    Index("treadle_webhook_deliveries_thread", "thread_uid"),
    Index("treadle_webhook_deliveries_status", "status", "id"),
    Index("treadle_webhook_deliveries_ended", "ended_at"),
)
