"""A TCP proxy in front of a database, which fails at a chosen moment. The replica behind it is not touched."""

import re
import socket
import threading
from contextlib import suppress

from sqlalchemy import make_url

COMMIT = re.compile(rb"COMMIT\0?$")
GUARDED = re.compile(
    rb"(__asyncpg_stmt_\w+\0)WITH guard AS"
)  # a statement that commits by itself, as it is prepared under a name
RUN_ID = re.compile(rb"run_[0-9a-f]{29}")


class Proxy:
    def __init__(self, database_url):
        self._target = make_url(database_url)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = self._target.set(port=self._listener.getsockname()[1]).render_as_string()
        self.tripped = threading.Event()
        self._sockets, self._flowing = [], threading.Event()
        self._commits_left = self._freezes_at = None
        self._flowing.set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.restore()
        self.cut(lasting=False)
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def cut_at_commit(self, number, *, stored, lasting=True):
        """Of the transactions that name a run. With `stored` the database commits, and the replica never hears."""
        self.tripped.clear()
        self._commits_left, self._stored, self._lasting = number, stored, lasting

    def freeze_at(self, pattern, *, having):
        """Pass on nothing more, as if the replica had been stopped: from a message of a transaction `having` a text."""
        self._freezes_at = pattern, having

    def cut(self, *, lasting=True):
        """Drop every connection. If `lasting`, new ones go unanswered until `restore`."""
        if lasting:
            self._flowing.clear()
        sockets, self._sockets = self._sockets, []
        _hang_up(*sockets)

    def restore(self):
        self._commits_left = None
        self._flowing.set()

    def _accept(self):
        with suppress(OSError):
            while self._flowing.wait():  # or each connection that goes unanswered would take a thread
                replica, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[replica], daemon=True).start()

    def _serve(self, replica):
        with replica, suppress(OSError):
            self._flowing.wait()
            with socket.create_connection((self._target.host, self._target.port)) as database:
                for end in (replica, database):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.append(end)
                unheard = threading.Event()
                answers = threading.Thread(target=self._answers, args=[database, replica, unheard], daemon=True)
                answers.start()
                with suppress(OSError):
                    self._requests(replica, database, unheard)
                _hang_up(replica, database)
                answers.join()

    def _requests(self, replica, database, unheard):
        transaction, guarded = b"", set()
        while data := replica.recv(2**16):
            guarded.update(GUARDED.findall(data))
            commits_itself = data.startswith(b"B") and any(name in data for name in guarded)  # B binds its values
            transaction = data if b"BEGIN" in data or commits_itself else transaction + data
            if (at := self._freezes_at) and re.search(at[0], data) and at[1] in transaction and not commits_itself:
                self._freezes_at = None
                self._flowing.clear()
                self.tripped.set()
            self._flowing.wait()
            if self._commits_left and (commits_itself or COMMIT.search(data)) and RUN_ID.search(transaction):
                self._commits_left -= 1
                if self._commits_left == 0 and not self._stored:
                    return self._trip()
                if self._commits_left == 0:
                    unheard.set()
            database.sendall(data)
        return None

    def _answers(self, database, replica, unheard):
        with suppress(OSError):
            while data := database.recv(2**16):
                if unheard.is_set():
                    return self._trip()
                replica.sendall(data)
        return _hang_up(replica)

    def _trip(self):
        self.cut(lasting=self._lasting)
        self.tripped.set()


def _hang_up(*sockets):
    for end in sockets:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
