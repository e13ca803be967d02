"""What a tenant's principal and model add to a chat run, with 1,000 tenants."""

from collections.abc import Iterator
from itertools import cycle
from statistics import median

from tests.security.people import SECRET, bearer, token

from .agents import TENANT_KEYS
from .meter import Cost, expect, measure, table
from .model import words
from .stage import Service, Stage

RUNS, ROUNDS, WORDS = 5, 15, 200
AGENTS = {"One model for all": "plain-chat", "An async function": "tenants-async", "A plain function": "tenants-sync"}


def cost(service: Service, agent: str, callers: Iterator[dict[str, str]]) -> Cost:
    def chat() -> None:
        for _ in range(RUNS):
            events = service.api.streamed(f"do say {WORDS}", agent=agent, headers=next(callers))
            expect(events[-1].data["content"], words(WORDS))

    return Cost(*(ms / RUNS for ms in measure(service.process, lambda: chat)))


def by_model(on: Stage) -> str:
    """Each caller has signed in before, as is so for all but the first of a session's requests."""
    users = [bearer(token(sub=name)) for name in TENANT_KEYS]
    members = [bearer(token(org=name, roles=["clerk"])) for name in TENANT_KEYS]
    with on.new_service("SQLite", jwt_secret=SECRET, jwt_tenant_claim="org", jwt_roles_claim="roles") as service:
        for headers in users + members:
            service.api.get("/usage", headers=headers)
        callers = {name: cycle(members if "function" in name else users) for name in AGENTS}
        rounds = [{name: cost(service, agent, callers[name]) for name, agent in AGENTS.items()} for _ in range(ROUNDS)]

    def row(name: str) -> list[object]:
        added = median(each[name].cpu_ms / each["One model for all"].cpu_ms - 1 for each in rounds)  # against drift
        return [name, Cost(*map(median, zip(*(each[name] for each in rounds), strict=True))), f"{added:.1%}"]

    return table("1,000 tenants", ["A chat run", "CPU added"], map(row, AGENTS))
