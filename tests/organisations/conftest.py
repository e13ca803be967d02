from datetime import timedelta

import pytest

from tests.organisations.people import Storage
from treadle.core.clock import clock


@pytest.fixture
def storage(request, database_url, tmp_path):
    return Storage(request, database_url, tmp_path)


@pytest.fixture
def advance():
    """Moves the clock on, for this test only."""
    before = clock.ahead
    yield lambda **units: clock.advance(timedelta(**units))
    clock.ahead = before
