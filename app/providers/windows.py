"""Context windows, from genai-prices.

Its table would take the interpreter from the runs for a moment, and then stay in memory, for the sake of one number. So
this file is also a program, which a child process runs once for each model.
"""

import logging
import subprocess
import sys
import threading
from concurrent.futures import Future
from functools import lru_cache

log = logging.getLogger(__name__)

_one_at_a_time = threading.Lock()


def known_window(provider: str, model: str) -> int | None:
    """Never waits: the answer is `None` until the look-up, which the first call starts, has ended."""
    window = _look_up(provider, model)
    return window.result() if window.done() else None


@lru_cache(maxsize=1024)
def _look_up(provider: str, model: str) -> Future[int | None]:
    window: Future[int | None] = Future()
    threading.Thread(target=lambda: window.set_result(_ask_a_child(provider, model)), daemon=True).start()
    return window


def _ask_a_child(provider: str, model: str) -> int | None:
    command = [sys.executable, "-P", __file__, provider, model]
    try:
        with _one_at_a_time:
            child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=120)
        return int(child.stdout) or None
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        log.warning("The context window of %r could not be looked up: %s", model, error)
        return None


def _listed_window(provider: str, model: str) -> int:
    from genai_prices import Usage, calc_price

    try:
        return calc_price(Usage(), model, provider_id=provider).model.context_window or 0
    except LookupError:
        return 0


if __name__ == "__main__":
    print(_listed_window(*sys.argv[1:]))
