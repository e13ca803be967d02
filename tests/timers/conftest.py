from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.receiver import Receiver
from tests.support.service import serving
from tests.timers.helpers import skip_to
from treadle import Settings, create_app
from treadle.core.clock import clock


@pytest.fixture
def skip():
    """`skip(days=1)` moves the timers' clock on, until the test ends."""
    ahead = clock.ahead
    yield lambda **span: clock.advance(timedelta(**span))
    clock.advance(ahead - clock.ahead)


@pytest.fixture
def at_noon(skip):
    """So that no test meets an occurrence by chance."""
    skip_to(datetime.now(UTC).replace(hour=12, minute=0) + timedelta(days=1))


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def deploy(tmp_path):
    """`deploy(url, agents, ...)` gives a client for one more replica, and `deploy.stop()` stops them all."""
    with ExitStack() as stack:

        def start(url, agents, *, settings=(), **options):
            chosen = Settings(database_url=url, data_dir=tmp_path / "data", _env_file=None, **dict(settings))
            return stack.enter_context(serving(create_app(agents, settings=chosen, **options)))

        start.stop = stack.close
        yield start


@pytest.fixture
def sqlite_url(tmp_path, sqlite_template):
    """For a test in which the kind of database plays no part."""
    (tmp_path / "lone.db").write_bytes((sqlite_template / "treadle.db").read_bytes())
    return f"sqlite:///{tmp_path / 'lone.db'}"
