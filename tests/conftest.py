import gc
import os
import re
import shutil
import sys
from contextlib import ExitStack, chdir

import pytest
from hypothesis import settings

from tests.support.databases import mariadb_server, migrate, mysql_server, postgres_server
from tests.support.mock_provider import MockProvider
from tests.support.s3 import seaweed
from tests.support.service import serving
from tests.support.tiers import DATABASES, slow_among
from treadle import Settings, create_app

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# No test may reach a real provider or bucket, whatever the developer has set.
for name in list(os.environ):
    if re.match(r"TREADLE_(?!TEST_)|OPENAI_|ANTHROPIC_|AWS_|AZURE_|GOOGLE_|CLOUD_ML_|OTEL_|.*_API_KEY$", name):
        del os.environ[name]
os.environ.update(
    OPENAI_BASE_URL="http://127.0.0.1:9/v1",
    ANTHROPIC_BASE_URL="http://127.0.0.1:9",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_EC2_METADATA_DISABLED="true",
)

# Tests start many Python processes, and each would otherwise compile every library again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    for test in slow_among(items):
        test.add_marker(pytest.mark.slow)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return min(2 * os.cpu_count(), 8)  # a test spends half of its time waiting for a server


def pytest_collection_finish():
    gc.freeze()  # so that no collection of garbage walks through all that the tests have imported


@pytest.fixture(scope="session", autouse=True)
def away_from_the_developers_env_file(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("cwd")):
        yield


@pytest.fixture(scope="session")
def corpus(request):
    """The folder of real provider responses and real attachments."""
    if not (folder := os.environ.get("TREADLE_TEST_CORPUS")):
        pytest.skip("TREADLE_TEST_CORPUS is not set")
    return (request.config.invocation_params.dir / folder).resolve()


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with mariadb_server() as server:
        yield server


@pytest.fixture(scope="session")
def mysql():
    with mysql_server() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with seaweed() as server:
        yield server


@pytest.fixture
def mock():
    """A provider on loopback, which must refuse none of the test's requests."""
    with MockProvider() as mock:
        yield mock
    assert not mock.rejections


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    """A data folder with a migrated database. To copy it is quicker than to migrate."""
    folder = tmp_path_factory.mktemp("template") / "data"
    migrate(f"sqlite:///{folder / 'treadle.db'}")
    return folder


@pytest.fixture(params=DATABASES)
def database_url(request, tmp_path, sqlite_template):
    """A database of each kind, with no rows. It may have been migrated already."""
    if request.param == "sqlite":
        return f"sqlite:///{shutil.copy(sqlite_template / 'treadle.db', tmp_path / 'test.db')}"
    return request.getfixturevalue(request.param).new_database()


@pytest.fixture(params=DATABASES)
def empty_database_url(request, tmp_path):
    """A database of each kind, with no tables."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'test.db'}"
    return request.getfixturevalue(request.param).new_database(empty=True)


@pytest.fixture
def serve(request, tmp_path, sqlite_template):
    """`serve(*agents, **settings)` gives a client. It runs on `database_url` if the test asks for that fixture.

    A second call adds a replica on the same database.
    """
    defaults = {"data_dir": tmp_path / "data", "_env_file": None}
    if "database_url" in request.fixturenames:
        defaults["database_url"] = request.getfixturevalue("database_url")
    with ExitStack() as stack:

        def start(*agents, authenticate=None, **values):
            chosen = Settings(**defaults | values)
            if not (chosen.database_url or chosen.data_dir.exists()):
                shutil.copytree(sqlite_template, chosen.data_dir)
            app = create_app(agents, settings=chosen, authenticate=authenticate)
            return stack.enter_context(serving(app))

        yield start
