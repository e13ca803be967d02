"""A model's context window and prices, from genai-prices.

Its table would take the interpreter from the runs for a moment, and then stay in memory, for the sake of a few numbers.
So this file is also a program, which a child process runs once for each model.
"""

import json
import logging
import subprocess
import sys
import threading
from concurrent.futures import Future
from functools import lru_cache
from typing import Any, NamedTuple

log = logging.getLogger(__name__)

_one_at_a_time = threading.Lock()

_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "reasoning": "output_reasoning_mtok",
    "thousand_calls": "requests_kcount",
}


class Tariff(NamedTuple):
    """The fields of a `Price`, and when they apply."""

    rates: dict[str, float]
    least_prompt_tokens: int = 0
    first_day: str = ""
    hours: tuple[str, str] | None = None  # in UTC, and possibly across midnight


class Listing(NamedTuple):
    window: int | None = None
    tariffs: tuple[Tariff, ...] = ()  # the last one that applies is charged


def known_window(provider: str, model: str) -> int | None:
    """Never waits: the answer is `None` until the look-up, which the first call starts, has ended."""
    listing = look_up(provider, model)
    return listing.result().window if listing.done() else None


@lru_cache(maxsize=1024)
def look_up(provider: str, model: str) -> Future[Listing]:
    listing: Future[Listing] = Future()
    listing.set_running_or_notify_cancel()  # so that one run's cancel does not cancel it for all
    threading.Thread(target=lambda: listing.set_result(_ask_a_child(provider, model)), daemon=True).start()
    return listing


def _ask_a_child(provider: str, model: str) -> Listing:
    command = [sys.executable, "-P", __file__, provider, model]
    try:
        with _one_at_a_time:
            child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=120)
        window, tariffs = json.loads(child.stdout)
        return Listing(window, tuple(map(Tariff._make, tariffs)))
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        log.warning("The prices and context window of %r could not be looked up: %s", model, error)
        return Listing()


# What the child does


def _listing(provider: str, model: str) -> Listing:
    from genai_prices import Usage, calc_price

    try:
        listed = calc_price(Usage(), model, provider_id=provider).model
    except LookupError:
        return Listing()
    if not isinstance(listed.prices, list):
        return Listing(listed.context_window, tuple(_tariffs(listed.prices)))
    first, *later = listed.prices  # the first applies whenever no other does
    tariffs = _tariffs(first.prices) + [tariff for each in later for tariff in _tariffs(each.prices, each.constraint)]
    return Listing(listed.context_window, tuple(tariffs))


def _tariffs(prices: Any, when: Any = None) -> list[Tariff]:
    """One for each length of prompt at which a rate changes."""
    if str(prices) and prices.input_mtok is None and prices.output_mtok is None:
        return []  # it is not free, and not charged by the token
    rates = {ours: rate for ours, theirs in _RATES.items() if (rate := getattr(prices, theirs)) is not None}
    steps = sorted({0, *(tier.start + 1 for rate in rates.values() for tier in getattr(rate, "tiers", ()))})
    first_day = str(getattr(when, "start_date", ""))
    hours = (f"{when.start_time:%H:%M:%S}", f"{when.end_time:%H:%M:%S}") if hasattr(when, "start_time") else None
    return [
        Tariff(
            {"input": 0, "output": 0} | {name: _at(rate, step) for name, rate in rates.items()}, step, first_day, hours
        )
        for step in steps
    ]


def _at(rate: Any, prompt_tokens: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if prompt_tokens > tier.start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))


if __name__ == "__main__":
    print(json.dumps(_listing(*sys.argv[1:])))
