import pytest

from .agents import shared_service
from .wire import AgUi, AiSdk


@pytest.fixture(scope="package")
def api(tmp_path_factory):
    with shared_service(tmp_path_factory.mktemp("protocols"), max_message_bytes=1000) as client:
        yield client


@pytest.fixture(params=[AgUi, AiSdk])
def protocol(request):
    return request.param


@pytest.fixture
def chat(api, protocol):
    return protocol(api)
