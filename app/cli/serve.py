"""`treadle serve`."""

import logging
from pathlib import Path
from socket import socket
from typing import Annotated

import typer
import uvicorn

from ..api.gate import is_loopback
from ..api.service import Service
from ..core.errors import ConfigurationError
from ..main import create_app
from .agents_file import load_agents

log = logging.getLogger("treadle")

AgentsFile = Annotated[Path | None, typer.Argument(help="A Python file of agents. By default, a built-in assistant.")]


def serve(file: AgentsFile = None, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Serve agents over HTTP, with the console at /."""
    app = create_app(load_agents(file) if file else None)
    service: Service = app.state.service
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s %(message)s")
    log.setLevel(service.settings.log_level.upper())
    if not (service.access.is_on or is_loopback(host)):
        raise ConfigurationError(f"To listen on {host}, set TREADLE_API_KEYS, TREADLE_JWT_SECRET or TREADLE_JWKS_URL.")
    config = uvicorn.Config(
        app,
        host=host,
        port=port,
        log_config=None,
        access_log=False,  # it would print the signatures of links
        timeout_keep_alive=75,  # longer than proxies keep theirs, so they never reuse a connection that is closing
        timeout_graceful_shutdown=int(service.settings.shutdown_seconds) + 5,
    )
    _Server(config, service).run()


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def startup(self, sockets: list[socket] | None = None) -> None:
        await self._service.start()  # ahead of the lifespan, which would bury a one-line error in a traceback
        await super().startup(sockets)
        runtime = self._service.runtime
        for agent in runtime.agents.values():
            log.info("Agent %s uses %s", agent.name, agent.model_for(None, runtime.default_model).name)
        log.info("Serving http://%s:%d on %s", self.config.host, self.config.port, runtime.database.driver.label)
