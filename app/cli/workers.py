"""`treadle serve --workers`: replicas that share one port and one set of metrics."""

import asyncio
import logging
import multiprocessing
import os
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

import uvicorn
from prometheus_client.multiprocess import mark_process_dead
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from ..api.routes.metrics import measure_load
from ..core.errors import ConfigurationError, TreadleError
from ..store.migrate import open_database
from ..telemetry.shared_metrics import FOLDER_VARIABLE, ProcessMetrics
from .agents_file import LoadedApp
from .serve import finish_starting, prepare_app, server_options

log = logging.getLogger("treadle")

REPORT_SECONDS = 1
HUNG_SECONDS = 20  # after which a worker that does not answer is replaced


def serve_with_workers(file: Path | None, host: str, port: int, count: int) -> None:
    loaded = prepare_app(file, host)  # so that a mistake is reported once, and not by every worker
    asyncio.run(_migrate(loaded))
    config = uvicorn.Config(
        partial(_Worker, file, host, port),
        factory=True,
        interface="asgi3",
        host=host,
        port=port,
        workers=count,
        timeout_worker_healthcheck=HUNG_SECONDS,
        **server_options(loaded),
    )
    with tempfile.TemporaryDirectory(prefix="treadle-metrics-") as os.environ[FOLDER_VARIABLE]:
        supervisor = _Supervisor(config, [config.bind_socket()])
        supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        raise ConfigurationError("A worker could not start. The log above says why.")


async def _migrate(loaded: LoadedApp) -> None:
    for service in loaded.services:
        await (await open_database(service.settings)).driver.close()


class _Supervisor(Multiprocess):
    """uvicorn's supervisor, which replaces workers that die. This one also takes their gauges out of the sums."""

    _known: frozenset[int | None] = frozenset()

    def keep_subprocess_alive(self) -> None:
        self._known |= {worker.pid for worker in self.processes}
        super().keep_subprocess_alive()
        alive = frozenset(worker.pid for worker in self.processes)
        for pid in self._known - alive:
            mark_process_dead(pid)  # type: ignore[no-untyped-call]
        self._known = alive


class _Worker:
    """The app in one worker process."""

    def __init__(self, file: Path | None, host: str, port: int) -> None:
        try:
            self._loaded, self._address = prepare_app(file, host), (host, port)
        except TreadleError as error:
            log.error(error.detail)
            sys.exit(STARTUP_FAILURE)
        self._app: ASGIApp = self._loaded.app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, partial(self._send_lifespan, send) if scope["type"] == "lifespan" else send)

    async def _send_lifespan(self, send: Send, message: Message) -> None:
        if message["type"] == "lifespan.startup.complete":
            await finish_starting(self._loaded, *self._address)
            self._reporter = asyncio.create_task(self._report())
        await send(message)

    async def _report(self) -> None:
        """Keep this worker's gauges fresh, since any worker may answer a scrape. Stop if the supervisor is killed."""
        process, supervisor = ProcessMetrics(), multiprocessing.parent_process()
        while supervisor and supervisor.is_alive():
            measure_load(*(service.runtime for service in self._loaded.services))
            process.update()
            await asyncio.sleep(REPORT_SECONDS)
        signal.raise_signal(signal.SIGTERM)
