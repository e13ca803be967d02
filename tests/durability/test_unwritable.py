"""A database that answers reads and takes no writes, while a tool's result is in hand."""

import logging
import resource
import time

from tests.durability.scene import LEASE
from tests.support.servers import wait_until
from tests.support.service import refused, types

OUTAGE_SECONDS = 2 * LEASE


def ride_out(api, case, begin, end):
    run = api.start(*case.say("charge"))
    case.wait_for("charge")
    begin()
    try:
        case.go()
        wait_until(lambda: api.get("/ready").status_code == 503, "readiness to fail")
        refused(api.post_run("hello"), 503, "database_unavailable")
        time.sleep(OUTAGE_SECONDS)
    finally:
        end()
    # Ending the outage may close connections, and a request that meets one is told to try again.
    wait_until(lambda: api.get(f"/runs/{run['id']}/result", params={"wait": True}).status_code != 503, "an answer")
    result = api.result(run["id"])
    assert [call["result"] for call in result["execution"]["tool_calls"]] == ["email done", "charged"]
    assert case.calls == {"email": 1, "charge": 1}
    assert "execution_resumed" not in types(api.events(run["id"]))
    wait_until(lambda: api.get("/ready").is_success, "readiness")


def test_a_read_only_postgresql_loses_no_result(postgres, replica, scene, caplog):
    url = postgres.new_database()
    name = url.rpartition("/")[2]

    def make_read_only(value):
        postgres.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")
        postgres.sql(f"SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE datname = '{name}'")

    with caplog.at_level(logging.WARNING):
        api = replica(url, lease_seconds=LEASE)
        ride_out(api, scene(), lambda: make_read_only("on"), lambda: make_read_only("off"))
    assert "read-only" in caplog.text


def test_a_full_disk_loses_no_result(tmp_path, process, scene):
    server = process(f"sqlite:///{tmp_path}/test.db")

    def let_files_grow_to(size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    # The log is still small enough to be written to, and SQLite's is not.
    ride_out(
        server.client, scene(), lambda: let_files_grow_to(2**14), lambda: let_files_grow_to(resource.RLIM_INFINITY)
    )
    assert "disk" in server.log.read_text()
