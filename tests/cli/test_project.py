"""`treadle init` and `treadle check`, and the ways in which an agents file may import its neighbours."""

import os
import subprocess
import sys

import pytest

from tests.search.helpers import thesaurus_server
from tests.support.mock_provider import MockProvider
from tests.support.servers import free_port
from tests.transfer.commands import treadle


def python(folder, *arguments, **environment):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def check(folder, file="agents.py", **environment):
    return python(folder, "-P", "-m", "treadle", "check", file, **environment)  # -P: the path of the real command


def test_a_new_project_passes_its_own_tests_and_the_check(tmp_path):
    project = tmp_path / "new"
    assert "Wrote agents.py" in treadle("init", project)
    assert "2 passed" in python(project, "-m", "pytest", "--disable-plugin-autoload")[1]
    with MockProvider("OK.") as mock:
        code, said = check(project, **mock.env)
    assert (code, said.count("ok  "), len(mock.requests), mock.rejections) == (0, 4, 1, []), said
    assert (project / ".env").stat().st_mode & 0o077 == 0


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / ".env").write_text("MINE=1")
    assert "already has .env" in treadle("init", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["MINE=1"]


def test_check_names_every_fault_with_its_fix(tmp_path):
    (tmp_path / "agents.py").write_text(
        "from treadle import Agent\n"
        "a = Agent(name='a', model='groq:any')\n"
        "b = Agent(name='b', model='openai-chat:any')\n"
    )
    nowhere = f"127.0.0.1:{free_port()}"
    code, said = check(
        tmp_path,
        TREADLE_DATABASE_URL=f"postgres://me:hunter2@{nowhere}/db",
        TREADLE_DATA_DIR="agents.py/data",
        OPENAI_API_KEY="hunter2",
        OPENAI_BASE_URL=f"http://{nowhere}/v1",
    )
    failures = [line for line in said.splitlines() if line.startswith("FAILED")]
    fixes = "TREADLE_DATABASE_URL", "TREADLE_DATA_DIR", "GROQ_API_KEY", "address"
    assert code == 1 and "hunter2" not in said
    assert all(fix in line for fix, line in zip(fixes, failures, strict=True)), said


def test_check_tries_the_embedding_model(tmp_path):
    (tmp_path / "agents.py").write_text("from treadle import Agent, testing\na = Agent(model=testing.ScriptedModel())")
    with thesaurus_server() as model:
        environment = {"TREADLE_EMBEDDING_MODEL": "openai:any", "OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "any"}
        code, said = check(tmp_path, **environment)
        assert code == 0 and "ok      Embedding model openai:any: it gives vectors of 4 numbers" in said, said
        assert "Unclosed" not in said
        model.is_down = True
        code, said = check(tmp_path, **environment)
        assert code == 1 and "answered 503. Check TREADLE_EMBEDDING_MODEL" in said, said


def test_check_tries_a_database_without_migrating_it(empty_database_url, tmp_path):
    settings = {"database_url": empty_database_url, "data_dir": tmp_path, "model": "groq:any"}
    assert all("to be migrated" in treadle("check", **settings) for _ in range(2))
    treadle("migrate", **settings)
    said = treadle("check", **settings)
    assert "ok      Database" in said and "to be migrated" not in said


@pytest.mark.parametrize(
    ("folder", "start_in", "init", "imports"),
    [
        ("shop", ".", None, "from .prices import NAME; from shop.prices import NAME; import prices, back"),
        ("shop", "shop", None, "from .prices import NAME; from shop.prices import NAME"),
        ("src/shop", ".", "from . import agents", "from shop.prices import NAME; from .prices import NAME"),
        ("my.shop-2", ".", None, "from .prices import NAME"),
        ("email", ".", None, "from .prices import NAME; import email.message"),
    ],
    ids=["folder", "from inside", "package", "odd name", "taken name"],
)
def test_an_agents_file_imports_its_neighbours_and_runs_once(tmp_path, folder, start_in, init, imports):
    (package := tmp_path / folder).mkdir(parents=True)
    (package / "prices.py").write_text("NAME = 'priced'")
    (package / "back.py").write_text("import agents")
    (file := package / "agents.py").write_text(
        f"print('loading'); {imports}\n"
        "from treadle import Agent, testing\n"
        "agent = Agent(name=NAME, model=testing.ScriptedModel())"
    )
    if init:
        (package / "__init__.py").write_text(init)
    code, said = check(tmp_path / start_in, str(file.relative_to(tmp_path / start_in)))
    assert (code, said.count("loading")) == (0, 1) and "Agents: priced" in said, said
