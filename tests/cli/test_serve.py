"""`treadle serve`, as a process."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import free_port, is_listening, running, wait_until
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
        ("1 / 0", ["--workers", "2"], {}, "agents.py, line 1: ZeroDivisionError"),
    ],
    ids=["no file", "broken file", "no agent", "open address", "bad setting", "no database", "workers"],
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


@pytest.mark.slow
def test_reload_serves_the_changed_file_and_keeps_threads(tmp_path):
    def served():
        with suppress(httpx.TransportError):
            return [agent["name"] for agent in ok(api.get("/agents"))["data"]]

    file = tmp_path / "Zoe's \\ agents.py"  # no quoting may come between us and the name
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


GUARDED = """
from fastapi import FastAPI
from treadle import create_app

guarded = create_app([lead], authenticate=lambda request: request.headers.get("x-name"))
"""


@pytest.mark.parametrize(
    ("ending", "prefix"),
    [("app = guarded", ""), ("", ""), ("app = FastAPI(); app.mount('/inner', guarded)", "/inner")],
    ids=["app", "another name", "mounted"],
)
def test_the_files_own_app_is_served(tmp_path, ending, prefix):
    (tmp_path / "agents.py").write_text(AGENTS.format(name="a") + GUARDED + ending)
    with Replica(tmp_path, "agents.py") as replica:
        assert replica.client.get(f"{prefix}/agents").status_code == 401
        assert ok(replica.client.get(f"{prefix}/agents", headers={"x-name": "ann"}))["data"][0]["name"] == "a"


def test_the_port_comes_from_the_environment_and_an_accent_in_the_env_file_needs_no_locale(tmp_path):
    (tmp_path / "agents.py").write_text(AGENTS.format(name="a"))
    (tmp_path / ".env").write_bytes("SHOP=Café\nTREADLE_DATA_DIR=données\n".encode())
    port, log = free_port(), tmp_path / "log"
    environment = os.environ | {"PORT": str(port), "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    with running([sys.executable, "-m", "treadle", "serve", "agents.py"], port, log, cwd=tmp_path, env=environment):
        ok(httpx.get(f"http://127.0.0.1:{port}/ready"))
    assert (tmp_path / "données/treadle.db").exists()
    assert log.read_text().count("PYTHONUTF8=1") == 1


WHERE = """
import asyncio, os
from treadle import Agent
from treadle.testing import ScriptedModel

async def answer(request):
    await asyncio.sleep(600 if request.messages[-1].content == "Wait." else 0)
    return str(os.getpid())

agent = Agent(model=ScriptedModel.answering(answer))
"""


@pytest.mark.slow
def test_workers_share_a_port_add_up_their_metrics_and_end_with_their_supervisor(tmp_path):
    def total(name):
        families = text_string_to_metric_families(api.get("/metrics").text)
        return sum(sample.value for family in families for sample in family.samples if sample.name == name)

    def two_workers_answer(besides=None):
        pids.append(int(api.run("Who?")["content"]))
        return len({*pids} - {besides}) == 2

    (tmp_path / "agents.py").write_text(WHERE)
    with Replica(tmp_path, "agents.py", "--workers", 2, TREADLE_LEASE_SECONDS=3, TMPDIR=tmp_path) as replica:
        api, pids = replica.client, []
        api.headers["Connection"] = "close"
        wait_until(two_workers_answer, "both workers to answer")
        assert {total("treadle_runs_total") for _ in range(6)} == {len(pids)}
        for _ in range(6):
            api.start("Wait.")
        wait_until(lambda: total("treadle_active_runs") == 6, "every worker to report")

        psutil.Process(killed := pids[0]).kill()
        wait_until(lambda: replica.log.read_text().count("Serving http") == 3, "a new worker")
        wait_until(lambda: two_workers_answer(besides=killed), "the new worker to answer")
        wait_until(lambda: total("treadle_active_runs") == 6, "its runs to be taken over, and counted once")
        assert total("treadle_runs_total") == len(pids)
        assert total("process_cpu_seconds_total") > 0
    wait_until(lambda: not is_listening(replica.port), "the workers to stop")


@pytest.mark.slow
def test_workers_that_cannot_start_fail_the_command(tmp_path):
    command = [sys.executable, "-m", "treadle", "serve", "--workers", "2", "--port", str(free_port())]
    environment = os.environ | {"TREADLE_MODEL": "groq:any"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "GROQ_API_KEY" in done.stderr
