"""`treadle serve`."""

import logging
import sys
from contextlib import suppress
from pathlib import Path
from socket import socket
from typing import Annotated, Any

import typer
import uvicorn

from ..agent.spec import AgentSpec
from ..api.app import TreadleApp
from ..api.gate import is_loopback
from ..core.errors import ConfigurationError, TreadleError
from ..settings import Settings
from ..telemetry.logs import configure_logs
from .agents_file import AgentsFile, LoadedApp, load_app
from .collector import shorten_pauses

log = logging.getLogger("treadle")


def serve(
    file: AgentsFile = None,
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, envvar="PORT")] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="How many processes share the port. One for each core.")] = 1,
    reload: Annotated[bool, typer.Option("--reload", help="Start again whenever a Python file changes.")] = False,
) -> None:
    """Serve agents over HTTP, with the console at /."""
    if reload and workers > 1:
        raise ConfigurationError("--reload runs one process. Leave out --workers.")
    if reload:
        _serve_and_watch(file, host, port)
    elif workers > 1:
        from .workers import serve_with_workers

        serve_with_workers(file, host, port, workers)
    else:
        _serve(file, host, port)


def prepare_app(file: Path | None, host: str) -> LoadedApp:
    """Set up logging, load the app, and refuse to open it to the network unguarded."""
    configure_logs(settings := Settings())
    loaded = load_app(file, settings)
    log.setLevel(loaded.services[0].settings.log_level.upper())  # the file's app may have settings of its own
    if not (is_loopback(host) or all(service.access.is_on for service in loaded.services)):
        raise ConfigurationError(f"To listen on {host}, set TREADLE_API_KEYS, TREADLE_JWT_SECRET or TREADLE_JWKS_URL.")
    return loaded


def server_options(loaded: LoadedApp) -> dict[str, Any]:
    return {
        "log_config": None,
        "access_log": False,  # we log requests ourselves, with their ids
        "timeout_keep_alive": 75,  # longer than proxies keep theirs, so they never reuse a connection that is closing
        "timeout_graceful_shutdown": int(max(service.settings.shutdown_seconds for service in loaded.services)) + 5,
    }


async def finish_starting(loaded: LoadedApp, host: str, port: int) -> None:
    """Called after the app's own start-up."""
    for service in loaded.services:
        await service.start()  # a mounted app may have been given no lifespan
        runtime = service.runtime
        for agent in runtime.agents.values():
            if isinstance(agent, AgentSpec) and (model := agent.model_for(None, runtime.default_model)):
                log.info("Agent %s uses %s", agent.name, model.name)
        log.info("Serving http://%s:%d on %s", host, port, runtime.database.driver.label)
    shorten_pauses()


def _serve(file: Path | None, host: str, port: int) -> None:
    _Server(prepare_app(file, host), host, port).run()


def _serve_and_watch(file: Path | None, host: str, port: int) -> None:
    """Each restart is a handover, so runs carry on with the new code. A broken file waits for its next change."""
    from watchfiles import PythonFilter, run_process

    folder = file.resolve().parent if file else Path.cwd()
    if folder.is_relative_to(Path.cwd()):  # the file may import from anywhere in the project
        folder = Path.cwd()
    run_process(folder, target=_serve_until_reloaded, args=(file, host, port), watch_filter=PythonFilter())


def _serve_until_reloaded(file: Path | None, host: str, port: int) -> None:
    try:
        with suppress(KeyboardInterrupt):  # how the watcher stops us
            _serve(file, host, port)
    except TreadleError as error:
        sys.exit(f"treadle: {error.detail}")


class _Server(uvicorn.Server):
    def __init__(self, loaded: LoadedApp, host: str, port: int) -> None:
        super().__init__(uvicorn.Config(loaded.app, host=host, port=port, **server_options(loaded)))
        self._loaded = loaded

    async def startup(self, sockets: list[socket] | None = None) -> None:
        if isinstance(self._loaded.app, TreadleApp):
            await self._loaded.services[0].start()  # the lifespan would bury a one-line error in a traceback
        await super().startup(sockets)
        await finish_starting(self._loaded, self.config.host, self.config.port)
