import uuid

import pytest

from tests.protocols.agents import KEY, support
from tests.support.service import Client, serving
from treadle import Settings, create_app

from .agents import others, sdk


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    settings = Settings(data_dir=tmp_path_factory.mktemp("openai"), api_keys=[KEY], _env_file=None)
    with serving(create_app([support(), *others()], settings=settings)) as client:
        yield client


@pytest.fixture
def api(service):
    """The native routes, as a user that no other test has."""
    with Client(service.url, headers={"Authorization": f"Bearer {KEY}", "X-User-Id": str(uuid.uuid4())}) as client:
        yield client


@pytest.fixture
def openai(api):
    """OpenAI's SDK, as the same user."""
    with sdk(api) as client:
        yield client
