"""End users' JWTs."""

import time
from functools import lru_cache
from typing import Any

import jwt

from ..core.errors import InvalidRequest, Unauthorized
from ..core.identity import Principal
from ..core.records import is_name
from ..settings import Settings
from .jwks import KeySet

LEEWAY_SECONDS = 10  # for the issuer's clock
REMEMBERED_TOKENS = 4096
KEYCLOAK_AUDIENCE = "account"  # which it gives every client's tokens by default
UNNAMED = "none"  # in TREADLE_JWT_AUDIENCE, admits tokens that name neither an audience nor a client


class Tokens:
    """Each key has one algorithm. A token's header only chooses among the keys."""

    def __init__(self, settings: Settings) -> None:
        self._secret = settings.jwt_secret.get_secret_value() if settings.jwt_secret else None
        self._key_set = KeySet(str(settings.jwks_url), settings.jwks_cache_seconds) if settings.jwks_url else None
        self._issuers, self._audiences = settings.jwt_issuer, settings.jwt_audience
        self._tenant_claim, self._roles_claim = settings.jwt_tenant_claim, settings.jwt_roles_claim
        # A client sends one token many times. It is remembered with its key, so withdrawing the key ends it.
        self._verified = lru_cache(REMEMBERED_TOKENS)(self._verify)

    async def principal(self, token: str) -> Principal:
        try:
            claims, expires = self._verified(token, await self._key_for(token))
            if expires + LEEWAY_SECONDS <= time.time():
                raise jwt.ExpiredSignatureError
            return self._principal_of(claims)
        except jwt.ExpiredSignatureError:
            raise Unauthorized("The token has expired. Get a new one.", code="token_expired") from None
        except (jwt.PyJWTError, InvalidRequest) as error:
            raise Unauthorized(f"The token is refused: {str(error)[:200].rstrip('.')}.") from None

    def _principal_of(self, claims: dict[str, Any]) -> Principal:
        tenant, roles = _claim(claims, self._tenant_claim), _claim(claims, self._roles_claim)
        # Some issuers write a list of one role as that role alone.
        roles = [] if roles is None else roles if isinstance(roles, list) else [roles]
        _check_names("sub", [claims["sub"]], "a string")
        _check_names(self._tenant_claim, [] if tenant is None else [tenant], "a string")
        _check_names(self._roles_claim, roles, "a list of strings")
        return Principal(claims["sub"], tenant, roles, claims)

    async def _key_for(self, token: str) -> jwt.PyJWK | str:
        if self._key_set:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in ("HS256", "none"):
                return await self._key_set.get(header.get("kid"))
        if not self._secret:
            raise jwt.InvalidAlgorithmError("it must be signed with a key of TREADLE_JWKS_URL")
        return self._secret

    def _verify(self, token: str, key: jwt.PyJWK | str) -> tuple[dict[str, Any], int]:
        claims = jwt.decode(
            token,
            key,
            ["HS256" if isinstance(key, str) else key.algorithm_name],
            options={"require": ["exp", "sub"], "verify_aud": False, "enforce_minimum_key_length": True},
            issuer=self._issuers or None,
            leeway=LEEWAY_SECONDS,
        )
        if self._audiences or claims.get("aud"):
            self._check_audience(_addressees(claims))
        return claims, int(claims["exp"])

    def _check_audience(self, named: list[Any]) -> None:
        if not named and UNNAMED not in self._audiences:
            raise jwt.InvalidAudienceError(
                f"it names no audience or client. To admit such tokens, add {UNNAMED} to TREADLE_JWT_AUDIENCE"
            )
        if named and not any(each in self._audiences and each != UNNAMED for each in named):
            raise jwt.InvalidAudienceError(f"TREADLE_JWT_AUDIENCE does not match its audience, {named}")


def _claim(claims: dict[str, Any], path: str | None) -> Any:
    """A dot leads into an object, unless it is part of a claim's name, as in `https://example.com/roles`."""
    if path is None or path in claims:
        return claims.get(path) if path else None
    for name in sorted((name for name in claims if path.startswith(f"{name}.")), key=len, reverse=True):
        if isinstance(claims[name], dict):
            return _claim(claims[name], path.removeprefix(f"{name}."))
        if claims[name] is not None:
            raise jwt.InvalidTokenError(f"its claim {name} must be an object, to hold {path}")
    return None


def _check_names(claim: str | None, values: list[Any], wanted: str) -> None:
    if not all(isinstance(value, str) and is_name(value) for value in values):
        raise jwt.InvalidTokenError(f"its claim {claim} must be {wanted} of 1 to 255 printable characters")


def _addressees(claims: dict[str, Any]) -> list[Any]:
    """Where the audience does not tell applications apart, the client that the token was given to stands in."""
    audience = claims.get("aud") or []
    named = audience if isinstance(audience, list) else [audience]
    client = claims.get("client_id") or claims.get("azp")
    return [*named, client] if client and (not named or KEYCLOAK_AUDIENCE in named) else named
