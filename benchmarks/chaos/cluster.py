"""Two replicas, their database on a small disk, and the faults that befall them."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from tests.support.databases import postgres_server
from tests.support.mock_provider import MockProvider
from tests.support.receiver import SECRET, Receiver
from tests.support.servers import free_port, scratch_folder
from tests.support.service import Client, Replica

from .model import answer

AGENTS = Path(__file__).with_name("agents.py").absolute()
SIGNALS = ["SIGKILL", "SIGSTOP", "SIGTERM"]


class Cluster:
    def __init__(self, stack, database, lease):
        self.folder, self.lease = stack.enter_context(scratch_folder()), lease
        self.ledger = self.folder / "ledger"  # a line for each side effect
        self.model = stack.enter_context(MockProvider(default=answer, delay=0.01))
        self.receiver = stack.enter_context(Receiver())
        self.faults = {name: partial(self._interrupt, name) for name in SIGNALS}
        self._disk = self.folder / "disk"
        self._disk.mkdir()
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", self._disk], check=False).returncode:
            print("No disk will be filled: mounting a small one takes root.", file=sys.stderr)
        else:
            stack.callback(subprocess.run, ["umount", self._disk], check=True)
            self.faults["full disk"] = self._fill_disk
        self.url = self._start_postgres(stack) if database == "postgres" else f"sqlite:///{self._disk}/treadle.db"
        self._environment = self.model.env | {
            "TREADLE_LEASE_SECONDS": lease,
            "TREADLE_WEBHOOK_URL": self.receiver.url,
            "TREADLE_WEBHOOK_SECRET": SECRET,
        }
        self._stack, self._ports, self.replicas = stack, [free_port(), free_port()], [None, None]
        self.clients = [stack.enter_context(Client(f"http://127.0.0.1:{port}")) for port in self._ports]
        for n in range(2):
            self.start(n)

    def _start_postgres(self, stack):
        """Its tables are on the small disk. Its log is not, since PostgreSQL stops when that cannot be written."""
        self.postgres = stack.enter_context(postgres_server(durable=True))
        url = self.postgres.new_database()
        self._name, owner = url.rpartition("/")[2], Path(self.postgres.sql("SHOW data_directory")).stat()
        os.chown(self._disk, owner.st_uid, owner.st_gid)
        self.postgres.sql(f"CREATE TABLESPACE small LOCATION '{self._disk}'")
        self.postgres.sql(f"ALTER DATABASE {self._name} SET TABLESPACE small")
        self.faults |= {
            "PostgreSQL restart": partial(self._stop_postgres, "fast"),
            "PostgreSQL crash": partial(self._stop_postgres, "immediate"),
            "PostgreSQL read-only": self._forbid_writes,
        }
        return url

    def sql(self, statement):
        if self.url.startswith("postgres"):
            self.postgres.sql(statement, self.url)
            return
        with closing(sqlite3.connect(self._disk / "treadle.db", timeout=60)) as database, database:
            database.execute(statement)

    def start(self, n, query=""):
        url = self.url + query
        replica = Replica(self.folder, AGENTS, port=self._ports[n], TREADLE_DATABASE_URL=url, **self._environment)
        self.replicas[n] = self._stack.push(replica).__enter__()

    def signal(self, n, name):
        self.replicas[n].process.send_signal(signal.Signals[name])

    def mend(self, n, name):
        """Undo what a signal did."""
        if name == "SIGSTOP":
            self.signal(n, "SIGCONT")
        else:
            self.replicas[n].process.wait(30)
            self.start(n)

    def _interrupt(self, name, dice):
        self.signal(n := dice.randrange(2), name)
        time.sleep(dice.uniform(0.5, 2) * self.lease if name == "SIGSTOP" else 0)
        self.mend(n, name)

    def _stop_postgres(self, mode, dice):
        self.postgres.stop(mode)
        time.sleep(dice.uniform(0, 1.5) * self.lease)
        self.postgres.start()

    def _forbid_writes(self, dice):
        for value, seconds in ("on", dice.uniform(0.5, 3) * self.lease), ("off", 0):
            self.postgres.sql(f"ALTER DATABASE {self._name} SET default_transaction_read_only = {value}")
            self.postgres.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{self._name}'")
            time.sleep(seconds)

    def _fill_disk(self, dice):
        ballast = self._disk / "ballast"
        with suppress(OSError), ballast.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(2**20))
        time.sleep(dice.uniform(0.5, 3) * self.lease)
        ballast.unlink()
