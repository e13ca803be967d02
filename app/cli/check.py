"""`treadle check`."""

import asyncio
from collections.abc import Awaitable
from contextlib import aclosing

import typer

from ..api.service import Service
from ..attachments import open_blobs
from ..core.errors import ConfigurationError, ModelError, TreadleError
from ..core.messages import Message
from ..core.models import Deltas, Model, ModelRequest
from ..features.search import resolve_embedder
from ..providers import default_model_name, resolve_model
from ..providers.remote import RemoteModel
from ..settings import Settings
from ..store.database import Database
from ..store.drivers import driver_for
from ..store.migrate import known_revisions, stored_revision
from ..store.schema import VERSION_TABLE
from .agents_file import AgentsFile, load_app

MODEL_SECONDS = 60
MODEL_FIXES = {
    "provider_auth": "Check the provider's key, in the environment or in .env.",
    "provider_unavailable": "Check the provider's address, and that this machine can reach it.",
}
EMBEDDING_FIX = "Check TREADLE_EMBEDDING_MODEL, and its provider's key and address."
OTHER_MODEL_FIX = "Check the model's name and options, and your account with the provider."


def check(file: AgentsFile = None) -> None:
    """Load the agents, and try the database, the file store and each model. Each hosted model is called once."""
    passed = [asyncio.run(_check_service(service)) for service in load_app(file).services]
    if not all(passed):
        raise typer.Exit(1)


async def _check_service(service: Service) -> bool:
    settings = service.settings
    print(f"ok      Agents: {', '.join(service.agents)}")
    passed = [await _report("Database", _try_database(settings)), await _report("Files", _try_files(settings))]
    default = resolve_model(settings.model or default_model_name())
    team = [member for agent in service.agents.values() for member in agent.team()]
    for model in dict.fromkeys(
        m for agent in team for m in (agent.model_for(None, default), *agent.named_models()) if m
    ):
        passed.append(await _report(f"Model {model.name}", _try_model(model)))
    if name := settings.embedding_model:
        passed.append(await _report(f"Embedding model {name}", _try_embedding_model(name)))
    return all(passed)


async def _report(subject: str, attempt: Awaitable[str]) -> bool:
    try:
        print(f"ok      {subject}: {await attempt}", flush=True)
    except TreadleError as error:
        print(f"FAILED  {subject}: {error.detail}", flush=True)
        return False
    return True


async def _try_database(settings: Settings) -> str:
    """It does not migrate, since an older release may be running on the database."""
    driver = driver_for(settings)
    try:
        await driver.open()
        try:
            if revision := await stored_revision(Database(driver)):
                async with driver.connect(transaction=True) as connection:  # fails where it is read-only
                    await connection.execute(f"UPDATE {VERSION_TABLE} SET version_num = version_num", ())
        finally:
            await driver.close()
    except Exception as error:
        cause = str(error).rstrip(".") or type(error).__name__
        fix = "Check TREADLE_DATABASE_URL, or TREADLE_DATA_DIR for SQLite, and that the database takes writes."
        raise ConfigurationError(f"{driver.label}: {cause}. {fix}") from error
    if revision and revision not in known_revisions():
        raise ConfigurationError(f"{driver.label} has schema {revision}, from a newer release. Upgrade Treadle.")
    return driver.label + ("" if revision == known_revisions()[-1] else ", to be migrated at the next start")


async def _try_files(settings: Settings) -> str:
    await open_blobs(settings).check()
    return f"bucket {settings.s3_bucket}" if settings.s3_bucket else str(settings.data_dir.absolute())


async def _try_model(model: Model) -> str:
    async with aclosing(model):
        await model.prepare()
        if not isinstance(model, RemoteModel):
            return "ready"
        request = ModelRequest(system="", messages=[Message(role="user", content="Say OK.")])
        try:
            async with asyncio.timeout(MODEL_SECONDS):
                await model.respond(request, Deltas(text=lambda _: None, reasoning=lambda _: None))
        except TimeoutError:
            raise ConfigurationError(f"No answer in {MODEL_SECONDS} s. {MODEL_FIXES['provider_unavailable']}") from None
        except ModelError as error:
            fix = MODEL_FIXES.get(error.code, OTHER_MODEL_FIX)
            cause = error.detail.removeprefix(f"{model.name}: ").rstrip(".")
            raise ConfigurationError(f"{cause}. {fix}") from error
    return "it answers"


async def _try_embedding_model(name: str) -> str:
    embedder = resolve_embedder(name)
    try:
        (vector,), _ = await embedder.embed(["Hello."])
    except TreadleError as error:
        raise ConfigurationError(f"{error.detail.rstrip('.')}. {EMBEDDING_FIX}") from error
    return f"it gives vectors of {len(vector)} numbers"
