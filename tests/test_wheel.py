"""The built wheel, used outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.attachments.samples import docx
from tests.attachments.uploads import upload
from tests.support.servers import require
from tests.support.service import Replica, refused, text_of

ROOT = Path(__file__).parent.parent
APP = """
import treadle
from treadle.testing import ScriptedModel

home = treadle.Agent(name="home", model=ScriptedModel(treadle.__file__), memory=True)

@treadle.workflow
async def double(ctx: treadle.WorkflowContext, number: int) -> str:
    return await ctx.step("double", str, 2 * number)
"""


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def uv(*arguments):
    subprocess.run([require("uv"), "-q", *arguments], check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for folder in ("app", "migrations"):
        shutil.copytree(ROOT / folder, source / folder)
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    uv("build", "--wheel", "--python", sys.executable, source)
    return next(source.glob("dist/*.whl"))


@pytest.fixture
def home(tmp_path):
    """A user's folder, with an `app.py` of their own."""
    (home := tmp_path / "home").mkdir()
    (home / "app.py").write_text(APP)
    return home


def does_its_job(api, site):
    assert Path(text_of(api.streamed("Where do you live?", agent="home"))).is_relative_to(site)
    assert api.run(agent="double", input={"number": 21})["content"] == "42"
    assert "<title>" in api.get("/").text


def test_the_wheel_is_whole_and_serves_beside_a_users_own_app(wheel, home, tmp_path):
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    migrations = {f"_migrations/{name}" for name in files_in(ROOT / "migrations")}
    assert files_in(site / "treadle") == files_in(ROOT / "app") | migrations

    with Replica(home, "app.py", PYTHONPATH=site) as replica:
        does_its_job(replica.client, site)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_it_needs_no_extra_and_names_one_that_is_missing(wheel, home, tmp_path):
    """The tests' own environment has every extra, and would hide a dependency that is not declared."""
    uv("venv", "--python", sys.executable, site := tmp_path / "venv")
    uv("pip", "install", "--python", site, "-c", ROOT / "constraints.txt", wheel)
    python = site / "bin/python"

    with Replica(home, "app.py", python=python, OTEL_EXPORTER_OTLP_ENDPOINT="http://127.0.0.1:9") as replica:
        assert "treadle[otel]" in replica.log.read_text()
        does_its_job(api := replica.client, site)
        file = upload(api, docx("<w:p><w:r><w:t>Dear Ann</w:t></w:r></w:p>"), "letter.docx")
        assert "Dear Ann" in api.get(f"/attachments/{file['id']}/text").text
        assert "treadle[a2a]" in refused(api.post("/agents/home/a2a", json={}), 404, "extra_missing")

    for extra, environment in {
        "mysql": {"TREADLE_DATABASE_URL": "mysql://127.0.0.1:9/none"},
        "local": {},
    }.items():
        command = [python, "-m", "treadle", "check"]
        done = subprocess.run(command, cwd=home, env=os.environ | environment, capture_output=True, text=True)
        assert done.returncode and f"treadle[{extra}]" in done.stdout + done.stderr
