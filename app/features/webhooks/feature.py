"""Turning what happens into deliveries."""

from collections.abc import Iterable
from datetime import timedelta
from functools import partial
from typing import cast

from ...core.clock import clock
from ...core.encoding import to_json_text
from ...core.errors import ConfigurationError, Conflict
from ...core.records import JsonObject, new_id, now
from ...core.runs import Run, RunState
from ...durable.execution import Execution
from ...durable.periodic import PeriodicTask
from ...service.feature import Feature
from ...service.runtime import Runtime
from ...settings import Settings
from ...store import runs, threads
from ...store.database import Session
from ...store.sql import micros
from ...store.writes import Effect
from . import deliveries, sending
from .deliveries import WebhookDelivery
from .endpoint import EventType, Webhook, WebhookAttempt

RETENTION = timedelta(days=30)  # of a delivery that has ended
TIDY_SECONDS, TIDY_BATCH = 3600, 500


class Webhooks(Feature):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        declared = [each for each in runtime.setup.declared if isinstance(each, Webhook)]
        self.by_name = _by_name([*_from_settings(runtime.settings), *declared])
        self.programs = [sending.Sender(webhook) for webhook in self.by_name.values()]
        self.periodic = [PeriodicTask(self._tidy, retry_seconds=TIDY_SECONDS)] if self.by_name else []

    def on_rest(self, execution: Execution, ending: RunState) -> Effect | None:
        run, claim, event = ending.run, execution.journal.claim, cast(EventType, f"run.{ending.run.status}")
        if run.kind == "system" and run.error and run.agent.startswith(sending.JOB_PREFIX):
            attempt = WebhookAttempt(at=now(), duration_ms=0, error=run.error.message)
            return partial(sending.record, run, attempt, None)
        if run.kind == "system" or ending.config.hidden or not self.wanting(event):
            return None
        return lambda db: add_event(self.runtime, db, event, {"run": run}, owner=claim.owner, thread=claim.thread_uid)

    def wanting(self, event: EventType) -> list[Webhook]:
        return [webhook for webhook in self.by_name.values() if event in webhook.events]

    async def resend(self, delivery_id: str) -> WebhookDelivery:
        """Send it now, under the same id, with a whole new round of retries."""
        async with self.runtime.database.transaction() as db:
            if thread_uid := (await deliveries.get(db, delivery_id)).thread_uid:
                await threads.by_uid(db, thread_uid, lock=True)  # or the new job could outlive it
            row = await deliveries.get(db, delivery_id, lock=True)
            if row.webhook not in self.by_name:
                raise Conflict(f"There is no longer a webhook named {row.webhook!r}.", code="webhook_not_found")
            if row.job_id:
                await runs.drop_job(db, row.job_id)
            await sending.begin_again(db, row)
            delivery = deliveries.load(await deliveries.get(db, delivery_id))
        self.runtime.worker.look_for_runs()
        return delivery

    async def _tidy(self) -> float:
        async with self.runtime.database.transaction() as db:
            count = await deliveries.expire(db, micros(clock.now() - RETENTION), TIDY_BATCH)
        return 0 if count == TIDY_BATCH else TIDY_SECONDS


async def add_event(
    runtime: Runtime, db: Session, event: EventType, data: JsonObject, *, owner: str, thread: str | None = None
) -> None:
    """Have an event sent, if this transaction commits. It costs nothing if no webhook wants it.

    `data` may hold records. `thread` is the uid of a thread that the transaction has locked, as a run's commit has.
    The deliveries are deleted with that thread, and erased with their owner.
    """
    if not (webhooks := runtime.feature(Webhooks).wanting(event)):
        return
    body = to_json_text({"type": event, "timestamp": now(), "data": data})
    run_id = run.id if isinstance(run := data.get("run"), Run) else None
    same = {"owner": owner, "thread_uid": thread, "type": event, "run_id": run_id, "body": body, "attempts": "[]"}
    for webhook in webhooks:
        delivery_id = new_id("evt")
        pending = await sending.begin(db, delivery_id, webhook.name, owner, thread)
        await db.run(deliveries.INSERT, id=delivery_id, webhook=webhook.name, created_at=micros(), **same, **pending)


def _from_settings(settings: Settings) -> list[Webhook]:
    if not (settings.webhook_url and settings.webhook_secret):
        return []
    url, secrets = settings.webhook_url.get_secret_value(), settings.webhook_secret.get_secret_value()
    try:
        return [Webhook(url, secrets.split(","), name="default")]
    except ConfigurationError as error:
        raise ConfigurationError(f"TREADLE_WEBHOOK_URL and TREADLE_WEBHOOK_SECRET: {error.detail}") from None


def _by_name(webhooks: Iterable[Webhook]) -> dict[str, Webhook]:
    named: dict[str, Webhook] = {}
    for webhook in webhooks:
        if named.setdefault(webhook.name, webhook) is not webhook:
            raise ConfigurationError(f"Two webhooks are named {webhook.name!r}. Give each its own name=.")
    return named
