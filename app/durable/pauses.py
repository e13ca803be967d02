"""Each pause lists all the calls that still wait. Where they are decided one by one, that list is stored only once."""

import hashlib

from ..core.encoding import to_json, to_json_text
from ..core.runs import RunState
from ..store.quotes import CALLS_STEP, Quote
from .journal import Journal

FEWEST_CALLS = 4  # fewer cost less to repeat than to refer to


def quote_pending(journal: Journal, state: RunState) -> list[Quote]:
    """For the event of a root run that is about to rest in this state."""
    pending, progress = state.run.pause.pending if state.run.pause else [], state.progress
    if len(pending) < FEWEST_CALLS:
        progress.listed_calls = []
        return []
    calls = [to_json(call) for call in pending]
    digests = [hashlib.blake2b(call, digest_size=8).hexdigest() for call in calls]
    waiting = set(digests)
    if [each for each in progress.listed_calls if each in waiting] != digests:
        progress.listed_calls, progress.call_lists = digests, progress.call_lists + 1
        body = to_json_text({"calls": [call.decode() for call in calls]})
        journal.save_step(journal.claim.root, CALLS_STEP.format(progress.call_lists), body)
    mask = sum(1 << index for index, each in enumerate(progress.listed_calls) if each in waiting)
    return [Quote("calls", f"{mask:x}", progress.call_lists, b",".join(calls))]
