"""Metrics that add up over the workers of one server. Each worker writes its figures to a folder that all share."""

import os

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.multiprocess import MultiProcessCollector

from . import metrics

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # prometheus-client reads it as it is imported


def registry_to_scrape() -> CollectorRegistry:
    if FOLDER_VARIABLE not in os.environ:
        return metrics.registry
    MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
    return registry


class ProcessMetrics:
    """Copies the usual `process_` figures to the shared folder, which prometheus-client does not do itself."""

    def __init__(self) -> None:
        self._source = ProcessCollector(registry=None)
        self._cpu = Counter("process_cpu_seconds", "CPU time of all workers.", registry=None)
        self._cpu_so_far = 0.0
        self._gauges = {
            name: Gauge(name, "The sum over all workers.", registry=None, multiprocess_mode="livesum")
            for name in ("process_resident_memory_bytes", "process_virtual_memory_bytes", "process_open_fds")
        }

    def update(self) -> None:
        for family in self._source.collect():
            value = family.samples[0].value
            if family.name == "process_cpu_seconds":
                self._cpu.inc(value - self._cpu_so_far)
                self._cpu_so_far = value
            elif family.name in self._gauges:
                self._gauges[family.name].set(value)
