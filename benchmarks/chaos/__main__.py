"""Drives runs over two replicas while they are killed, frozen and replaced, and their database fails.

    python -m benchmarks.chaos [--runs 1000] [--seed 1] [--lease 2] [--sqlite] [--sabotage] [--only storm|timings]

It starts all that it needs on loopback, and exits with 1 if a promise of docs/durability.md was broken. With
--sabotage it breaks each promise itself, and exits with 1 if a check did not notice.
"""

import argparse
import signal
import sys
from contextlib import ExitStack

from .cluster import Cluster
from .storm import storm
from .timings import timings


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lease", type=float, default=2, help="seconds")
    parser.add_argument("--only", choices=["storm", "timings"])
    parser.add_argument("--sabotage", action="store_true", help="break promises, to show that the checks notice")
    parser.add_argument("--sqlite", action="store_true", help="the storm alone, with both replicas on one file")
    options, kept = parser.parse_args(), True
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    with ExitStack() as stack:
        cluster = Cluster(stack, "sqlite" if options.sqlite else "postgres", options.lease)
        if options.only != "timings":
            kept = storm(cluster, options.runs, options.seed, options.sabotage)
        if options.only != "storm" and not options.sqlite:
            timings(cluster)
        tracebacks = [log.read_text() for log in cluster.folder.glob("replica-*.log") if "Traceback" in log.read_text()]
        print(*(text[text.index("Traceback") :][:4000] for text in tracebacks), sep="\n", end="", file=sys.stderr)
    sys.exit(0 if kept and not tracebacks else 1)


if __name__ == "__main__":
    main()
