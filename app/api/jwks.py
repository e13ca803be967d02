"""An issuer's public keys. PyJWT's own cache blocks its caller, and lets its keys expire during an outage."""

import asyncio
import logging
import math
import time
from contextlib import suppress

import jwt

from ..core.errors import Unavailable

log = logging.getLogger("treadle")

FETCH_SECONDS = 5
RETRY_SECONDS = 2
PAUSE_SECONDS = 10  # between the fetches that unknown key ids cause


class KeySet:
    """A request with a known key never waits. One fetch at a time serves all that do."""

    def __init__(self, url: str, cache_seconds: float) -> None:
        # Some issuers' firewalls refuse urllib's own name.
        headers = {"User-Agent": "treadle", "Accept": "application/json"}
        self._client = jwt.PyJWKClient(url, cache_jwk_set=False, headers=headers, timeout=FETCH_SECONDS)
        self._cache_seconds = cache_seconds
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetching: asyncio.Task[None] | None = None
        self._stale_at = self._may_ask_at = -math.inf
        self._failed = False

    async def get(self, key_id: str | None) -> jwt.PyJWK:
        now, is_known = time.monotonic(), key_id in self._keys
        if not self._fetching:
            if now >= self._stale_at:
                self._fetching = asyncio.create_task(self._fetch())
            elif not is_known and now >= self._may_ask_at:
                self._may_ask_at = now + PAUSE_SECONDS
                self._fetching = asyncio.create_task(self._fetch())
        if not is_known and self._fetching:
            await asyncio.shield(self._fetching)
        if key := self._keys.get(key_id):
            return key
        if self._failed:
            detail = "The token cannot be checked, because TREADLE_JWKS_URL gives no key set."
            raise Unavailable(detail, code="jwks_unavailable", retry_after=RETRY_SECONDS)
        raise jwt.InvalidKeyError("its key is not among those of TREADLE_JWKS_URL")

    async def _fetch(self) -> None:
        try:
            self._keys = await asyncio.wait_for(asyncio.to_thread(self._download), FETCH_SECONDS)
            self._failed, self._stale_at = False, time.monotonic() + self._cache_seconds
        except (jwt.PyJWTError, OSError, ValueError, LookupError, TypeError) as error:
            log.warning("TREADLE_JWKS_URL gave no key set, so the keys that are known stay in use: %r", error)
            self._failed = True
            self._stale_at = self._may_ask_at = time.monotonic() + min(RETRY_SECONDS, self._cache_seconds)
        finally:
            self._fetching = None

    def _download(self) -> dict[str | None, jwt.PyJWK]:
        keys = {}
        for data in self._client.fetch_data()["keys"]:
            with suppress(Exception):  # one key of a kind that we cannot use must not spoil the rest
                # A secret that is published is none.
                if data["kty"] != "oct" and "d" not in data and data.get("use", "sig") == "sig":
                    keys[data.get("kid")] = jwt.PyJWK(data)
        if len(keys) == 1:  # then a token need not name it
            keys[None] = next(iter(keys.values()))
        return keys
