"""Putting a price on a model call."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

from ..core.clock import clock
from ..core.messages import Usage
from ..core.prices import Price
from .listings import Tariff, look_up

LOOK_UP_SECONDS = 30


class Priced(Protocol):
    """A model of any kind. See `Model.priced_as`."""

    name: str

    @property
    def priced_as(self) -> tuple[str, str] | None: ...


class Pricing:
    """One model's prices. Make it before the call, so that a model's first look-up runs beside that call."""

    def __init__(self, model: Priced, *own: Mapping[str, Price]) -> None:
        """The first of `own` that names the model, with or without its provider, wins over the listed price."""
        names = model.name, model.name.partition(":")[2]
        self._own = next((prices[name] for prices in own if prices for name in names if name in prices), None)
        self._listing = look_up(*listed) if not self._own and (listed := model.priced_as) else None

    async def ready(self, seconds: float = LOOK_UP_SECONDS) -> None:
        if self._listing and not self._listing.done():
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(self._listing), seconds)

    def price(self, prompt_tokens: int = 0) -> Price | None:
        """At this moment, for a prompt of that length."""
        if not (self._listing and self._listing.done()):
            return self._own
        applying = (each for each in reversed(self._listing.result().tariffs) if _applies(each, prompt_tokens))
        return next((Price(**tariff.rates) for tariff in applying), None)

    def priced(self, usage: Usage) -> Usage:
        """A model of one's own may have reported the cost itself."""
        if (usage.cost_usd is not None and not self._own) or not (price := self.price(usage.prompt_tokens)):
            return usage
        return usage.model_copy(update={"cost_usd": price.cost_of(usage), "unpriced_tokens": 0})


def _applies(tariff: Tariff, prompt_tokens: int) -> bool:
    if prompt_tokens < tariff.least_prompt_tokens:
        return False
    if not (tariff.first_day or tariff.hours):
        return True
    day, time = clock.now().isoformat(timespec="seconds")[:19].split("T")
    if not tariff.hours:
        return day >= tariff.first_day
    start, end = tariff.hours
    return start <= time < end if start <= end else not end <= time < start
