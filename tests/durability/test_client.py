"""The Python client, while its server is killed and started again."""

import pytest

from tests.durability import agents
from tests.durability.scene import LEASE, until
from tests.support.service import Replica
from treadle import Client

pytestmark = pytest.mark.slow


def test_a_stream_and_a_wait_outlive_their_server(postgres, scene, pool, tmp_path):
    story, charge = scene(), scene()
    environment = {"TREADLE_DATABASE_URL": postgres.new_database(), "TREADLE_LEASE_SECONDS": LEASE}
    with Replica(tmp_path, agents.__file__, **environment) as first, Client(first.client.url, max_retries=20) as client:
        waited = pool.submit(client.run, charge.message("charge"), agent="clerk")
        events = client.stream(story.message("story"), agent="clerk")
        seen = until(events, "llm_stream_chunk", 20)
        charge.wait_for("charge")
        first.kill()
        story.go()
        with Replica(tmp_path, agents.__file__, port=first.port, **environment):
            seen += events
            assert waited.result().content == "Did charge."
    assert seen[-1].data.content == agents.STORY
    assert len({event.id for event in seen}) == len(seen)
    assert charge.calls == {"email": 1, "charge": 1}
