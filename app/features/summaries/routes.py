"""Reading a thread's summary."""

from ...api.deps import Me, guarded_router
from . import Summaries, ThreadSummary

router = guarded_router("threads")


@router.get("/threads/{thread_id}/summary")
async def get_summary(thread_id: str, me: Me) -> ThreadSummary:
    """What models are sent in place of the thread's first messages."""
    return await me.runtime.feature(Summaries).of_thread(me.owner, thread_id)
