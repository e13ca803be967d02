"""The ASGI app."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from . import console, protocols, reference
from .backlog import Backlog
from .crowds import Crowds
from .gate import Gate
from .openapi import complete
from .origins import Cors
from .problems import handle_errors
from .routes import agents, attachments, health, runs, threads, usage
from .service import Service


class TreadleApp(FastAPI):
    def __init__(self, service: Service) -> None:
        super().__init__(
            title="Treadle",
            version=version("treadle"),
            lifespan=service.lifespan,
            generate_unique_id_function=lambda route: route.name,
            separate_input_output_schemas=True,
            docs_url=None,
            redoc_url=None,
            form_limits={"max_files": 1, "max_fields": 0},
        )
        self.state.service, self.state.backlog, self.state.crowds = service, Backlog(), Crowds()
        for routes in (runs, threads, attachments, agents, protocols, usage, health, reference, console):
            self.include_router(routes.router)
        handle_errors(self)
        self.add_middleware(Gate, service=service)

    def build_middleware_stack(self) -> ASGIApp:
        # Outside all the rest, so that a page can read a 500 too.
        stack, origins = super().build_middleware_stack(), self.state.service.settings.cors_origins
        return Cors(stack, origins) if origins else stack

    def openapi(self) -> dict[str, Any]:
        return self.openapi_schema or complete(super().openapi())
