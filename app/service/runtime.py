"""The service's parts, put together, started and stopped."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from ..agent.middleware import Middleware
from ..agent.program import StandIn
from ..agent.runnable import Runnable
from ..agent.services import Services
from ..core.clock import clock
from ..core.errors import Unavailable
from ..core.identity import Principal
from ..core.prices import Price
from ..durable.claims import ClaimLoop
from ..durable.feed import Feed
from ..durable.periodic import PeriodicTask, cancel_all
from ..durable.program import Program
from ..durable.programs import Programs
from ..durable.thread_feed import ThreadFeed
from ..durable.worker import Worker
from ..providers import default_model_name, resolve_model
from ..settings import Settings
from ..store import messages, secrets
from ..store.database import Database
from ..store.migrate import open_database
from .admission import Admission
from .audience import Audience
from .feature import Feature
from .files import Files
from .inputs import Inputs
from .janitor import ROUND_SECONDS, Janitor
from .quotas import Quotas
from .runs import Runs
from .signal_links import SignalLinks
from .threads import Threads

DRAIN_POLL_SECONDS = 0.2
PROBE_SECONDS = 2

F = TypeVar("F", bound=Feature)


@dataclass
class Setup:
    """What the user's code has declared."""

    agents: Mapping[str, Runnable] = field(default_factory=dict)  # none in a Python program that serves nothing
    features: Sequence[type[Feature]] = ()
    middleware: Sequence[Middleware] = ()
    deps: Any = None
    prices: Mapping[str, Price] = field(default_factory=dict)
    declared: Sequence[object] = ()  # such as schedules and webhooks; each feature takes those of its own class


class Runtime:
    """The one door: HTTP, the protocols and Python all start, continue and cancel runs through `runs`."""

    def __init__(self, settings: Settings, database: Database, setup: Setup, link_secret: str) -> None:
        self.link_secret = link_secret
        self.settings, self.database, self.setup, self.agents = settings, database, setup, setup.agents
        self.audience = Audience(setup.agents.values(), setup.middleware)
        self.is_server = bool(setup.agents)
        self.default_model = resolve_model(settings.model or default_model_name())
        self.quotas = Quotas(settings, database, by_default=self.is_server)
        self.files = Files(settings, database, self.quotas)
        self.signal_links = SignalLinks(settings, link_secret)
        self.features: list[Feature] = []
        # Given each named user who makes a request, and whether that tells their roles. A feature sets it.
        self.on_caller: Callable[[Principal, bool], None] = lambda _principal, _tells_roles: None
        self.services = Services(
            database,
            self.default_model,
            self.files.of_thread,
            self.quotas.wait_and_check_tokens,
            lambda owner: database.read_patiently(partial(self.quotas.check_waiting, owner=owner)),
            lambda run_id: database.read_patiently(partial(messages.between, transcript=run_id)),
            self.signal_links.url,
            setup.middleware,
            self.features,
            setup.deps,
            setup.prices,
        )
        self.feed = Feed(database)
        self.thread_feed = ThreadFeed(database, self.feed)
        self._programs: dict[str, Program] = {}
        self.worker = Worker(
            settings, database, self.feed, Programs(self._served, StandIn(self.services), settings.lease_seconds)
        )
        self._claims = ClaimLoop(settings, database, self.worker)
        inputs = Inputs(settings, database, self.services)
        self.threads = Threads(settings, database, self.files, inputs, self.features, self.quotas)
        admission = Admission(settings, database, self.quotas, self.files, inputs, self.worker, self.features)
        self.runs = Runs(
            database, admission, self.worker, self.feed, self.files, self.quotas, inputs, self.agents, self.audience
        )
        for feature in setup.features:
            self.features.append(feature(self))
        self.worker.observers += [each.on_rest for each in self.features if type(each).on_rest is not Feature.on_rest]

    def feature(self, kind: type[F]) -> F:
        return next(each for each in self.features if isinstance(each, kind))

    def _served(self) -> Mapping[str, Program]:
        if not self._programs.keys() >= self.agents.keys() or not self._programs:
            self._programs = {program.name: program for feature in self.features for program in feature.programs}
            self._programs |= {name: agent.program(self.services) for name, agent in self.agents.items()}
        return self._programs

    async def check_ready(self) -> None:
        """Raises `Unavailable` unless this process can take runs."""
        worker = self.worker
        if worker.stopping:
            raise Unavailable("This replica is stopping.", code="shutting_down")
        with suppress(TimeoutError):
            async with asyncio.timeout(PROBE_SECONDS):
                if worker.lease.is_failing:
                    await worker.lease.renew()
                if outage := worker.writer.outage:
                    raise Unavailable(outage.detail, code=outage.code)
                if await self.database.is_reachable():
                    return
        raise Unavailable("The database does not answer.", code="database_unavailable")

    async def _listen(self) -> float:
        await self.database.driver.listen(
            lambda topic: (self.feed.poller if topic == "events" else self._claims.task).wake()
        )
        return 1

    async def drain(self) -> None:
        """Hand the runs over. Requests that wait for a result go on waiting, if another replica can bring it."""
        deadline = asyncio.get_running_loop().time() + self.settings.shutdown_seconds
        await self._hand_over()
        with suppress(TimeoutError, Unavailable):
            async with asyncio.timeout_at(deadline):
                while self.feed.waits and self.agents.keys() & await self.worker.lease.served_anywhere():
                    await asyncio.sleep(DRAIN_POLL_SECONDS)
        self.feed.close(waits=True)

    async def _hand_over(self) -> None:
        if not self.worker.stopping:
            await self.worker.stop()
            await cancel_all([self._heartbeat])
            await self.worker.lease.leave()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.worker.lease.join()
        janitor = PeriodicTask(Janitor(self.settings, self.database, self.files).tidy, retry_seconds=ROUND_SECONDS)
        loops = self.worker.writer, self._claims.task, self.feed.poller, janitor, PeriodicTask(self._listen)
        self._heartbeat = asyncio.create_task(self.worker.lease.heartbeat.run())
        tasks = [asyncio.create_task(each.run()) for each in loops]
        tasks += [asyncio.create_task(task.run()) for feature in self.features for task in feature.periodic]
        timed = [self._claims.task, *(task for feature in self.features for task in feature.periodic)]
        clock.listeners.add(on_jump := partial(_call_soon, asyncio.get_running_loop(), timed))
        try:
            yield
        finally:
            clock.listeners.discard(on_jump)
            await self._hand_over()
            self.feed.close(waits=True)
            await cancel_all([self._heartbeat, *tasks])


def _call_soon(loop: asyncio.AbstractEventLoop, tasks: Sequence[PeriodicTask]) -> None:
    with suppress(RuntimeError):  # the loop was closed under its runtime
        for task in tasks:
            loop.call_soon_threadsafe(task.wake)


async def prepare(runtime: Runtime, runnable: Runnable) -> None:
    """Raises `ConfigurationError`, before anything is stored, for a model that cannot be called."""
    for agent in runnable.team():
        runtime.services.keep(agent.runner.sources)
        for model in filter(None, (agent.model_for(None, runtime.default_model), *agent.named_models())):
            await runtime.services.prepare(model)


@asynccontextmanager
async def open_runtime(settings: Settings, setup: Setup) -> AsyncIterator[Runtime]:
    async with AsyncExitStack() as stack:
        database = await open_database(settings)
        stack.push_async_callback(database.driver.close)
        async with database.transaction() as db:
            runtime = Runtime(settings, database, setup, await secrets.get_or_create(db, "links"))
        stack.push_async_callback(runtime.files.extractor.aclose)
        stack.push_async_callback(runtime.services.aclose)
        for runnable in setup.agents.values():
            await prepare(runtime, runnable)
        team = {agent for runnable in setup.agents.values() for agent in runnable.team()}
        await asyncio.gather(*(agent.runner.available() for agent in team))
        for feature in runtime.features:
            await feature.start()
            stack.push_async_callback(feature.stop)
        await stack.enter_async_context(runtime.running())
        yield runtime
