"""`treadle export`, `import` and `migrate`."""

import asyncio
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.attachments.uploads import about, on_disk, upload
from tests.support.servers import wait_until
from tests.support.service import ok, refused, serving
from treadle import Agent, Settings, create_app, tool
from treadle.testing import ScriptedModel, call

from .commands import treadle
from .desk import KEY, Desk, check_that_it_carries_on, populate, signed_in


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A data folder, with its export beside it."""
    data = tmp_path_factory.mktemp("source") / "data"
    settings = Settings(_env_file=None, data_dir=data, api_keys=[KEY])
    with Desk() as desk, serving(create_app([desk.agent()], settings=settings)) as api:
        populate(signed_in(api))
        upload(api, b"", "unused.txt")
        api.run("Hello.", "orders", headers={"X-User-Id": "other"})
        assert "Exported 4 threads and 3 files" in treadle("export", data.with_name("all.jsonl"), data_dir=data)
    return data


@pytest.fixture
def export(source):
    return source.with_name("all.jsonl")


@pytest.fixture
def target(tmp_path):
    return {"data_dir": tmp_path / "data"}


def records(file):
    return [json.loads(line) for line in file.read_bytes().splitlines()]


def exported(tmp_path, *options, **settings):
    assert "Exported" in treadle("export", tmp_path / "again.jsonl", *options, **settings)
    return records(tmp_path / "again.jsonl")


def thread_ids(lines):
    return [line["thread"]["id"] for line in lines if line["type"] == "thread"]


def test_everything_arrives_on_each_database_and_leaves_it_unchanged(
    serve, desk, database_url, export, target, tmp_path
):
    target["database_url"] = database_url

    assert "Imported 4 threads" in treadle("import", export, **target)

    assert exported(tmp_path, **target)[1:] == records(export)[1:]
    api = signed_in(serve(desk.agent(), api_keys=[KEY]))
    assert sum(day["runs"] for day in ok(api.get("/usage"))["data"]) == 3
    refused(api.get("/threads/refund", headers={"X-User-Id": "other"}), 404)
    check_that_it_carries_on(api, desk)


def test_files_move_into_and_out_of_a_bucket(s3, export, target, tmp_path):
    target |= {"s3_endpoint_url": s3.endpoint, "s3_bucket": s3.new_bucket(), "user_max_stored_bytes": 1}

    treadle("import", export, **target)

    assert exported(tmp_path, **target)[1:] == records(export)[1:]
    assert (len(s3.keys(target["s3_bucket"])), on_disk(target["data_dir"])) == (6, [])


def test_an_export_can_be_piped_into_an_import(source, tmp_path):
    def start(command, data, **pipes):
        environment = os.environ | {"TREADLE_DATA_DIR": str(data)}
        return subprocess.Popen([sys.executable, "-m", "treadle", command, "-"], env=environment, cwd=tmp_path, **pipes)

    with (
        start("export", source, stdout=subprocess.PIPE) as writer,
        start("import", tmp_path / "data", stdin=writer.stdout, stderr=subprocess.PIPE) as reader,
    ):
        assert b"Imported 4 threads" in reader.stderr.read()
    assert (writer.returncode, reader.returncode) == (0, 0)


def test_a_repeat_changes_nothing_and_overwrites_nothing(serve, desk, export, target, tmp_path):
    api = signed_in(serve(desk.agent(), api_keys=[KEY]))
    api.run("This one is ours.", "orders")

    said = treadle("import", export, **target)
    before = exported(tmp_path, **target)

    assert "Imported 3 threads" in said and "version of 1 of those, such as 'orders'" in said
    assert "Imported 0 threads" in treadle("import", export, **target)
    assert exported(tmp_path, **target)[1:] == before[1:]
    assert api.messages("orders")[0]["content"] == "This one is ours."
    [fork] = ok(api.get("/threads", params={"q": "Look up"}))["data"]
    assert api.get(api.messages(fork["id"])[0]["attachments"][0]["url"]).status_code == 200


def test_one_users_data_or_one_thread_can_be_exported(source, tmp_path):
    theirs = exported(tmp_path, "--user", "other", data_dir=source)
    assert thread_ids(theirs) == ["orders"] and "user-1" not in str(theirs)
    assert thread_ids(exported(tmp_path, "--thread", "refund", data_dir=source)) == ["refund"]


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("utf-8", "\r"), ("utf-16", "\r\n"), ("utf-8", "\n\n")]
)
def test_an_export_that_was_saved_again_reads_the_same(export, target, tmp_path, encoding, line_end):
    saved = tmp_path / "saved.jsonl"
    saved.write_bytes(export.read_bytes().decode().strip().replace("\n", line_end).encode(encoding))

    treadle("import", saved, **target)

    assert exported(tmp_path, **target)[1:] == records(export)[1:]


def test_a_truncated_export_is_noticed_and_only_whole_threads_arrive(export, target, tmp_path):
    whole, cut = export.read_bytes(), tmp_path / "cut.jsonl"
    in_refund = whole.index(b'"type":"mail"')
    for length in (in_refund, whole.rindex(b"\n", 0, in_refund) + 1):
        cut.write_bytes(whole[:length])

        assert "truncated" in treadle("import", cut, **target)
        assert len(arrived := thread_ids(exported(tmp_path, **target))) == 2 and "refund" not in arrived

    cut.write_bytes(whole[: whole.rindex(b'{"type":"end"')])
    assert "truncated" in treadle("import", cut, **target)
    assert "Refused" not in treadle("import", export, **target)
    assert exported(tmp_path, **target)[1:] == records(export)[1:]


FAULTS = {
    "newer": (b'"version":2', b'"version":3', "newer release"),
    "foreign": (b"treadle-export", b"other", "not the start of a Treadle export"),
    "not-json": (b'"role":"user"', b'"role":user', "Invalid JSON"),
    "not-utf-8": (b"Look up", b"Look \xff up", "unicode"),
    "wrong-field": (b'"role":"user"', b'"role":"boss"', "message.role"),
    "gap": (b'"sequence":2', b'"sequence":3', "number 2 should come next"),
    "climbing-id": (b'"attachment":{"id":"', b'"attachment":{"id":"../', "not valid"),
    "climbing-part": (b'"parts":["text"', b'"parts":["../text"', "not valid"),
    "header-in-type": (b'"mime_type":"application/pdf', b'"mime_type":"a/b\\r\\nX: y', "mime_type"),
    "unknown-file": (b'"attachment_id":"file_', b'"attachment_id":"none_', "no attachment"),
    "event-order": (b'"id":"1.3"', b'"id":"1.1"', "out of order"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_with_its_line_and_its_thread_stays_out(export, target, tmp_path, name):
    (good, bad, cause), whole = FAULTS[name], export.read_bytes()
    (tmp_path / "bad.jsonl").write_bytes(whole.replace(good, bad, 1))

    said = treadle("import", tmp_path / "bad.jsonl", **target)

    line = whole[: whole.index(good)].count(b"\n") + 1
    assert re.search(f"Refused: Line {line}: .*{cause}", said), said
    assert thread_ids(exported(tmp_path, **target)) == []


def test_a_lost_line_and_changed_bytes_are_noticed(export, target, tmp_path):
    whole, bad = export.read_bytes(), tmp_path / "bad.jsonl"
    bad.write_bytes(whole.replace(b'"data":"JVBER', b'"data":"XVBER', 1))
    assert "'invoice.pdf' are damaged" in treadle("import", bad, **target)
    bad.write_bytes(re.sub(rb'\{"type":"event".*\n', b"", whole, count=1))
    assert re.search(r"thread should have \d+ lines", treadle("import", bad, **target))


@pytest.mark.parametrize(("part", "files"), [("original", 2), ("preview", 3)])
def test_a_missing_file_is_named_and_the_rest_is_exported(serve, desk, source, tmp_path, part, files):
    shutil.copytree(source, damaged := tmp_path / "damaged")
    next(damaged.glob("attachments/*/preview")).with_name(part).unlink()

    said = treadle("export", tmp_path / "rest.jsonl", data_dir=damaged)
    assert f"Exported 4 threads and {files} files" in said and said.count("('invoice.pdf'), which is missing") == 1
    assert "Imported 4 threads" in treadle("import", tmp_path / "rest.jsonl", data_dir=tmp_path / "data")
    api = signed_in(serve(desk.agent(), api_keys=[KEY]))
    assert api.run("And now?", "orders")["content"] == "Noted."
    assert api.post("/threads/orders/fork").status_code == 201


def test_a_failed_export_leaves_the_earlier_file_alone(source, tmp_path):
    shutil.copytree(source, data := tmp_path / "data")
    (unreadable := next(data.glob("attachments/*/preview"))).unlink()
    unreadable.mkdir()
    (out := tmp_path / "out").mkdir()
    (out / "backup").write_text("earlier")

    assert "'invoice.pdf') cannot be read" in treadle("export", out / "backup", data_dir=data)
    assert "There is no database" in treadle("export", out / "backup", data_dir=tmp_path / "typo")
    assert "No such file" in treadle("export", out / "absent/backup", data_dir=data)
    assert [path.read_text() for path in out.iterdir()] == ["earlier"]


def test_a_run_that_was_under_way_ends_and_its_side_effects_are_left_to_the_source(serve, tmp_path):
    paid, go_on = [], threading.Event()

    @tool
    async def pay(order: int) -> str:
        """Pay."""
        paid.append(order)
        while not go_on.is_set():
            await asyncio.sleep(0.01)
        return "paid"

    def answer(request):
        return [call("pay", order=1), call("pay", order=2)] if request.messages[-1].content == "Pay." else "Done."

    agent = Agent(model=ScriptedModel.answering(answer), tools=[pay])
    old = serve(agent, data_dir=tmp_path / "old")
    runs = [old.start("Pay.", "t"), old.start("Pay.", "t", on_conflict="enqueue")]
    wait_until(lambda: paid, "the tool to start")

    treadle("export", tmp_path / "live.jsonl", data_dir=tmp_path / "old")
    assert "Cancelled 2 runs" in treadle("import", tmp_path / "live.jsonl", data_dir=tmp_path / "data")

    new = serve(agent)
    assert [new.result(run["id"])["run"]["status"] for run in runs] == ["cancelled"] * 2
    results = [message["content"] for message in new.messages("t") if message["role"] == "tool"]
    assert ["outcome is unknown" in result for result in results] == [True, True]
    assert (new.run("Hello?", "t")["content"], paid) == ("Done.", [1])
    go_on.set()
    assert (old.result(runs[1]["id"])["content"], paid) == ("Done.", [1, 2, 1, 2])


def test_each_thread_is_consistent_while_the_service_works_on_it(serve, database_url, target, tmp_path):
    api, stop = serve(Agent(model=ScriptedModel.answering(lambda _: "One two three.", delay=0.002))), threading.Event()

    def work(thread):
        while not stop.is_set():
            api.run(about(upload(api, b"notes")), thread)
            for _ in range(3):
                api.run("More.", thread)
            if thread == "short-lived":
                ok(api.delete(f"/threads/{thread}"), 204)

    with ThreadPoolExecutor() as pool:
        working = [pool.submit(work, thread) for thread in ("long-lived", "short-lived")]
        try:
            wait_until(lambda: api.get("/threads/long-lived").is_success, "the first run")
            for number in range(3):
                lines = exported(tmp_path, database_url=database_url, **target)
                stored = {line["message"]["id"] for line in lines if line["type"] == "message"}
                told = [line["event"] for line in lines if line["type"] == "event"]
                assert stored == {each["data"]["message"]["id"] for each in told if each["type"] == "message_created"}
                assert "Refused" not in treadle("import", tmp_path / "again.jsonl", data_dir=tmp_path / str(number))
        finally:
            stop.set()
    assert [each.result() for each in working] == [None, None]


def test_migrate_makes_the_schema_and_refuses_a_newer_one(target):
    assert "is up to date" in treadle("migrate", **target)
    with closing(sqlite3.connect(target["data_dir"] / "treadle.db")) as database, database:
        assert database.execute("UPDATE treadle_version SET version_num = '9999'").rowcount == 1

    assert "newer release" in treadle("migrate", **target)
