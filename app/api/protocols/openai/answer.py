"""The part of a run that answers one request, and what is remembered of that request."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import Field

from ....core.errors import NotFound
from ....core.messages import Usage
from ....core.records import JsonObject, Record, now
from ....store import exchanges
from ....store.database import Session
from ....store.exchanges import Exchange
from ...deps import Caller
from .ask import SentLimit

Pace = Literal["words", "messages", "end"]
"""When text is told: as it is written, as each message is stored, or only once the run has ended."""

CONTINUABLE = "treadle.continuable"
"""The ASGI scope's key for the ids of responses that its connection may go on from, though they were not stored."""
UNHEARD = "treadle.unheard"
"""And the key that is true if the connection has closed, so that the answer is owed from the start."""


class AnswerDetails(Record):
    model: str
    created_at: datetime = Field(default_factory=now)
    pace: Pace = "words"
    replica: str | None = None  # the worker whose connection waits for the answer
    is_stored: bool = True
    limit: SentLimit | None = None
    ignored: dict[str, str] = Field(default_factory=dict)
    must_call: bool = False
    one_call: bool = False
    spent: Usage | None = None  # by the run before this answer
    echo: JsonObject | None = None  # null for a chat completion
    context: str  # a digest of the system messages, and of the user that was named
    request: str  # a digest of all but the history
    imported_count: int = 0  # the messages that the thread had, once the history was stored
    is_plain: bool = False  # they are all the client's own, so they hold nothing that a run found out


@dataclass
class Answer:
    run_id: str
    position: int
    details: AnswerDetails

    @classmethod
    def of(cls, exchange: Exchange) -> "Answer":
        details = AnswerDetails.model_validate_json(exchange.details)
        if exchange.is_owed is not None and not exchange.is_owed and details.pace == "words":
            details.pace = "messages"  # told again, and so without the drafts that broke it off
        return cls(exchange.run_id, exchange.position, details)

    @property
    def name(self) -> str:
        """Ids are this with a prefix."""
        return f"{self.run_id.removeprefix('run_')}_{self.position:x}"


async def exchange_named(db: Session, owner: str, name: str) -> Exchange | None:
    match = re.fullmatch(r"([0-9a-f]{1,36})_([0-9a-f]{1,15})", name)
    return await exchanges.find(db, owner, f"run_{match[1]}", int(match[2], 16)) if match else None


async def stored_response(me: Caller, response_id: str, field: str | None = None) -> Answer:
    async with me.runtime.database.read() as db:
        exchange = await exchange_named(db, me.owner, response_id.removeprefix("resp_"))
    answer = Answer.of(exchange) if exchange else None
    is_continuable = response_id in me.request.get(CONTINUABLE, ())
    if answer and answer.details.echo is not None and (answer.details.is_stored or is_continuable):
        return answer
    detail = f"There is no stored response {response_id[:80]!r}."
    if field:
        raise NotFound(f"{field}: {detail}", code="previous_response_not_found")
    raise NotFound(detail, code="response_not_found")
