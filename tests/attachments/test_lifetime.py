"""A file lives as long as a thread holds it."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.servers import free_port, wait_until
from tests.support.service import ok, refused
from treadle import Agent, Capabilities, File, tool
from treadle.testing import ScriptedModel, call

from .uploads import about, inline, on_disk, upload


@tool
def report() -> File:
    """Make a report."""
    return File("report.csv", b"city,sales\nOslo,7\n")


def reporter():
    model = ScriptedModel.answering(lambda request: "Done." if request.messages[-1].role == "tool" else call("report"))
    return Agent(model=model, tools=[report])


def test_forks_share_files_which_go_with_their_last_thread(serve, database_url, tmp_path):
    api, data = serve(reporter()), tmp_path / "data"
    file = upload(api, b"notes")
    asked = api.run(about(file, file), "source")
    [made] = asked["new_messages"][1]["attachments"]
    whole = ok(api.post("/threads/source/fork"), 201)
    start = ok(api.post("/threads/source/fork", json={"before_message_id": asked["new_messages"][0]["id"]}), 201)
    refused(api.delete(f"/attachments/{file['id']}"), 409, "attachment_in_use")

    ok(api.delete("/threads/source"), 204)
    assert on_disk(data) == [file["id"], made["id"]]
    assert api.get(api.messages(whole["id"])[2]["attachments"][0]["url"]).content == b"city,sales\nOslo,7\n"
    ok(api.delete(f"/threads/{whole['id']}"), 204)
    assert on_disk(data) == [file["id"]]
    refused(api.get(made["url"]), 404)
    ok(api.delete(f"/threads/{start['id']}"), 204)
    assert on_disk(data) == []

    # Threads that go at the same moment leave the file to neither.
    file = upload(api, b"shared")
    threads = [ok(api.post("/threads", json={"messages": [about(file)]}), 201)["id"] for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda thread: api.delete(f"/threads/{thread}").status_code, threads)) == {204}
    assert on_disk(data) == []


def test_unused_uploads_expire_and_failed_deletes_are_tried_again(serve, database_url, tmp_path):
    api, data = serve(reporter(), unused_upload_seconds=0.2), tmp_path / "data"
    for name in "ab":  # on a busy machine, so brief a file may expire before its message is stored
        wait_until(lambda name=name: api.post_run(about(inline(b"notes")), name).is_success, "a file to be used")
    kept, stuck = map(api.messages, "ab")
    kept_ids = [file["id"] for message in kept for file in message["attachments"]]
    folder = data / "attachments" / stuck[0]["attachments"][0]["id"]
    folder.rename(aside := tmp_path / "aside")
    folder.symlink_to(aside)  # which the store refuses to remove

    ok(api.delete("/threads/b"), 204)
    unused = upload(api, b"unused")

    refused(api.get(f"/attachments/{folder.name}"), 404)
    wait_until(lambda: on_disk(data) == [*kept_ids, folder.name], "all but the stuck file to go")
    refused(api.post_run(about(unused)), 404, "attachment_not_found")
    folder.unlink()
    aside.rename(folder)
    wait_until(lambda: on_disk(data) == kept_ids, "the delete to be tried again")


def test_a_repeated_upload_and_a_refused_request_leave_no_file(serve, database_url, tmp_path):
    api = serve(Agent(model=ScriptedModel(capabilities=Capabilities(media=frozenset()))), user_max_stored_bytes=1000)
    once = {"headers": {"Idempotency-Key": "one"}}
    file = upload(api, b"notes", **once)

    assert upload(api, b"notes", **once) == file
    refused(api.post("/attachments", files={"file": ("file", b"other")}, **once), 409)
    refused(api.post_run(about(inline(b"notes")), create_thread=False), 404)
    refused(api.post_run(about(inline(b"a" * 600), inline(b"b" * 600))), 413, "storage_limit")
    assert upload(api, b"c" * 990)["size"] == 990  # so none of those still counts
    ok(api.delete(f"/attachments/{file['id']}"), 204)
    assert len(on_disk(tmp_path / "data")) == 1


def test_files_leave_the_bucket_with_their_thread(serve, s3):
    api = serve(reporter(), s3_endpoint_url=s3.endpoint, s3_bucket=(bucket := s3.new_bucket()))
    api.run(about(file := upload(api, b"0123456789", "secret-name.txt")), "t")

    assert api.get(file["url"], headers={"Range": "bytes=2-4"}).content == b"234"
    assert len(s3.keys(bucket)) == 4 and "secret" not in str(s3.keys(bucket))
    ok(api.delete("/threads/t"), 204)
    assert s3.keys(bucket) == []


def test_with_s3_down_an_upload_gets_503_and_older_threads_go_on(serve, caplog):
    api = serve(Agent(model=ScriptedModel("Seen.")))
    api.run(about(file := upload(api, b"notes")), "old")
    model = ScriptedModel.answering(lambda request: request.messages[0].content)
    down = serve(Agent(model=model), s3_endpoint_url=f"http://127.0.0.1:{free_port()}", s3_bucket="files")

    with ThreadPoolExecutor() as pool:  # each waits out the client's retries
        uploaded = pool.submit(down.post, "/attachments", files={"file": b"notes"})
        sent = pool.submit(down.post_run, about(inline(b"notes")), "new")
        fetched, unseen = pool.submit(down.get, file["url"]), pool.submit(down.run, about(file))
        later = pool.submit(down.run, "And now?", "old")

    for response in (uploaded, sent, fetched):
        assert "cannot be reached" in refused(response.result(), 503)
    refused(down.get("/threads/new"), 404)
    assert unseen.result()["run"]["error"]["retryable"]
    assert "cannot be fetched right now" in later.result()["content"]
    wait_until(lambda: "Attachments will fail" in caplog.text, "the warning at start-up")
