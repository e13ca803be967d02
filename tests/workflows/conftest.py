import pytest

from treadle.testing import skip_time


@pytest.fixture
def clock():
    """Time moves only when the test moves it."""
    with skip_time(sleeps=False) as clock:
        yield clock
