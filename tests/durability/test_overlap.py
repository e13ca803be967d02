"""This release beside the next one, which is played by changing the database as a release may: by adding."""

import json

from sqlalchemy import text

from tests.durability.scene import approval
from tests.support.databases import on_database
from tests.support.service import ok
from treadle.store.migrate import known_revisions
from treadle.store.schema import VERSION_TABLE

NEW = {"from_the_next_release": {"kept": True}}


def with_connection(url, act):
    async def run(database):
        async with database.driver.migrating() as connection:
            return await connection.run_sync(act)

    return on_database(url, run)


def with_new_fields(stored):
    """In the record, and in the records that it holds."""
    record = json.loads(stored)
    nested = [record.get(name) for name in ("run", "progress", "options", "metrics", "pause", "usage")]
    for each in (record, *filter(lambda value: isinstance(value, dict), nested)):
        each |= NEW
    return json.dumps(record)


def add_fields(connection):
    for table, column in [("runs", "request"), ("runs", "state"), ("messages", "body")]:
        for (old,) in connection.execute(text(f"SELECT {column} FROM treadle_{table}")).all():
            change = text(f"UPDATE treadle_{table} SET {column} = :new WHERE {column} = :old")
            connection.execute(change, {"old": old, "new": with_new_fields(old)})


def add_to_the_schema(connection):
    for table in ("threads", "runs", "messages", "events"):
        connection.execute(text(f"ALTER TABLE treadle_{table} ADD COLUMN added INTEGER"))
    revision = f"{int(known_revisions()[-1]) + 1:04}"
    connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = :next"), {"next": revision})


def test_fields_that_a_newer_release_stored_are_read_and_kept(database_url, replica, scene):
    api, case = replica(database_url), scene()
    run = api.run(*case.say("approve"))["run"]
    with_connection(database_url, add_fields)

    assert ok(api.get(f"/runs/{run['id']}"))["status"] == "paused"
    assert ok(api.decide(run["id"], *map(approval, run["pause"]["pending"])))["content"] == "Did approve."
    assert api.run("hello", case.thread)["content"] == "Did hello."
    assert api.messages(case.thread)[0].items() >= NEW.items()
    read = text("SELECT state FROM treadle_runs WHERE id = :id")
    assert "from_the_next_release" in with_connection(database_url, lambda db: db.scalar(read, {"id": run["id"]}))


def test_this_release_runs_on_and_starts_again_under_the_next_schema(database_url, replica, scene):
    running, case = replica(database_url), scene()
    run = running.run(*case.say("approve"))["run"]
    with_connection(database_url, add_to_the_schema)

    assert running.run("hello")["success"]
    restarted = replica(database_url)
    assert ok(restarted.decide(run["id"], *map(approval, run["pause"]["pending"])))["success"]
    assert running.run("hello", case.thread)["success"]
    assert case.calls == {"refund": 1, "erase": 1}


def test_a_new_kind_of_event_is_passed_on_and_breaks_no_result(database_url, replica):
    run = replica(database_url).run("hello")["run"]
    event = json.dumps({"type": "invented", "run_id": run["id"], "data": {}}, separators=(",", ":"))
    row = {"run": run["id"], "position": 2**40, "line": f"{2**40} {event}"}  # after all the others
    insert = text("INSERT INTO treadle_events (run_id, last_position, lasting) VALUES (:run, :position, :line)")
    with_connection(database_url, lambda db: db.execute(insert, row))

    api = replica(database_url)
    assert api.events(run["id"])[-1].type == "invented"
    assert api.result(run["id"])["content"] == "Did hello."
