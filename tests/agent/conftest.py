"""`use(**options)` defines an agent and gives a driver for it. Each test runs over HTTP, and again in process."""

import itertools

import pytest

from tests.agent.drivers import InProcess, OverHttp
from tests.support.service import serving
from treadle import Agent, Settings, ThreadStore, create_app
from treadle.embedded.loops import wait_for

_numbers = itertools.count()


@pytest.fixture(scope="package")
def over_http(tmp_path_factory):
    """One server for every test, whose agents are added as it runs."""
    settings = Settings(data_dir=tmp_path_factory.mktemp("served"), _env_file=None)
    app = create_app([Agent(name="first", model="openai-chat:unused")], settings=settings)
    with serving(app) as client:

        def use(**options):
            agent = Agent(**{"name": f"agent {next(_numbers)}", **options})
            app.state.service.agents[agent.name] = agent
            return OverHttp(client, agent)

        yield use


@pytest.fixture(scope="package")
def in_process(tmp_path_factory):
    store = ThreadStore(settings=Settings(data_dir=tmp_path_factory.mktemp("embedded"), _env_file=None))
    yield lambda **options: InProcess(Agent(session_store=store, **options))
    wait_for(store.aclose())


@pytest.fixture(params=["over_http", "in_process"])
def use(request):
    return request.getfixturevalue(request.param)
