"""The built wheel, used outside the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.servers import require
from tests.support.service import Replica, text_of

ROOT = Path(__file__).parent.parent
APP = """
import treadle
from treadle.testing import ScriptedModel

agent = treadle.Agent(model=ScriptedModel(treadle.__file__))
"""


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_the_wheel_is_whole_and_serves_beside_a_users_own_app(tmp_path):
    source, site, home = tmp_path / "source", tmp_path / "site", tmp_path / "home"
    for folder in ("app", "migrations"):
        shutil.copytree(ROOT / folder, source / folder)
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    subprocess.run([require("uv"), "build", "-q", "--wheel", "--python", sys.executable, source], check=True)
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(site)

    migrations = {f"_migrations/{name}" for name in files_in(ROOT / "migrations")}
    assert files_in(site / "treadle") == files_in(ROOT / "app") | migrations

    home.mkdir()
    (home / "app.py").write_text(APP)
    with Replica(home, "app.py", PYTHONPATH=site) as replica:
        assert text_of(replica.client.streamed("Where do you live?")) == str(site / "treadle" / "__init__.py")
        assert "<title>" in replica.client.get("/").text
