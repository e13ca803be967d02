"""Documents, with their text. Their passages are in the search index."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Integer, func, select

from ...core.errors import InvalidRequest
from ...store import room
from ...store.tables import Belongs, key, partial_index, required, table
from ...store.types import Document, Name
from .records import Details


async def _check_imported(_db: Any, row: Any) -> None:
    try:
        Details.model_validate_json(row.details)
    except ValueError:
        raise InvalidRequest("data.details: it does not describe a document.") from None


documents = table(
    "documents",
    Belongs(owner="owner", export="document", unexported=("indexed_to",), imported=_check_imported),
    key("owner", Name(255)),  # the operator for a shared base, and a tenant's operator for that tenant's
    key("base", Name(80)),  # its scope and name, so that no change of scope shows anyone another's documents
    key("id", Name(255)),
    required("digest", Name(64)),  # of its file in a folder, or else of its title and text
    required("from_folder", Boolean),
    required("details", Document),
    required("characters", Integer),
    required("has_pages", Boolean),
    required("text", Document),
    required("updated_at", BigInteger),
    Column("indexed_to", Integer),  # the number after its last passage's; null until it is indexed
    partial_index("treadle_documents_unindexed", "indexed_to IS NULL", "indexed_to", "owner", "base"),
)
room.count(select(func.sum(documents.c.characters)), documents.c.owner)
