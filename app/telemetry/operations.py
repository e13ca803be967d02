"""What runs report: each operation is a span, by the GenAI conventions, and a few metrics."""

import contextvars
import logging
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from importlib.util import find_spec

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.util.types import AttributeValue

from ..core.errors import TreadleError
from ..core.messages import ToolCall, Usage
from ..core.models import Finish
from ..core.runs import Run
from . import metrics
from .logs import about, current_ids, set_ids

log = logging.getLogger("treadle.runs")
_tracer = trace.get_tracer("treadle")


def can_export_traces() -> bool:
    """Warns if they are asked for in vain."""
    is_installed = find_spec("opentelemetry.sdk") is not None
    if not is_installed and any(map(os.getenv, ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))):
        log.warning("No traces are sent. They need the extra 'otel': run pip install 'treadle[otel]'.")
    return is_installed


@dataclass
class Operation:
    span: Span
    started: float = field(default_factory=time.monotonic)
    outcome: str = "ok"

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def failed(self, kind: str) -> None:
        self.outcome = kind
        self.span.set_attribute("error.type", kind)
        self.span.set_status(StatusCode.ERROR)


def _span(name: str, kind: SpanKind, attributes: dict[str, AttributeValue]) -> AbstractContextManager[Span]:
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):  # no exporter is set
        return nullcontext(trace.INVALID_SPAN)
    # An exception's text may quote a message, so only its kind is recorded.
    return _tracer.start_as_current_span(
        name, kind=kind, attributes=attributes, record_exception=False, set_status_on_exception=False
    )


@contextmanager
def _operation(
    name: str, subject: str, run: Run, kind: SpanKind, attributes: dict[str, AttributeValue]
) -> Iterator[Operation]:
    common = {"gen_ai.operation.name": name, "gen_ai.conversation.id": run.thread_id, "treadle.run.id": run.id}
    with _span(f"{name} {subject}", kind, {**common, **attributes}) as span:
        operation = Operation(span)
        try:
            yield operation
        except Exception as error:
            operation.failed(error.code if isinstance(error, TreadleError) else type(error).__name__)
            raise
        except BaseException:
            operation.outcome = "cancelled"
            raise


def _usage_attributes(usage: Usage) -> dict[str, AttributeValue]:
    return {
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "gen_ai.usage.output_tokens": usage.completion_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
        **({} if usage.cost_usd is None else {"treadle.usage.cost_usd": usage.cost_usd}),
    }


# The prefixes that OpenTelemetry's conventions know by another name.
_PROVIDER_NAMES = {
    "openai-chat": "openai",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "vertex": "gcp.vertex_ai",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}


def _model_attributes(model: str) -> dict[str, AttributeValue]:
    provider, _, name = model.partition(":")
    return {"gen_ai.provider.name": _PROVIDER_NAMES.get(provider, provider), "gen_ai.request.model": name or model}


def run_context() -> contextvars.Context:
    """Context variables for a served run: only the current trace and log ids, since no others would outlast a pause."""
    fresh = contextvars.Context()
    fresh.run(set_ids, current_ids())
    fresh.run(context.attach, context.get_current())
    return fresh


@contextmanager
def running(run: Run) -> Iterator[None]:
    with (
        about(thread_id=run.thread_id, run_id=run.id),
        _operation("invoke_agent", run.agent, run, SpanKind.INTERNAL, {"gen_ai.agent.name": run.agent}) as operation,
    ):
        yield
        operation.span.set_attributes(_usage_attributes(run.usage))
        if run.error:
            operation.failed(run.error.code)


@dataclass
class ModelCall:
    model: str
    operation: Operation
    _has_begun: bool = False

    def heard(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            metrics.first_token_seconds.labels(self.model).observe(seconds := self.operation.seconds)
            self.operation.span.set_attribute("gen_ai.response.time_to_first_chunk", seconds)

    def replied(self, usage: Usage, finish: Finish) -> None:
        self.operation.span.set_attributes({**_usage_attributes(usage), "gen_ai.response.finish_reasons": [finish]})


@contextmanager
def calling_model(run: Run, model: str) -> Iterator[ModelCall]:
    attributes = _model_attributes(model)
    try:
        with _operation("chat", str(attributes["gen_ai.request.model"]), run, SpanKind.CLIENT, attributes) as operation:
            yield ModelCall(model, operation)
    finally:
        metrics.model_calls.labels(model, operation.outcome).inc()


@contextmanager
def calling_tool(run: Run, call: ToolCall, label: str) -> Iterator[Operation]:
    """`label` stands for the tool in metrics, so it must be a name that the agent's author chose."""
    attributes: dict[str, AttributeValue] = {"gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id}
    try:
        with _operation("execute_tool", label, run, SpanKind.INTERNAL, attributes) as operation:
            yield operation
    finally:
        metrics.tool_seconds.labels(label, operation.outcome).observe(operation.seconds)


def spent(model: str, usage: Usage) -> None:
    for kind in ("prompt", "completion", "cached", "cache_write", "reasoning", "unpriced"):
        if count := usage[f"{kind}_tokens"]:
            metrics.tokens.labels(model, kind).inc(count)
    if usage.cost_usd:
        metrics.cost_usd.labels(model).inc(usage.cost_usd)


def came_to_rest(run: Run, elapsed_ms: float) -> None:
    metrics.runs.labels(run.agent, run.status).inc()
    if run.finished_at:
        metrics.run_seconds.labels(run.agent).observe(elapsed_ms / 1000)
    ids = {"thread_id": run.thread_id, "run_id": run.id, "agent": run.agent}
    fields = {**ids, "reason": run.stop_reason, "duration_ms": elapsed_ms, "total_tokens": run.usage.total_tokens}
    if run.error:  # this line is shown even where nobody has set up logs, so it must stand without its fields
        fields["reason"] = run.error.code
        log.warning("Run %s of agent %s failed with %s.", run.id, run.agent, run.error.code, extra={"fields": fields})
    else:
        log.info("Run %s", run.status, extra={"fields": fields})
