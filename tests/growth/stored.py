"""What a database holds, read past the service."""

from collections import Counter

from sqlalchemy import select

from tests.support.databases import on_database
from treadle.store.packing import unpack
from treadle.store.tables import metadata


def rows(url):
    """Every table's rows, by its name without the prefix. The search index, which is made from them, is left out."""

    async def read(database):
        async with database.read() as db:
            return {
                name.removeprefix("treadle_"): await db.all(select(each))
                for name, each in metadata.tables.items()
                if "_search_" not in name
            }

    return on_database(url, read)


def sizes(url):
    """The bytes of each table's values, with eight for a number."""
    found = Counter()
    for name, its_rows in rows(url).items():
        values = [value for row in its_rows for value in row if value is not None]
        found[name] = sum(len(_as_bytes(value)) for value in values)
    return found


def _as_bytes(value):
    return value.encode() if isinstance(value, str) else value if isinstance(value, bytes) else bytes(8)


def copies(url, text):
    """How often each table has the text."""
    found = rows(url)
    found["events"] = [[unpack(row.run_id, column) for column in row[2:]] for row in found["events"]]
    return +Counter({name: str(its_rows).count(text) for name, its_rows in found.items()})
