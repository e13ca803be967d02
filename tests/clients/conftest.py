import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.protocols.agents import KEY, shared_service

HERE = Path(__file__).parent


def require(is_there, how):
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(how)


@pytest.fixture(scope="package")
def api(tmp_path_factory):
    with shared_service(tmp_path_factory.mktemp("clients")) as client:
        yield client


@pytest.fixture(scope="package")
def run(api):
    """Runs a command that must succeed, and gives what it printed."""

    def run(*command, cwd=HERE):
        environment = os.environ | {"SERVICE_URL": api.url, "SERVICE_KEY": KEY}
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=110)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture(scope="package")
def node_modules():
    folder = HERE / "node_modules"
    require(shutil.which("node") and folder.is_dir(), "needs Node and `npm install --prefix tests/clients`")
    return folder


@pytest.fixture(scope="package")
def uv():
    require(shutil.which("uv"), "needs uv, to run openapi-python-client")
    return "uv"


@pytest.fixture
def node(node_modules):
    found = shutil.which("node-22") or shutil.which("node")
    major = int(subprocess.check_output([found, "--version"], text=True)[1:].partition(".")[0])
    require(major >= 22, "needs Node 22 or later, as `node` or `node-22`")
    return found
