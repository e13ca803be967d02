"""Users of several tenants, and a look at all that is stored about them."""

import sqlite3
import subprocess
from contextlib import closing

from tests.security.people import KEY, bearer
from tests.support.service import ok


def headers(user=None, tenant=None, roles=None):
    named = {"X-User-Id": user, "X-Tenant-Id": tenant, "X-Roles": roles}
    return bearer(KEY) | {name: value.encode() for name, value in named.items() if value is not None}


def be(api, user=None, tenant=None, roles=None):
    """From now on, the client is a service key that acts for this user."""
    api.headers = headers(user, tenant, roles)
    return api


def thread_ids(api, **filters):
    return sorted(thread["id"] for thread in ok(api.get("/threads", params=filters))["data"])


def tokens(api):
    return sum(row["total_tokens"] for row in ok(api.get("/usage"))["data"])


class Storage:
    """A test's database and file store, as someone with access to the disk would see them."""

    def __init__(self, request, url, folder, server=None):
        self.url, self.folder = url, folder
        self.kind, self._name = url.partition(":")[0], url.rpartition("/")[2]
        self._server = server or (
            self.kind != "sqlite" and request.getfixturevalue(self.kind.replace("mysql", "mariadb"))
        )

    def sql(self, query):
        """The rows, a line each."""
        if self.kind == "postgres":
            return self._server.sql(query, self._name).splitlines()
        if self.kind == "mysql":
            return self._server.sql(f"USE {self._name}; {query}").splitlines()
        with closing(sqlite3.connect(self.folder / self._name)) as database, database:
            return ["|".join(map(str, row)) for row in database.execute(query)]

    def tables(self):
        query = {
            "postgres": "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
            "mysql": "SHOW TABLES",
            "sqlite": "SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
        }
        return set(self.sql(query[self.kind]))

    def everything(self):
        """Every file's name and bytes, which on SQLite include the database and its log; and a server's dump."""
        # In another process, since closing a file here would drop SQLite's locks on it.
        files = subprocess.run(["tar", "-c", "."], cwd=self.folder, capture_output=True, check=False).stdout
        dump = self._server and self.sql("; ".join(f"SELECT * FROM {name}" for name in self.tables()))
        return files + "\n".join(dump or ()).encode()

    def found(self, *marks):
        """An index holds a word in lower case, and PostgreSQL shows bytes as hex."""
        everything = self.everything()

        def is_there(text):
            return text.encode() in everything or text.encode().hex().encode() in everything

        return [mark for mark in marks if is_there(mark) or is_there(mark.lower())]
