from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.durability import agents
from tests.durability.proxy import Proxy
from tests.durability.scene import LEASE, Scene, replica_in_thread
from tests.support.service import Replica


@pytest.fixture
def scene(tmp_path_factory):
    """Makes a `Scene` each time that it is called."""
    made = []
    yield lambda: made.append(Scene(tmp_path_factory.mktemp("scene"))) or made[-1]
    for each in made:
        each.go()


@pytest.fixture
def pool():
    threads = ThreadPoolExecutor(64)
    yield threads
    threads.shutdown(wait=False, cancel_futures=True)


@pytest.fixture(scope="session", params=["postgres", "mariadb"])
def server(request):
    """Each database that replicas can share."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def url(server):
    """A database that a module's tests use one after another, since making its tables is slow."""
    return server.new_database()


@pytest.fixture(scope="module")
def pair(server, tmp_path_factory):
    """Two replicas, for tests that harm neither."""
    url, folder = server.new_database(), tmp_path_factory.mktemp("pair")
    with replica_in_thread(url, folder) as first, replica_in_thread(url, folder) as second:
        yield first, second


@pytest.fixture
def proxies():
    opened = []
    with ExitStack() as stack:

        def start(url):
            opened.append(stack.enter_context(Proxy(url)))
            return opened[-1]

        start.restore = lambda: [proxy.restore() for proxy in opened]
        yield start


@pytest.fixture
def replica(tmp_path, proxies):
    """`replica(url, **settings)` gives a client for one more replica in this process."""
    stacks = []

    def start(url, *served, **settings):
        stacks.append(stack := ExitStack())
        return stack.enter_context(replica_in_thread(url, tmp_path, *served, **{"shutdown_seconds": 0} | settings))

    yield start
    proxies.restore()
    with ThreadPoolExecutor(32) as threads:
        list(threads.map(ExitStack.close, stacks))


@pytest.fixture
def process(tmp_path):
    """`process(url, **settings)` gives a replica that can be sent signals."""
    with ExitStack() as stack:

        def start(url, **settings):
            values = {"database_url": url, "lease_seconds": LEASE} | settings
            environment = {f"TREADLE_{name.upper()}": value for name, value in values.items()}
            return stack.enter_context(Replica(tmp_path, agents.__file__, **environment))

        yield start
