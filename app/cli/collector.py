"""Tunes Python's garbage collector, which stops every stream for 0.1 s or more when it walks the whole heap.

The settings apply to a whole process, so only `treadle serve`, which owns its process, changes them.
"""

import gc

THRESHOLDS = 3000, 5, 50  # a burst of a thousand new streams passes without a full collection


def shorten_pauses() -> None:
    """Make full collections rare, and leave out of them all that is loaded so far. Call it after start-up."""
    gc.set_threshold(*THRESHOLDS)
    gc.freeze()
