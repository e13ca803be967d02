"""A thread's tasks. Each is a run, so the routes of runs read, follow and cancel it."""

from ...api.deps import Cursor, Limit, Me, guarded_router
from ...core.pages import Page
from ...core.runs import Run

router = guarded_router("tasks")


@router.get("/threads/{thread_id}/tasks")
async def list_tasks(thread_id: str, me: Me, limit: Limit = 50, cursor: Cursor = None) -> Page[Run]:
    """Newest first."""
    page = await me.runtime.runs.newest(me.owner, thread_id, limit, cursor, members=False, kind="task")
    page.data = list(map(me.links.run, page.data))
    return page
