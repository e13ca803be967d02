"""Rating an answer."""

from typing import Any

from pydantic import Field, field_validator

from ...api.bodies import Body
from ...api.deps import Me, guarded_router
from ...core.messages import Feedback, Message, Rating
from . import set_feedback

router = guarded_router("feedback")

PATH = "/threads/{thread_id}/messages/{message_id}/feedback"


class NewFeedback(Body):
    rating: Rating
    comment: str | None = Field(default=None, max_length=10_000)

    @field_validator("rating", mode="before")
    @classmethod
    def _is_no_boolean(cls, rating: Any) -> Any:
        """`true` would pass for 1 while `false` was refused."""
        return str(rating) if isinstance(rating, bool) else rating


@router.put(PATH)
async def put_feedback(thread_id: str, message_id: str, body: NewFeedback, me: Me) -> Message:
    """Rates an assistant's message, in place of any earlier rating."""
    feedback = Feedback(rating=body.rating, comment=body.comment)
    return me.links.message(await set_feedback(me.runtime.database, me.owner, thread_id, message_id, feedback))


@router.delete(PATH, status_code=204)
async def delete_feedback(thread_id: str, message_id: str, me: Me) -> None:
    """Safe to repeat."""
    await set_feedback(me.runtime.database, me.owner, thread_id, message_id, None)
