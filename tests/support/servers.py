"""Real servers on loopback, each in a throwaway folder."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0


def missing(what):
    """Skips the test, except in CI, where it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def require(program, *folders):
    """The program's path."""
    search = os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"])
    if not (path := shutil.which(program, path=search)):
        missing(program)
    return path


def free_port():
    """One that stays free while a server is slow to start.

    A connection that has just closed holds its port for a minute. The system gives it to nobody else in that time, yet
    a server that asks for it by number gets it.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=60):
    deadline, pause = time.monotonic() + seconds, 0.001
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause := min(pause * 1.3, 0.02))
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def scratch_folder():
    """Unlike pytest's `tmp_path`, a server that drops root can use it."""
    with tempfile.TemporaryDirectory(prefix="treadle-", ignore_cleanup_errors=True) as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)


@contextmanager
def running(command, port, log, **options):
    """Run a server until the block ends."""
    with log.open("ab") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        wait_until(lambda: process.poll() is not None or is_listening(port), f"{command[0]} to listen")
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        process.kill()
        process.wait()
