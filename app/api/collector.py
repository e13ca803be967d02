"""Python's cycle collector stops every stream while it works, for 0.1 s or more if it walks the whole heap."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

THRESHOLDS = 3000, 5, 50  # a burst of a thousand new streams passes without a full collection


@contextmanager
def short_pauses() -> Iterator[None]:
    """Set aside all that start-up has loaded, and make full collections rare."""
    before = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(*THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*before)
        gc.unfreeze()
