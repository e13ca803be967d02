"""`treadle serve`, as a process."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest

from tests.support.servers import free_port, wait_until
from tests.support.service import Replica, ok

AGENTS = """
from treadle import Agent
from treadle.testing import ScriptedModel

helper = Agent(name="helper", mode="member", model=ScriptedModel())
lead = Agent(name="{name}", model=ScriptedModel.answering(lambda request: "Hello."))
"""


@pytest.mark.parametrize(
    ("source", "arguments", "environment", "cause"),
    [
        (None, [], {}, "There is no file 'agents.py'"),
        ("x = 1\n1 / 0", [], {}, "agents.py, line 2: ZeroDivisionError"),
        ("x = 1", [], {}, "defines no agent"),
        (AGENTS.format(name="a"), ["--host", "0.0.0.0"], {}, "set TREADLE_API_KEYS"),
        (AGENTS.format(name="a"), [], {"TREADLE_LEASE_SECONDS": "soon"}, "TREADLE_LEASE_SECONDS"),
        (AGENTS.format(name="a"), [], {"TREADLE_DATABASE_URL": "postgres://u:hunter2@127.0.0.1:9/x"}, "127.0.0.1:9"),
    ],
    ids=["no file", "broken file", "no agent", "open address", "bad setting", "no database"],
)
def test_a_start_that_fails_says_why_in_one_line(tmp_path, source, arguments, environment, cause):
    if source:
        (tmp_path / "agents.py").write_text(source)
    command = [sys.executable, "-m", "treadle", "serve", "agents.py", "--port", str(free_port()), *arguments]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True, check=False
    )

    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert cause in line
    assert "hunter2" not in line


def test_reload_serves_the_changed_file_and_keeps_threads(tmp_path):
    def served():
        with suppress(httpx.TransportError):
            return [agent["name"] for agent in ok(api.get("/agents"))["data"]]

    file = tmp_path / "agents.py"
    file.write_text(AGENTS.format(name="before"))
    with Replica(tmp_path, file, "--reload") as replica:
        try:
            api = replica.client
            assert served() == ["before"]
            api.run("Hi", "t")
            file.write_text(AGENTS.format(name="after"))
            wait_until(lambda: served() == ["after"], "the reload")
            assert [message["content"] for message in api.messages("t")] == ["Hi", "Hello."]
        finally:
            replica.process.send_signal(signal.SIGINT)  # it then stops its child
            replica.process.wait(30)
