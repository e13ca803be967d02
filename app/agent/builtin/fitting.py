"""Making a request fit a model's limit, and learning that limit from an overflow."""

import re
from dataclasses import replace

from ...core.errors import ModelError
from .window import MAX_EXCERPT_DIVISOR, NEAR, RECENT, TRIMMED, View

ROOM_FOR_INPUT = 0.85  # of a context window; the rest is for the answer, and for our estimate's error
_STATED_LIMIT = re.compile(
    r"(?:context (?:length|size|window) (?:is|of)|model length of|token limit:|tokens >|must be <=) \(?(\d{3,})"
)


def fitted(view: View, limit: int) -> View:
    """Each cut goes well below the limit, so that the next requests begin as this one does."""
    if view.size > limit:
        view = _with_last_exchange_fitting(view, limit)
    if view.can_recall and view.size > NEAR * limit:
        cleared = _moved(view, cleared=max(view.window.cleared, view.start_of_last(RECENT * limit)))
        if cleared.size <= TRIMMED * limit or view.size > limit:
            view = cleared
    if view.size > limit:
        fixed = _least(view).size - sum(map(view.size_of, _least(view).recent))
        view = _moved(view, start=view.start_of_last(TRIMMED * (limit - fixed)))
    if view.size > limit:
        view = _least(view)
    return view


def _with_last_exchange_fitting(view: View, limit: int) -> View:
    """What is always sent is made to fit by shorter excerpts, and failing that by doing without the summary."""
    shorter = view
    while _least(view).size > limit and shorter.excerpt_divisor < MAX_EXCERPT_DIVISOR:
        shorter = replace(shorter, excerpt_divisor=shorter.excerpt_divisor * 4)
        if _least(shorter).size < _least(view).size:
            view = shorter
    without = replace(view, shows_summary=False)
    return without if _least(view).size > limit >= _least(without).size else view


def _least(view: View) -> View:
    return _moved(view, start=view.start_of_last(0))


def _moved(view: View, **changes: int) -> View:
    return replace(view, window=view.window.model_copy(update=changes))


def after_overflow(view: View, error: ModelError, model: str, context_window: int | None) -> View | None:
    """A smaller view, whose window has the limit that was learnt. `None` if nothing more can go."""
    limit = _likely_limit(view, error, model, context_window)
    smaller = fitted(_moved(view, limit=limit), limit)
    if smaller.size >= view.size:
        smaller = replace(smaller, shows_summary=False)
    return smaller if smaller.size < view.size else None


def _likely_limit(rejected: View, error: ModelError, model: str, context_window: int | None) -> int:
    """It errs low, since a second rejection costs the user a wait, and a summary makes up for what is left out."""
    size, stated = rejected.size, _STATED_LIMIT.search(error.detail)
    if context_window := int(stated[1]) if stated else context_window:
        return int(min(ROOM_FOR_INPUT * context_window, 0.7 * size))
    if rejected.window.limit:
        return size // 2
    sent = rejected.messages
    answered = [index for index, each in enumerate(sent) if each.metrics and each.metrics.model == model]
    if not answered:
        return size // 8
    accepted = rejected.overhead + sum(map(rejected.size_of, sent[: answered[-1]]))
    return int(max(0.9 * accepted, size / 4))
