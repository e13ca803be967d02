"""Python's cycle collector stops every stream while it works, for 0.1 s or more if it walks the whole heap."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

THRESHOLDS = 3000, 5, 50  # a burst of a thousand new streams passes without a full collection


@contextmanager
def short_pauses() -> Iterator[Callable[[], None]]:
    """Make full collections rare. Gives a function to call after start-up, which sets aside all that was loaded."""
    before = gc.get_threshold()
    gc.set_threshold(*THRESHOLDS)
    try:
        yield gc.freeze
    finally:
        gc.set_threshold(*before)
        gc.unfreeze()
