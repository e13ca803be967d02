import pytest

from .desk import Desk


@pytest.fixture
def desk():
    with Desk() as desk:
        yield desk
