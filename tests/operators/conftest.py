import json

import pytest

from tests.support.service import Client
from treadle import Principal


def from_header(request):
    return Principal(**json.loads(request.headers["X-Who"]))


@pytest.fixture
def office(serve):
    """`office(*agents, **settings)` starts a replica, and gives `who(id, tenant, admin=False)` for its clients."""
    clients = []

    def start(*agents, **settings):
        url = serve(*agents, authenticate=from_header, **settings).url

        def who(id, tenant=None, admin=False):
            named = {"id": id, "tenant": tenant, "roles": ["treadle:admin"] * admin}
            clients.append(Client(url, headers={"X-Who": json.dumps(named)}))
            return clients[-1]

        return who

    yield start
    for client in clients:
        client.close()
