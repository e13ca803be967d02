"""Two replicas on one database. A client's requests go to each in turn, as with no sticky sessions."""

from contextlib import ExitStack
from uuid import uuid4

import pytest
from pydantic import BaseModel

from tests.protocols.agents import KEY, Obedient, support, trip
from tests.support.service import serving
from treadle import Agent, Middleware, Refuse, Settings, WorkflowContext, create_app, workflow


class Polite(Middleware):
    async def on_input(self, ctx, message):
        if "rude" in message.content:
            raise Refuse("Mind your words.")
        return message


class Total(BaseModel):
    total: int


@workflow
async def add_up(ctx: WorkflowContext, a: int, b: int) -> Total:
    """Add."""
    return Total(total=a + b)


@workflow
async def echo_id(ctx: WorkflowContext, run_id: str) -> list[str]:
    return [run_id]


@workflow
async def await_parcel(ctx: WorkflowContext) -> str:
    return await ctx.wait_for("parcel")


@pytest.fixture(scope="package", params=["sqlite", "postgres", "mariadb"])
def replicas(request, tmp_path_factory):
    folder, is_shared = tmp_path_factory.mktemp("agent_protocols"), request.param != "sqlite"
    database = {"database_url": request.getfixturevalue(request.param).new_database()} if is_shared else {}
    settings = Settings(data_dir=folder, api_keys=[KEY], _env_file=None, **database)
    payroll = Agent(name="payroll", model=Obedient(), allow=lambda user: "hr" in user.roles)
    served = [support(), trip, add_up, echo_id, await_parcel, payroll]
    with ExitStack() as stack:
        apps = [create_app(served, settings=settings, middleware=[Polite()]) for _ in range(1 + is_shared)]
        yield [stack.enter_context(serving(app)) for app in apps]


@pytest.fixture
def api(replicas):
    """The native API, as a new user."""
    replicas[0].headers.update({"Authorization": f"Bearer {KEY}", "X-User-Id": uuid4().hex, "X-Tenant-Id": "acme"})
    replicas[0].ports = [replica.base_url.port for replica in replicas]
    return replicas[0]
