"""`create_app`: agents in, an ASGI app out."""

from collections.abc import Iterable

from fastapi import FastAPI

from .agent.hooks import checked_middleware
from .agent.middleware import Middleware
from .agent.runnable import Runnable
from .agent.spec import AgentSpec
from .api.app import TreadleApp
from .api.auth import Access, Authenticate
from .api.service import Lifespan, Service
from .core.errors import ConfigurationError
from .core.prices import OwnPrices, checked_prices
from .features import FEATURES
from .features.schedules import Schedule
from .features.webhooks import Webhook
from .service.runtime import Setup
from .settings import Settings
from .tools.builtin import calculator, current_time, write_file


def create_app(
    agents: Iterable[Runnable] | None = None,
    *,
    settings: Settings | None = None,
    authenticate: Authenticate | None = None,
    middleware: Iterable[Middleware] = (),
    lifespan: Lifespan | None = None,
    schedules: Iterable[Schedule] = (),
    webhooks: Iterable[Webhook] = (),
    prices: OwnPrices | None = None,
) -> FastAPI:
    """The service, to run or to mount in another app.

    Args:
        agents: By default, a built-in assistant.
        settings: By default, read from the environment and `.env`.
        authenticate: Your own authentication: from a request to a `Principal`, a user's id, or `None`.
        middleware: For every agent, outside its own.
        lifespan: Opens what tools share, such as a database pool. What it yields is `ctx.deps`.
        schedules: Runs that start by the clock.
        webhooks: Addresses that are told of events, besides the one in the settings.
        prices: Your own, by the model's name, for models that are not listed or that you get cheaper.
    """
    if not isinstance(settings := settings or Settings(), Settings):
        raise ConfigurationError(f"create_app takes settings=Settings(...), not a {type(settings).__name__}.")
    served = _by_name([built_in_assistant()] if agents is None else agents)
    setup = Setup(served, FEATURES, checked_middleware(middleware, "create_app"))
    setup.declared = [*_all_of(Schedule, schedules), *_all_of(Webhook, webhooks)]
    setup.prices = checked_prices(prices, "create_app")
    return TreadleApp(Service(settings, setup, Access(settings, authenticate), lifespan))


def built_in_assistant() -> AgentSpec:
    return AgentSpec(
        description="Reads your files, calculates, writes a file once you approve, sets reminders and remembers you.",
        instructions="You are a helpful assistant.",
        tools=[calculator, current_time, write_file],
        memory=True,
        scheduling=True,
    )


def _all_of(kind: type, given: object) -> list[object]:
    found = list(given) if isinstance(given, Iterable) else [None]
    if not all(isinstance(each, kind) for each in found):
        raise ConfigurationError(f"create_app takes {kind.__name__.lower()}s as a list of {kind.__name__} objects.")
    return found


def _by_name(agents: Iterable[Runnable]) -> dict[str, Runnable]:
    if isinstance(agents, Runnable | str):
        raise ConfigurationError(f"create_app takes a list of Agent objects, not {agents!r}.")
    served: dict[str, Runnable] = {}
    for agent in agents:
        if not isinstance(agent, Runnable):
            raise ConfigurationError(f"create_app takes a list of Agent objects, and {agent!r} is not one.")
        if agent.is_served and served.setdefault(agent.name, agent) is not agent:
            raise ConfigurationError(f"Two agents are named {agent.name!r}. Give each its own name=.")
    if not served:
        raise ConfigurationError('There is no agent to serve. Define an Agent whose mode is not "member".')
    return served
