"""The runtime's parts, put together, started and stopped."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from ..agent.spec import AgentSpec
from ..core.errors import Unavailable
from ..providers import default_model_name, resolve_model
from ..settings import Settings
from ..store.database import Database
from ..store.migrate import open_database
from .admission import Admission
from .feed import Feed
from .files import Files
from .janitor import ROUND_SECONDS, Janitor
from .loader import Loader
from .quotas import Quotas
from .routine import Routine, cancel_all
from .runs import Runs
from .threads import Threads
from .worker import Worker
from .writer import Writer

DRAIN_POLL_SECONDS = 0.2


class Runtime:
    def __init__(self, settings: Settings, database: Database, agents: Mapping[str, AgentSpec]) -> None:
        """`agents` are those whose runs this process takes up, whoever started them."""
        self.settings, self.database, self.agents = settings, database, agents
        self.default_model = resolve_model(settings.model or default_model_name())
        self.quotas = Quotas(settings, database, by_default=bool(agents))
        self.files = Files(settings, database, self.quotas)
        self.threads = Threads(settings, database, self.files)
        self.feed = Feed(database)
        self._writer = Writer(database)
        loader = Loader(self._writer, self.quotas, self.files, self.default_model)
        self.worker = Worker(settings, database, self.feed, loader, agents)
        admission = Admission(settings, database, self.quotas, self.files, loader, self._writer, self.worker)
        self.runs = Runs(database, admission, self.worker, self.feed, self.files, self.quotas)

    async def _listen(self) -> float:
        routines = {"events": self.feed.poller, "runs": self.worker.surveyor}
        await self.database.driver.listen(lambda topic: routines.get(topic, self.worker.surveyor).wake())
        return 1

    async def drain(self) -> None:
        """Hand the runs over. Requests that wait for a result go on waiting, if another replica can bring it."""
        deadline = asyncio.get_running_loop().time() + self.settings.shutdown_seconds
        await self._hand_over()
        with suppress(TimeoutError, Unavailable):
            async with asyncio.timeout_at(deadline):
                while self.feed.waits and self.agents.keys() & await self.worker.presence.served_agents():
                    await asyncio.sleep(DRAIN_POLL_SECONDS)
        self.feed.close(waits=True)

    async def _hand_over(self) -> None:
        if not self.worker.stopping:
            await self.worker.stop()
            await cancel_all([self._heartbeat])
            await self.worker.presence.leave()

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        await self.worker.presence.join()
        janitor = Routine(Janitor(self.settings, self.database, self.files).tidy, retry_seconds=ROUND_SECONDS)
        jobs = self._writer, self.worker.surveyor, self.feed.poller, janitor, Routine(self._listen)
        self._heartbeat = asyncio.create_task(self.worker.presence.heartbeat.run())
        tasks = [asyncio.create_task(job.run()) for job in jobs]
        try:
            yield
        finally:
            await self._hand_over()
            self.feed.close(waits=True)
            await cancel_all([self._heartbeat, *tasks])


@asynccontextmanager
async def open_runtime(settings: Settings, agents: Mapping[str, AgentSpec]) -> AsyncIterator[Runtime]:
    async with AsyncExitStack() as stack:
        database = await open_database(settings)
        stack.push_async_callback(database.driver.close)
        runtime = Runtime(settings, database, agents)
        stack.push_async_callback(runtime.files.extractor.aclose)

        team = {member for agent in agents.values() for member in agent.team()}
        models = {
            model for agent in team for model in (agent.model_for(None, runtime.default_model), *agent.named_models())
        }
        for model in models:
            await model.prepare()
            stack.push_async_callback(model.aclose)
        for agent in team:
            stack.push_async_callback(agent.runner.aclose)
        await asyncio.gather(*(agent.runner.available() for agent in team))

        await stack.enter_async_context(runtime._running())
        yield runtime
