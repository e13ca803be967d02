"""The ASGI app."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from ..features.admin import routes as admin
from ..features.approvals import routes as approvals
from ..features.cost import routes as cost
from ..features.erasure import routes as erasure
from ..features.evals import routes as evals
from ..features.feedback import routes as feedback
from ..features.knowledge import routes as knowledge
from ..features.memory import routes as memory
from ..features.schedules import routes as schedules
from ..features.search import routes as search
from ..features.signals import routes as signals
from ..features.summaries import routes as summaries
from ..features.tasks import routes as tasks
from ..features.webhooks import routes as webhooks
from ..telemetry.logs import keep_signatures_out_of_access_logs
from ..telemetry.operations import can_export_traces
from . import console, protocols, reference
from .gate import Gate
from .openapi import complete
from .origins import Cors
from .problems import handle_errors
from .protocols import a2a, mcp, openai
from .request_log import RequestLog
from .routes import agents, attachments, health, metrics, runs, staff, thread_events, threads, usage
from .send_buffers import SendBuffers
from .service import Service
from .throttle import ReaderThrottle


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
            form_limits={"max_files": 1, "max_fields": 1},
            # Traces only, and only if OTEL_EXPORTER_OTLP_ENDPOINT is set. Its logs would quote bad requests.
            telemetry={
                "auto_configure": can_export_traces(),
                "metrics": False,
                "logs": False,
                "operation_spans": False,
            },
        )
        self.state.service, self.state.send_buffers, self.state.throttle = service, SendBuffers(), ReaderThrottle()
        service.app = self
        for routes in (
            runs,
            signals,
            tasks,
            approvals,
            threads,
            thread_events,
            staff,
            erasure,
            summaries,
            attachments,
            agents,
            protocols,
            schedules,
            webhooks,
            admin,
            cost,
            evals,
            feedback,
            openai,
            mcp,
            a2a,
            usage,
            health,
            metrics,
            search,
            knowledge,
            memory,
            reference,
            console,
        ):
            self.include_router(routes.router)
        handle_errors(self)
        self.add_middleware(Gate, service=service)
        keep_signatures_out_of_access_logs()

    def build_middleware_stack(self) -> ASGIApp:
        # Outside all the rest, so that a page can read a 500 too.
        stack, origins = openai.OpenAIErrors(super().build_middleware_stack()), self.state.service.settings.cors_origins
        return RequestLog(Cors(stack, origins) if origins else stack)

    def openapi(self) -> dict[str, Any]:
        return self.openapi_schema or complete(super().openapi())
