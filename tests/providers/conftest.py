import pytest

from tests.support.mock_provider import FORMATS, MockProvider


@pytest.fixture
def mock():
    with MockProvider() as mock:
        yield mock


@pytest.fixture(params=FORMATS)
def format(request):
    return request.param


@pytest.fixture
def model(mock, format):
    return mock.model(format)
