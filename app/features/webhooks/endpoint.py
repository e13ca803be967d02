"""An address that is told of events, and one signed request to it."""

import asyncio
import base64
import hashlib
import re
import time
from collections.abc import Collection
from datetime import datetime
from typing import Literal, get_args

from pydantic import AnyHttpUrl, Field

from ...core.errors import ConfigurationError
from ...core.records import Record, ms_since, now

EventType = Literal["run.completed", "run.failed", "run.cancelled", "run.paused", "approval.requested"]

TIMEOUT_SECONDS = 15
LEAST_SECRET_BYTES = 24  # as Standard Webhooks asks


class WebhookAttempt(Record):
    at: datetime
    duration_ms: float
    status_code: int | None = Field(default=None, description="Null if there was no answer.")
    error: str | None = Field(default=None, description="Null if the receiver took the event.")
    retry_after: int | None = Field(default=None, description="The seconds that the receiver asked us to wait.")


class Webhook:
    """An address that is sent events, signed by Standard Webhooks.

    Args:
        url: Where to POST them.
        secret: `whsec_`, and then at least 24 bytes in base64. During a rotation, a list of them.
        events: The types to send. By default, all.
        name: Deliveries go by it, so with a name they follow a change of `url`.
    """

    def __init__(
        self,
        url: str,
        secret: str | Collection[str],
        *,
        events: Collection[EventType] | None = None,
        name: str | None = None,
    ) -> None:
        try:
            address = AnyHttpUrl(url)
        except ValueError:
            raise ConfigurationError(
                "A webhook's url is a whole address, beginning with https:// or http://."
            ) from None
        self._url = str(address)
        self._keys = list(map(_key_of, secret if isinstance(secret, list | tuple | set) and secret else [secret]))
        # The rest of an address may be a secret, so only its host is ever shown.
        self.name = name or f"{(address.host or '')[:80]}-{hashlib.sha256(self._url.encode()).hexdigest()[:8]}"
        if not (isinstance(self.name, str) and re.fullmatch(r"[ -~]{1,100}", self.name)):
            raise ConfigurationError(f"A webhook's name is 1 to 100 printable ASCII characters, not {name!r:.80}.")
        known = get_args(EventType)
        self.events = frozenset(known if events is None else [events] if isinstance(events, str) else events)
        if not self.events or not self.events.issubset(known):
            raise ConfigurationError(f"A webhook's events are some of {', '.join(known)}; not {events!r:.200}.")

    def __repr__(self) -> str:
        return f"Webhook(name={self.name!r})"

    async def post(self, event_id: str, body: str) -> WebhookAttempt:
        """Try once. A redirect is a failure, since only the operator names an address."""
        from aiohttp import ClientError

        from ...providers import transport

        pool, started = await transport.Pool.current(), time.monotonic()
        attempt = WebhookAttempt(at=now(), duration_ms=0)
        pool.calls += 1
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                response = await transport.post(self._url, self._headers(event_id, attempt.at, body), body.encode())
            response.release()
            attempt.status_code = response.status
            if not 200 <= response.status < 300:
                attempt.error = f"The receiver answered {response.status}."
                if re.fullmatch(r"[0-9]{1,9}", wait := response.headers.get("Retry-After", "")):
                    attempt.retry_after = int(wait)
        except TimeoutError:
            attempt.error = "The receiver did not answer in time."
        except (ClientError, OSError) as error:  # whose own text may quote the address
            attempt.error = f"The receiver cannot be reached: {type(error).__name__}."
        finally:
            pool.calls -= 1
        attempt.duration_ms = ms_since(started)
        return attempt

    def _headers(self, event_id: str, at: datetime, body: str) -> dict[str, str]:
        from standardwebhooks import Webhook as Signer

        return {
            "Content-Type": "application/json",
            "User-Agent": "Treadle",
            "webhook-id": event_id,
            "webhook-timestamp": str(int(at.timestamp())),
            "webhook-signature": " ".join(Signer(key).sign(event_id, at, body) for key in self._keys),
        }


def _key_of(secret: object) -> bytes:
    text = secret.strip().removeprefix("whsec_").rstrip("=") if isinstance(secret, str) else ""
    try:
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < LEAST_SECRET_BYTES:
        detail = f"A webhook's secret is whsec_ and then at least {LEAST_SECRET_BYTES} bytes in base64."
        raise ConfigurationError(f"{detail} `echo whsec_$(openssl rand -base64 32)` makes one.")
    return key
