"""The servers of the wide benchmark. Each starts when it is first needed."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from uuid import uuid4

import psutil

from tests.support.databases import MariaDB, Postgres, mariadb_server, postgres_server
from tests.support.servers import scratch_folder
from tests.support.service import Client, Replica
from treadle import Settings

ROOT = Path(__file__).parents[2]
STORES = "PostgreSQL", "SQLite", "MariaDB"


@dataclass
class Service:
    api: Client
    process: psutil.Process
    settings: Settings  # with which this process reaches the same data


class Stage:
    def __init__(self, stack: ExitStack) -> None:
        self.stack, self._folder = stack, stack.enter_context(scratch_folder())
        self._services: dict[str, Service] = {}

    @cached_property
    def postgres(self) -> Postgres:
        return self.stack.enter_context(postgres_server(durable=True))

    @cached_property
    def mariadb(self) -> MariaDB:
        server = self.stack.enter_context(mariadb_server())
        server.sql("SET GLOBAL innodb_flush_log_at_trx_commit = 1")  # its own default, which tests do without
        return server

    def new_data(self, store: str) -> Settings:
        folder = self._folder / uuid4().hex
        if store == "SQLite":
            return Settings(data_dir=folder, database_url=f"sqlite:///{folder}.db", _env_file=None)
        server = self.postgres if store == "PostgreSQL" else self.mariadb
        return Settings(data_dir=folder, database_url=server.new_database(), _env_file=None)

    def service(self, store: str = "PostgreSQL") -> Service:
        """The one that sections share."""
        if store not in self._services:
            self._services[store] = self.stack.enter_context(self.new_service(store))
        return self._services[store]

    @contextmanager
    def new_service(self, store: str, **more: str) -> Iterator[Service]:
        data = self.new_data(store)
        settings = {"data_dir": data.data_dir, "database_url": database_url(data), **more}
        environment = {f"TREADLE_{name.upper()}": value for name, value in settings.items()}
        with Replica(self._folder, Path(__file__).with_name("agents.py"), PYTHONPATH=ROOT, **environment) as replica:
            yield Service(replica.client, psutil.Process(replica.process.pid), data)


def database_url(settings: Settings) -> str:
    assert settings.database_url
    return settings.database_url.get_secret_value()


@contextmanager
def stage() -> Iterator[Stage]:
    for name in list(os.environ):  # so that no real provider, bucket or exporter is reached
        if re.match(r"TREADLE_|OPENAI_|ANTHROPIC_|AWS_|OTEL_", name):
            del os.environ[name]
    command = [sys.executable, "-m", "benchmarks.wide.model"]
    with (
        subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as model,
        ExitStack() as stack,
    ):
        assert model.stdout
        os.environ.update(json.loads(model.stdout.readline()))
        yield Stage(stack)
