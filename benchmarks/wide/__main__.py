"""What each feature costs, at an ordinary size and at ten times that: python -m benchmarks.wide [SECTION ...]

Needs Linux, the development dependencies, PostgreSQL and MariaDB.
"""

import argparse
import time

from . import auth, clients, features, runs, scale, tenants, threads
from .stage import stage

SECTIONS = {
    "interfaces": runs.by_interface,
    "clients": clients.beside_native,
    "backends": runs.by_store_and_format,
    "decisions": runs.decisions,
    "autoresearch": runs.autoresearch,
    "features": features.by_store,
    "threads": threads.by_store,
    "scale": scale.listing,
    "auth": auth.by_credential,
    "tenants": tenants.by_model,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    chosen = parser.parse_args().sections
    if unknown := set(chosen) - SECTIONS.keys():
        parser.error(f"there is no section {min(unknown)!r}")

    began = time.monotonic()
    print("Medians in milliseconds: the CPU time of Treadle's processes, and in brackets the wall time, which includes")
    print("the client, the mock provider and the database.\n")
    with stage() as on:
        for name in chosen:
            print(SECTIONS[name](on), end="\n\n", flush=True)
    print(f"Measured in {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    main()
