"""Whole programs: how they end, and what they leave behind."""

import asyncio
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import pytest

from tests.embedded.models import echo
from tests.support.databases import end_leases
from tests.support.mock_provider import MockProvider
from treadle import Agent, Settings, ThreadStore

PRELUDE = """
import asyncio, atexit, os, sqlite3, sys, tempfile, threading
from pathlib import Path
left_open = asyncio.new_event_loop()
atexit.register(left_open.close)  # after Treadle's own handlers, so that they find it open
from treadle import Agent, Message, ThreadStore, tool
from treadle.testing import ScriptedModel, call

async def hang() -> None:
    print("hanging", flush=True)
    await asyncio.Event().wait()

agent = Agent(model=ScriptedModel.answering(lambda request: "Hi."))
"""


@contextmanager
def running(folder, code, **environment):
    for name in "work", "temp":
        (folder / name).mkdir()
    command = [sys.executable, "-W", "error", "-c", PRELUDE + textwrap.dedent(code)]
    environment = os.environ | {"TMPDIR": str(folder / "temp"), **environment}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder / "work", env=environment, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_program_ends_cleanly_and_leaves_nothing_however_it_drives_its_loops(tmp_path):
    code = """
        message = Message(role="user", content="Read it.")
        message.add_attachment("text")
        print(asyncio.run(agent.run(message)).content, agent.run_sync(message).content)

        closed = asyncio.new_event_loop()
        print(closed.run_until_complete(agent.run("?")).content, left_open.run_until_complete(agent.run("?")).content)
        closed.close()
        unfinished = agent.stream_sync("?")
        next(unfinished)

        async def leave_runs_behind():
            global kept
            await anext(kept := agent.stream("?"))
            stuck = Agent(model=ScriptedModel(call("wait")), tools=[tool(lambda: entered.set() or hang(), name="wait")])
            task = asyncio.create_task(stuck.run("?"))
            while not entered.is_set():
                await asyncio.sleep(0.01)
            async for _ in agent.stream("?"):
                break

        entered = threading.Event()
        asyncio.run(leave_runs_behind())

        for _ in range(30):
            agent.run_sync("Nobody keeps this.")
        (path,) = Path(tempfile.gettempdir()).glob("*/treadle.db")
        database = sqlite3.connect(path)
        print(database.execute("SELECT count(*) < 10 FROM treadle_threads").fetchone())
        database.close()
    """
    with running(tmp_path, code) as process:
        out, errors = process.communicate()
    assert (out.replace("hanging\n", ""), errors, process.returncode) == ("Hi. Hi.\nHi. Hi.\n(1,)\n", "", 0)
    assert not [*(tmp_path / "work").iterdir(), *(tmp_path / "temp").iterdir()]


@pytest.mark.parametrize(("kind", "death"), [("sqlite", "SIGINT"), ("sqlite", "SIGKILL"), ("postgres", "SIGKILL")])
def test_a_thread_whose_program_died_accepts_its_next_message(request, tmp_path, kind, death):
    url = f"sqlite:///{tmp_path}/kept.db" if kind == "sqlite" else request.getfixturevalue(kind).new_database()
    code = """
        stuck = Agent(model=ScriptedModel(call("hang")), tools=[hang], session_store=ThreadStore())
        stuck.run_sync("One.", session_id="s")
    """
    with running(tmp_path, code, TREADLE_DATABASE_URL=url) as process:
        assert process.stdout.readline() == "hanging\n"
        process.send_signal(getattr(signal, death))
        process.communicate()
    if kind == "postgres":  # SQLite's lock shows at once that the program has died
        end_leases(url)

    store = ThreadStore(url, settings=Settings(data_dir=tmp_path, _env_file=None))
    result = asyncio.run(Agent(model=echo(), session_store=store).run("Two.", session_id="s"))
    assert result.content == "One.|Two."
    assert "outcome is unknown" in result.thread.messages[2].content


def test_a_providers_key_may_be_in_the_env_file_and_the_environment_comes_first(tmp_path):
    code = """
        Path(".env").write_text(f"OPENAI_API_KEY={os.environ.pop('OPENAI_API_KEY')}\\nOPENAI_BASE_URL=unused")
        print(Agent().run_sync("Hi").content)
    """
    with MockProvider("Hello.") as mock:
        environment = {name: value for name, value in mock.env.items() if name.startswith("OPENAI_")}
        with running(tmp_path, code, **environment) as process:
            assert process.communicate() == ("Hello.\n", "")
