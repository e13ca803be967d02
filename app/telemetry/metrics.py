"""This process's Prometheus metrics. No label takes a value that a client or a model can choose."""

from typing import Literal

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

registry = CollectorRegistry()
ProcessCollector(registry=registry)

_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


def _counter(name: str, description: str, *labels: str) -> Counter:
    return Counter(name, description, labels, namespace="treadle", registry=registry)


def _histogram(name: str, description: str, *labels: str) -> Histogram:
    return Histogram(name, description, labels, namespace="treadle", registry=registry, buckets=_SECONDS)


def _gauge(name: str, description: str, over_workers: Literal["livesum", "livemostrecent"] = "livesum") -> Gauge:
    return Gauge(name, description, namespace="treadle", registry=registry, multiprocess_mode=over_workers)


runs = _counter("runs", "Runs that ended or paused.", "agent", "status")
run_seconds = _histogram("run_seconds", "Time that finished runs spent running.", "agent")
recoveries = _counter("recoveries", "Runs taken over from a process that died.")
model_calls = _counter("model_calls", "Attempts at a model call.", "model", "outcome")
first_token_seconds = _histogram("first_token_seconds", "From a model request to its first delta.", "model")
tokens = _counter("tokens", "Tokens spent, by cancelled calls too.", "model", "kind")
cost_usd = _counter("cost_usd", "US dollars spent on calls whose price is known.", "model")
tool_seconds = _histogram("tool_seconds", "Tool calls that ran.", "tool", "outcome")
tool_threads = _gauge("tool_threads", "Threads that run sync tools, the hung ones included.")
hung_tool_threads = _gauge("hung_tool_threads", "Threads that still run a call that timed out or was cancelled.")
waiting_tool_calls = _gauge("waiting_tool_calls", "Calls of sync tools that wait for a thread.")
active_runs = _gauge("active_runs", "Runs that this process executes.")
queued_runs = _gauge(
    "queued_runs", "Runs that wait for a place or for their thread, on all replicas.", "livemostrecent"
)
tasks = _gauge("tasks", "The event loop's tasks.")
