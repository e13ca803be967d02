"""The erasures that are under way."""

from sqlalchemy import Boolean

from ...store.tables import Belongs, key, required, table
from ...store.types import Name

# The job's own run outlasts the erasure, so it must not hold the name. This row does, and goes last.
erasures = table(
    "erasures",
    Belongs(run="run_id"),
    key("run_id", Name(40)),
    required("subject", Name(255)),  # an owner
    required("is_whole_tenant", Boolean),
)
