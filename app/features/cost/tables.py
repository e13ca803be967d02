"""Money that is set aside for model calls under way."""

from sqlalchemy import Double, Integer

from ...store.tables import Belongs, key, required, table
from ...store.types import Name

# A row counts only while its run is running at that epoch, so a crash leaves nothing set aside.
reservations = table(
    "reservations",
    Belongs(run="run_id"),
    key("id", Name(40)),
    required("run_id", Name(40)),
    required("epoch", Integer),
    required("usd", Double),
)
