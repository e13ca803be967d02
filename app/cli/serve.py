"""`treadle serve`."""

import logging
import shlex
import sys
from pathlib import Path
from socket import socket
from typing import Annotated

import typer
import uvicorn

from ..api.gate import is_loopback
from ..api.service import Service
from ..core.errors import ConfigurationError
from ..main import create_app
from ..settings import Settings
from ..telemetry.logs import configure_logs
from .agents_file import load_agents
from .collector import shorten_pauses

log = logging.getLogger("treadle")

AgentsFile = Annotated[Path | None, typer.Argument(help="A Python file of agents. By default, a built-in assistant.")]


def serve(
    file: AgentsFile = None,
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    reload: Annotated[bool, typer.Option("--reload", help="Start again whenever a Python file changes.")] = False,
) -> None:
    """Serve agents over HTTP, with the console at /."""
    if reload:
        _serve_and_watch(file, host, port)
        return
    settings = Settings()
    configure_logs(settings)
    app = create_app(load_agents(file) if file else None, settings=settings)
    service: Service = app.state.service
    if not (service.access.is_on or is_loopback(host)):
        raise ConfigurationError(f"To listen on {host}, set TREADLE_API_KEYS, TREADLE_JWT_SECRET or TREADLE_JWKS_URL.")
    config = uvicorn.Config(
        app,
        host=host,
        port=port,
        log_config=None,
        access_log=False,  # we log requests ourselves, with their ids
        timeout_keep_alive=75,  # longer than proxies keep theirs, so they never reuse a connection that is closing
        timeout_graceful_shutdown=int(settings.shutdown_seconds) + 5,
    )
    _Server(config, service).run()


def _serve_and_watch(file: Path | None, host: str, port: int) -> None:
    """Each restart is a handover, so runs carry on with the new code. A broken file waits for its next change."""
    from watchfiles import PythonFilter, run_process

    command = [
        sys.executable,
        "-m",
        "treadle",
        "serve",
        *([str(file)] if file else []),
        f"--host={host}",
        f"--port={port}",
    ]
    folder = file.resolve().parent if file else Path.cwd()
    run_process(folder, target=shlex.join(command), target_type="command", watch_filter=PythonFilter())


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def startup(self, sockets: list[socket] | None = None) -> None:
        await self._service.start()  # ahead of the lifespan, which would bury a one-line error in a traceback
        await super().startup(sockets)
        shorten_pauses()
        runtime = self._service.runtime
        for agent in runtime.agents.values():
            log.info("Agent %s uses %s", agent.name, agent.model_for(None, runtime.default_model).name)
        log.info("Serving http://%s:%d on %s", self.config.host, self.config.port, runtime.database.driver.label)
