"""From a run to a case."""

from fastapi import Response

from ...api.bodies import Body
from ...api.deps import Operator, guarded_router
from ...api.problems import documented
from ...core.errors import Conflict
from ..admin import overseen_run
from .capture import case_of
from .cases import Case, Expect

router = guarded_router("admin")


class NewCase(Body):
    name: str | None = None
    expect: Expect | None = None


@router.post("/admin/runs/{run_id}/case", response_model=Case, responses=documented(Conflict))
async def create_case(run_id: str, me: Operator, body: NewCase | None = None) -> Response:
    """One line for a file of cases: its history, input and tool results, and what is expected. Nothing is stored."""
    body = body or NewCase()
    async with me.runtime.database.read() as db:
        stored = await overseen_run(db, run_id, me.principal, me.oversees, "made a case of a run")
    case = await case_of(me.runtime, stored, body.expect)
    case.name = body.name or case.name
    return Response(case.model_dump_json(exclude_defaults=True) + "\n", media_type="application/json")
