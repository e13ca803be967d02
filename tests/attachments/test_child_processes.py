"""Limits, crashes and the life of the child processes."""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from PIL import Image

from tests.support.servers import wait_until
from treadle.attachments import Extractor, Query
from treadle.core.errors import InvalidRequest, Unavailable
from treadle.settings import MIB, Settings

from .samples import SLOW_DRAWING, docx, pdf, saved, text_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks at processes through /proc")

SLOW = pdf(SLOW_DRAWING)


def proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:
        return ""


def status(pid):
    """The fields of /proc/PID/stat after the name: state, parent, and so on."""
    return proc(pid, "stat").rpartition(")")[2].split() or ["X", "0"]


def children_of(parent):
    pids = (int(entry.name) for entry in Path("/proc").glob("[0-9]*"))
    return {pid for pid in pids if status(pid)[1] == str(parent) and "attachments.child" in proc(pid, "cmdline")}


def wait_until_busy(pid):
    before = int(status(pid)[11])
    wait_until(lambda: int(status(pid)[11]) > before + 20, "the child to use its processor")


def wait_until_gone(pid, seconds=60):
    wait_until(lambda: status(pid)[0] in "ZX", "the child to end", seconds)


class Pool:
    def __init__(self, folder, **settings):
        self.folder = folder
        self.extractor = Extractor(Settings(_env_file=None, **settings))
        self.strangers = children_of(os.getpid())

    @property
    def children(self):
        return children_of(os.getpid()) - self.strangers

    async def process(self, data, owner=""):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        (folder / "upload").write_bytes(data)
        return await self.extractor.process(folder / "upload", "file", folder, owner)

    async def start_slow_reading(self):
        await self.process(b"warm up")
        [child] = self.children
        reading = asyncio.create_task(self.process(SLOW))
        await asyncio.to_thread(wait_until_busy, child)
        return reading, child


@pytest.fixture
async def pool_with(tmp_path):
    pools = []
    yield lambda **settings: pools.append(Pool(tmp_path, **settings)) or pools[-1]
    for pool in pools:
        await pool.extractor.aclose()
        assert not pool.children


async def test_a_child_starts_on_first_use_and_is_kept_or_replaced(pool_with):
    pool = pool_with()
    assert not pool.children
    await pool.process(b"one")
    [child] = pool.children
    await pool.process(b"%PDF-corrupt")
    assert pool.children == {child}

    os.kill(child, signal.SIGKILL)

    assert text_of(await pool.process(b"three")) == "three"


async def test_many_files_at_once_share_a_few_children(pool_with):
    pool = pool_with()
    texts = [f"file {number}" for number in range(30)]

    results = await asyncio.gather(*(pool.process(text.encode()) for text in texts))

    assert list(map(text_of, results)) == texts
    assert len(pool.children) <= 4


async def test_one_users_slow_files_keep_no_other_user_waiting(pool_with):
    pool = pool_with()
    slow = [asyncio.create_task(pool.process(SLOW, "busy")) for _ in range(8)]
    await asyncio.to_thread(wait_until, lambda: len(pool.children) >= 2, "the slow files to be taken up")

    assert text_of(await pool.process(b"hello", "other")) == "hello"

    assert not any(reading.done() for reading in slow)
    for reading in slow:
        reading.cancel()
    await asyncio.wait(slow)


@pytest.mark.parametrize(
    ("limit", "select", "cause"),
    [
        ({"extraction_seconds": 1}, "max(i) FROM n", "query took longer than the limit"),
        ({"extraction_memory_bytes": 200 * MIB}, "zeroblob(999999) || i FROM n ORDER BY 1", "memory"),
    ],
)
async def test_a_query_is_held_to_the_limits(pool_with, tmp_path, limit, select, cause):
    (table := tmp_path / "table").write_text("a,b\n1,2\n")
    endless = Query(f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {select}", 999)

    with pytest.raises(InvalidRequest, match=cause):
        await pool_with(**limit).extractor.query(table, "a.csv", endless)


async def test_a_file_that_takes_too_long_is_stopped_and_keeps_its_type(pool_with):
    pool = pool_with(extraction_seconds=1)

    result = await pool.process(SLOW)

    assert (result.mime_type, result.parts) == ("application/pdf", {})
    assert "longer than the limit of 1 s" in result.reason
    assert not pool.children


async def test_files_that_need_too_much_memory_spoil_no_other(pool_with):
    pool = pool_with(extraction_memory_bytes=100 * MIB)

    assert "more than 100 MiB of memory" in (await pool.process(saved(Image.new("L", (10_900, 10_900)), "PNG"))).reason
    assert "too large when unpacked" in (await pool.process(docx("a", header1="a" * 101 * MIB))).reason
    assert text_of(await pool.process(b"fine")) == "fine"


async def test_a_crash_spoils_only_its_own_file(pool_with):
    pool = pool_with()
    reading, child = await pool.start_slow_reading()
    neighbour = asyncio.create_task(pool.process(b"fine"))

    os.kill(child, signal.SIGSEGV)

    assert "corrupt" in (await reading).reason
    assert text_of(await neighbour) == "fine"


async def test_cancelling_kills_the_job(pool_with):
    pool = pool_with()
    reading, _ = await pool.start_slow_reading()

    reading.cancel()

    with pytest.raises(asyncio.CancelledError):
        await reading
    assert not pool.children


async def test_a_shutdown_is_not_blamed_on_the_file(pool_with):
    pool = pool_with()
    reading, _ = await pool.start_slow_reading()

    await pool.extractor.aclose()

    with pytest.raises(Unavailable, match="stopping"):
        await reading


async def test_a_folder_that_cannot_be_written_is_not_blamed_on_the_file(pool_with, tmp_path):
    (upload := tmp_path / "upload").write_text("fine")

    with pytest.raises(Unavailable, match="could not be written"):
        await pool_with().extractor.process(upload, "a.txt", upload / "out")


async def test_a_child_gets_neither_secrets_nor_the_users_modules(pool_with, tmp_path, monkeypatch):
    for module in ("json", "chardet", "treadle"):
        (tmp_path / f"{module}.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "hush")
    pool = pool_with()

    assert text_of(await pool.process(b"fine")) == "fine"
    [child] = pool.children
    assert "hush" not in proc(child, "environ")


async def test_heic_without_its_extra_names_the_extra(pool_with, tmp_path, monkeypatch):
    (tmp_path / "pillow_heif.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    result = await pool_with().process(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(100))

    assert "treadle[heic]" in result.reason


SERVER = """
import asyncio, sys
from pathlib import Path
from treadle.attachments import Extractor, open_blobs
from treadle.settings import Settings

async def main():
    open_blobs(Settings(s3_bucket="unused"))
    extractor = Extractor(Settings())
    for name in sys.argv[1:]:
        await extractor.process(Path(name), name, Path("out"))
        print(sorted({"boto3", "PIL", "pypdfium2", "anydoc", "chardet"} & set(sys.modules)), flush=True)

asyncio.run(main())
"""


def test_a_busy_child_dies_with_a_killed_server(tmp_path):
    (tmp_path / "server.py").write_text(SERVER)
    (tmp_path / "slow.pdf").write_bytes(SLOW)
    command = [sys.executable, "server.py", "server.py", "slow.pdf"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            [child] = children_of(server.pid)
            wait_until_busy(child)
        finally:
            server.kill()

    wait_until_gone(child, seconds=10)


def test_a_script_stays_light_and_ends_quietly_without_closing(tmp_path):
    (tmp_path / "server.py").write_text(SERVER)

    ended = subprocess.run([sys.executable, "server.py", "server.py"], cwd=tmp_path, capture_output=True, text=True)

    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "[]\n", "")
