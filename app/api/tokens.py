"""End users' JWTs."""

import time
from functools import lru_cache
from typing import Any

import jwt

from ..core.errors import Unauthorized
from ..settings import Settings
from .jwks import KeySet

LEEWAY_SECONDS = 10  # for the issuer's clock
REMEMBERED_TOKENS = 4096


class Tokens:
    """Each key has one algorithm. A token's header only chooses among the keys."""

    def __init__(self, settings: Settings) -> None:
        self._secret = settings.jwt_secret.get_secret_value() if settings.jwt_secret else None
        self._key_set = KeySet(str(settings.jwks_url), settings.jwks_cache_seconds) if settings.jwks_url else None
        self._issuers, self._audiences = settings.jwt_issuer, settings.jwt_audience
        # A client sends one token many times. It is remembered with its key, so withdrawing the key ends it.
        self._verified = lru_cache(REMEMBERED_TOKENS)(self._verify)

    async def subject(self, token: str) -> str:
        try:
            subject, expires = self._verified(token, await self._key_for(token))
        except jwt.ExpiredSignatureError:
            subject, expires = "", 0
        except jwt.PyJWTError as error:
            raise Unauthorized(f"The token is refused: {str(error)[:200].rstrip('.')}.") from None
        if expires + LEEWAY_SECONDS <= time.time():
            raise Unauthorized("The token has expired. Get a new one.", code="token_expired")
        return subject

    async def _key_for(self, token: str) -> jwt.PyJWK | str:
        if self._key_set:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in ("HS256", "none"):
                return await self._key_set.get(header.get("kid"))
        if not self._secret:
            raise jwt.InvalidAlgorithmError("it must be signed with a key of TREADLE_JWKS_URL")
        return self._secret

    def _verify(self, token: str, key: jwt.PyJWK | str) -> tuple[str, int]:
        claims = jwt.decode(
            token,
            key,
            ["HS256" if isinstance(key, str) else key.algorithm_name],
            options={"require": ["exp", "sub"], "verify_aud": False, "enforce_minimum_key_length": True},
            issuer=self._issuers or None,
            leeway=LEEWAY_SECONDS,
        )
        if not self._is_for_us(claims):
            raise jwt.InvalidAudienceError("its audience does not match TREADLE_JWT_AUDIENCE")
        return claims["sub"], int(claims["exp"])

    def _is_for_us(self, claims: dict[str, Any]) -> bool:
        if not self._audiences:
            return not claims.get("aud")
        # Some issuers' access tokens have no audience, and name the application that they were given to.
        named = claims.get("aud") or claims.get("client_id") or claims.get("azp")
        return any(each in self._audiences for each in (named if isinstance(named, list) else [named]))
