"""What a model charges."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from .errors import ConfigurationError
from .messages import USD_DIGITS, Usage


@dataclass(frozen=True, kw_only=True)
class Price:
    """US dollars for a million tokens. Cached tokens cost as `input`, and reasoning as `output`, unless given."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    reasoning: float | None = None
    thousand_calls: float = 0  # a fee on top, whatever their tokens

    def cost_of(self, usage: Usage) -> float:
        millionths = usage.prompt_tokens * self.input + usage.completion_tokens * self.output
        for tokens, rate, counted_at in (
            (usage.cached_tokens, self.cache_read, self.input),
            (usage.cache_write_tokens, self.cache_write, self.input),
            (usage.reasoning_tokens, self.reasoning, self.output),
        ):
            if rate is not None:
                millionths += tokens * (rate - counted_at)
        return round(max(millionths, 0) / 1e6 + self.thousand_calls / 1000, USD_DIGITS)


OwnPrices = Mapping[str, Price | Mapping[str, float]]
"""By the model's name."""


def checked_prices(given: OwnPrices | None, whose: str) -> dict[str, Price]:
    try:
        prices = {name: each if isinstance(each, Price) else Price(**each) for name, each in (given or {}).items()}
    except (AttributeError, TypeError) as error:
        example = "{'openai:gpt-5': Price(input=1.25, output=10)}"
        raise ConfigurationError(f"{whose}: prices is a dict, as in {example}. {error}.") from None
    for name, price in prices.items():
        if not isinstance(name, str):
            raise ConfigurationError(f"{whose}: the keys of prices are models' names, and {name!r} is not one.")
        for what, rate in vars(price).items():
            is_unset = rate is None and what in ("cache_read", "cache_write", "reasoning")
            if not (is_unset or (isinstance(rate, int | float) and 0 <= rate < math.inf)):
                raise ConfigurationError(f"{whose}: the {what} price of {name!r} must be at least 0, not {rate!r}.")
    return prices
