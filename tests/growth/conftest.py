import sqlite3
from dataclasses import dataclass, field

import pytest


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path / 'growth.db'}"


@dataclass
class Work:
    """What SQLite has done since `reset`."""

    statements: list = field(default_factory=list)
    steps: int = 0  # of its virtual machine

    def reset(self):
        self.statements.clear()
        self.steps = 0

    def step(self):
        self.steps += 100

    def count(self, text):
        return sum(text in statement for statement in self.statements)


@pytest.fixture
def work(monkeypatch):
    done, connect = Work(), sqlite3.connect

    def watched(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(done.statements.append)
        connection.set_progress_handler(done.step, 100)
        return connection

    monkeypatch.setattr(sqlite3, "connect", watched)
    return done
