"""The ASGI app."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware

from . import console, protocols
from .gate import Gate
from .openapi import complete
from .problems import handle_errors
from .routes import agents, attachments, health, runs, threads, usage
from .service import Service

EXPOSED_HEADERS = ["X-Run-Id", "X-Request-Id", "Location", "Retry-After", "Content-Disposition", "Content-Range"]


class TreadleApp(FastAPI):
    def __init__(self, service: Service) -> None:
        super().__init__(
            title="Treadle",
            version=version("treadle"),
            lifespan=service.lifespan,
            generate_unique_id_function=lambda route: route.name,
            separate_input_output_schemas=True,
            redoc_url=None,
        )
        self.state.service = service
        for routes in (runs, threads, attachments, agents, protocols, usage, health, console):
            self.include_router(routes.router)
        handle_errors(self)
        self.add_middleware(Gate, service=service)
        if origins := service.settings.cors_origins:
            self.add_middleware(
                CORSMiddleware,
                allow_origins=origins,
                allow_methods=["*"],
                allow_headers=["*"],
                expose_headers=EXPOSED_HEADERS,
            )

    def openapi(self) -> dict[str, Any]:
        return self.openapi_schema or complete(super().openapi())
