import asyncio
import base64
import hashlib
import http.server
import os
import random
import socket
import threading
from pathlib import Path

import pytest

from tests.support.servers import free_port, wait_until
from treadle.attachments import open_blobs
from treadle.core.errors import Unavailable
from treadle.settings import Settings

DATA = random.Random(1).randbytes(700_000)


def on_disk(folder):
    return open_blobs(Settings(_env_file=None, data_dir=folder))


def on_s3(endpoint, bucket="files"):
    return open_blobs(Settings(_env_file=None, s3_endpoint_url=endpoint, s3_bucket=bucket))


@pytest.fixture(params=["disk", "s3"])
def blobs(request, tmp_path):
    if request.param == "disk":
        return on_disk(tmp_path / "data")
    store = request.getfixturevalue("s3")
    return on_s3(store.endpoint, store.new_bucket())


@pytest.fixture
def upload(tmp_path):
    (tmp_path / "upload").write_bytes(DATA)
    return tmp_path / "upload"


async def download(blobs, *arguments):
    return b"".join([chunk async for chunk in await blobs.open(*arguments)])


async def test_what_was_put_reads_back_whole_and_in_ranges(blobs, upload):
    await blobs.check()
    await blobs.put("a/original", upload)

    assert upload.exists()
    ranges = [(0, None), (0, 1), (5, 300_000), (699_999, None), (10, 10**7), (0, 0), (7, 7), (9, 3), (700_000, None)]
    for start, end in ranges:
        assert await download(blobs, "a/original", start, end) == DATA[start:end], (start, end)


async def test_a_put_replaces_and_may_be_empty(blobs, upload):
    await blobs.put("a/original", upload)
    upload.write_bytes(b"")
    await blobs.put("a/original", upload)

    assert await download(blobs, "a/original") == await download(blobs, "a/original", 0, 0) == b""


async def test_deleting_a_folder_takes_its_files_and_no_others(blobs, upload):
    await asyncio.gather(*(blobs.put(key, upload) for key in ("a/original", "a/page-1", "ab/original")))

    for prefix in ("a", "a", "never"):
        await blobs.delete_folder(prefix)

    for key in ("a/original", "a/page-1"):
        with pytest.raises(Unavailable):
            await blobs.open(key)
    assert await download(blobs, "ab/original") == DATA


@pytest.mark.parametrize("prefix", ["", ".", "..", "a/../..", "/a"])
async def test_a_key_cannot_leave_its_folder(tmp_path, prefix):
    with pytest.raises(ValueError, match="not a key"):
        await on_disk(tmp_path / "data").delete_folder(prefix)


async def test_the_disk_store_is_made_on_first_use_for_its_owner_alone(tmp_path, upload):
    blobs = on_disk(data := tmp_path / "data")
    assert not data.exists()

    await blobs.put("a/original", upload)

    modes = {path.name: path.stat().st_mode & 0o777 for path in [data, *data.rglob("*")]}
    del modes[".gitignore"]
    assert modes == {"data": 0o700, "attachments": 0o700, "a": 0o700, "original": 0o600}


async def test_a_failed_put_leaves_the_old_file_and_no_draft(tmp_path, upload):
    blobs = on_disk(tmp_path)
    await blobs.put("a/original", upload)

    with pytest.raises(Unavailable):
        await blobs.put("a/original", tmp_path / "missing")

    assert [path.read_bytes() for path in (tmp_path / "attachments/a").iterdir()] == [DATA]


async def test_a_cancelled_put_does_not_land_after_the_clean_up(s3, upload):
    blobs = on_s3(s3.endpoint, bucket := s3.new_bucket())
    putting = asyncio.create_task(blobs.put("a/original", upload))
    await asyncio.sleep(0)

    putting.cancel()
    await asyncio.wait([putting])

    assert putting.cancelled()
    assert s3.keys(bucket) == ["a/original"]


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="looks at open files through /proc")
@pytest.mark.parametrize("chunks_read", [0, 1])
async def test_an_abandoned_download_closes_its_file(tmp_path, upload, chunks_read):
    def is_open():
        return str(tmp_path / "attachments/a/original") in map(os.path.realpath, Path("/proc/self/fd").iterdir())

    blobs = on_disk(tmp_path)
    await blobs.put("a/original", upload)
    chunks = await blobs.open("a/original")
    for _ in range(chunks_read):
        await anext(chunks)
    assert is_open()

    del chunks

    await asyncio.to_thread(wait_until, lambda: not is_open(), "the file to close", 10)


async def test_a_data_folder_that_cannot_be_used_is_named(upload):
    with pytest.raises(Unavailable, match="TREADLE_DATA_DIR"):
        await on_disk(upload).check()


async def test_a_missing_bucket_is_named(s3):
    with pytest.raises(Unavailable, match=r"'absent'.*does not exist"):
        await on_s3(s3.endpoint, "absent").check()


async def test_wrong_credentials_are_named_and_not_shown(s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush")

    with pytest.raises(Unavailable, match="credentials are wrong") as caught:
        await on_s3(s3.endpoint, s3.new_bucket()).check()

    assert "hush" not in caught.value.detail


async def test_an_endpoint_that_boto3_refuses_is_explained():
    with pytest.raises(Unavailable, match="cannot hold `_`"):
        await on_s3("http://my_store.localhost:9").check()


async def test_requests_are_signed_for_the_region_in_aws_region(monkeypatch):
    class Echoes(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + self.headers["authorization"].encode())

    monkeypatch.setenv("AWS_REGION", "eu-west-3")
    with http.server.HTTPServer(("127.0.0.1", 0), Echoes) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()

        assert b"/eu-west-3/s3/" in await download(on_s3(f"http://127.0.0.1:{server.server_port}"), "a/b")


async def test_every_call_fails_while_the_store_is_down(upload):
    blobs = on_s3(f"http://127.0.0.1:{free_port()}")
    calls = [blobs.put("a/b", upload), blobs.open("a/b"), blobs.delete_folder("a"), blobs.check()]

    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        assert isinstance(outcome, Unavailable)
        assert "cannot be reached" in outcome.detail


async def test_a_download_that_is_cut_short_fails():
    class HangsUp(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf")

    with http.server.HTTPServer(("127.0.0.1", 0), HangsUp) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()

        with pytest.raises(Unavailable, match=r"ResponseStreamingError|IncompleteRead"):
            await download(on_s3(f"http://127.0.0.1:{server.server_port}"), "a/b")


async def test_a_put_carries_the_checksum_that_object_lock_demands(upload):
    class Locked(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self):
            digest = hashlib.md5(self.rfile.read(int(self.headers["content-length"]))).digest()
            checksums.append(self.headers["content-md5"] == base64.b64encode(digest).decode())
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
            self.close_connection = True

    checksums = []
    with http.server.HTTPServer(("127.0.0.1", 0), Locked) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()

        await on_s3(f"http://127.0.0.1:{server.server_port}").put("a/b", upload)

    assert checksums == [True]


async def test_a_read_from_a_silent_store_fails_without_trying_again():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        with pytest.raises(Unavailable, match="did not answer in time"):
            await on_s3(f"http://127.0.0.1:{silent.getsockname()[1]}").open("a/b")

        silent.setblocking(False)
        with silent.accept()[0], pytest.raises(BlockingIOError):
            silent.accept()
