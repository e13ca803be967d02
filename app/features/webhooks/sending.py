"""The job that sends one delivery, and tries again until the receiver takes it."""

import logging
import random
import re
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from ...core.clock import clock
from ...core.encoding import from_json, to_json_text
from ...core.errors import InvalidRequest
from ...core.runs import Run
from ...durable.execution import Execution
from ...durable.jobs import Job, enqueue
from ...durable.journal import Claim
from ...durable.program import Checkpoint, Suspend
from ...store import runs
from ...store.database import Row, Session
from ...store.sql import micros
from . import deliveries
from .endpoint import Webhook, WebhookAttempt

log = logging.getLogger("treadle.webhooks")

JOB_PREFIX = "treadle.webhook."
HOUR = 3600
RETRY_SECONDS = 5, 30, 120, 600, 1800, 2 * HOUR, 5 * HOUR, 10 * HOUR, 14 * HOUR, 24 * HOUR
KEPT_ATTEMPTS = 50


class Sender(Job):
    """One for each webhook, so only a process with the secret sends, and a dead receiver holds up no other."""

    def __init__(self, webhook: Webhook) -> None:
        self.name, self._webhook = JOB_PREFIX + webhook.name, webhook

    async def read(self, db: Session, claim: Claim) -> Checkpoint:
        return Checkpoint(claim.root, extras={"delivery": await deliveries.find(db, claim.root.run.input)})

    async def run(self, execution: Execution) -> None:
        row: Row = execution.checkpoint.extras["delivery"]
        if not row or row.job_id != execution.run.id:
            return
        attempt = await self._webhook.post(row.id, row.body)
        retry_at = _retry_at(attempt, row.failures)
        execution.journal.also_store(partial(record, execution.run, attempt, retry_at))
        if not attempt.error:
            log.info("Webhook %s took %s %s.", row.webhook, row.type, row.id)
            return
        plan = f"It is tried again at {retry_at:%Y-%m-%d %H:%M:%S} UTC." if retry_at else "It is given up."
        log.warning("Webhook %s did not take %s %s. %s %s", row.webhook, row.type, row.id, attempt.error, plan)
        if retry_at:
            raise Suspend(wake_at=retry_at)


def _retry_at(attempt: WebhookAttempt, failures: int) -> datetime | None:
    if not attempt.error or failures >= len(RETRY_SECONDS):
        return None
    seconds = max(RETRY_SECONDS[failures], min(attempt.retry_after or 0, RETRY_SECONDS[-1]))
    return clock.now() + timedelta(seconds=seconds * random.uniform(1, 1.1))  # so that they do not all come at once


async def begin(db: Session, delivery_id: str, webhook: str, owner: str, thread_uid: str | None) -> dict[str, Any]:
    """Add a job for a delivery whose thread is locked. Returns the columns to store in its row."""
    job_id = await enqueue(db, JOB_PREFIX + webhook, owner, delivery_id, thread_uid=thread_uid or runs.NO_THREAD)
    due = micros(clock.now())
    return {"status": "pending", "failures": 0, "job_id": job_id, "next_attempt_at": due, "ended_at": None}


async def begin_again(db: Session, row: Row) -> None:
    await db.run(
        deliveries.UPDATE, delivery_id=row.id, **await begin(db, row.id, row.webhook, row.owner, row.thread_uid)
    )


async def record(job: Run, attempt: WebhookAttempt, retry_at: datetime | None, db: Session) -> None:
    if not (row := await deliveries.find(db, job.input, lock=True)):
        return
    changes: dict[str, Any] = {"attempts": to_json_text([*from_json(row.attempts), attempt][-KEPT_ATTEMPTS:])}
    if row.job_id == job.id and retry_at:
        changes |= {"failures": row.failures + 1, "next_attempt_at": micros(retry_at)}
    elif row.job_id == job.id:
        status = "failed" if attempt.error else "delivered"
        changes |= {"status": status, "job_id": None, "next_attempt_at": None, "ended_at": micros(clock.now())}
    await db.run(deliveries.UPDATE, delivery_id=row.id, **changes)


async def take_over(db: Session, row: Row) -> None:
    """An export holds no jobs, so a pending delivery needs a new one. Its id stays, so a receiver knows a repeat."""
    try:
        deliveries.load(row)
    except (ValueError, OverflowError):
        raise InvalidRequest("data: it is not a valid webhook delivery.") from None
    if not re.fullmatch(r"\w+", row.id, re.ASCII):
        raise InvalidRequest("data.id: it is not a valid id.")
    if row.status == "pending":
        await begin_again(db, row)
