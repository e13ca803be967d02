"""Who a request is from."""

import asyncio
import hmac
import inspect
from collections.abc import Awaitable, Callable

from fastapi import Request

from ..core.errors import ConfigurationError, Forbidden, InvalidRequest, Unauthorized
from ..core.identity import Principal
from ..core.records import is_name
from ..settings import Settings
from .links import SIGNATURE
from .origins import foreign_origin, is_foreign

Authenticate = Callable[[Request], str | Awaitable[str | None] | None]
"""Gives the id of the user that a request is from, or `None`."""

READS = ("GET", "HEAD")


class Access:
    """Tries a service key, then the hook, then a JWT."""

    def __init__(self, settings: Settings, hook: Authenticate | None) -> None:
        self._keys, self._hook = [key.encode() for key in settings.api_keys], hook
        self._origins = settings.cors_origins
        self._tokens = None
        if settings.jwt_secret or settings.jwks_url:
            from .tokens import Tokens

            self._tokens = Tokens(settings)
        self.is_on = bool(self._keys or self._tokens or hook)
        if "*" in self._origins and not self.is_on:
            raise ConfigurationError("TREADLE_CORS_ORIGINS: without authentication, * would let in every website.")

    def has_service_key(self, request: Request) -> bool:
        offered = _bearer(request).encode("latin-1")
        return any(hmac.compare_digest(offered, key) for key in self._keys)

    async def identify(self, request: Request) -> tuple[Principal, bool]:
        """Who is asking, and whether that is the operator's own code: a service key, or the local user."""
        if not self.is_on:
            _refuse_named_users(request)
            return Principal(None), True
        if self.has_service_key(request):
            return Principal(_named_user(request)), True
        if self._hook and (user := await _ask(self._hook, request)) is not None:
            self._refuse_forgery(request)
            return Principal(_checked(user)), False
        if not (token := _bearer(request)):
            raise Unauthorized("Sign in, or send a key or token as `Authorization: Bearer ...`.")
        if self._tokens and _is_jwt(token):
            return Principal(_checked(await self._tokens.subject(token))), False
        raise Unauthorized("That is not a key or token of this service.")

    def _refuse_forgery(self, request: Request) -> None:
        """The hook may have gone by a cookie, which a browser sends whichever site's page made the request."""
        # Under `*` a page may set a header, but then the browser sends no cookie.
        if request.method in READS or ("*" in self._origins and _bearer(request)):
            return
        if is_foreign(request.headers, self._origins):
            raise foreign_origin()


def offered_link(request: Request) -> str | None:
    """A link's signature, unless the request has a key or token of its own."""
    return None if _bearer(request) else request.query_params.get(SIGNATURE)


async def _ask(hook: Authenticate, request: Request) -> str | None:
    answer = hook(request) if inspect.iscoroutinefunction(hook) else await asyncio.to_thread(hook, request)
    return await answer if inspect.isawaitable(answer) else answer


def _bearer(request: Request) -> str:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    return credentials.strip() if scheme.lower() == "bearer" else ""


def _is_jwt(token: str) -> bool:
    return token.count(".") == 2


def _refuse_named_users(request: Request) -> None:
    """With authentication off, users that the caller takes to be apart would all share one's threads."""
    if "x-user-id" in request.headers:
        needs = "X-User-Id needs TREADLE_API_KEYS"
    elif _is_jwt(_bearer(request)):
        needs = "a JWT needs TREADLE_JWT_SECRET or TREADLE_JWKS_URL"
    else:
        return
    raise Forbidden(f"Authentication is off, so there is only the local user: {needs}.", code="local_only")


def _named_user(request: Request) -> str | None:
    if (header := request.headers.get("x-user-id")) is None:
        return None
    user = header.encode("latin-1").decode(errors="surrogateescape")
    if not is_name(user):
        raise InvalidRequest("X-User-Id must be 1 to 255 characters of UTF-8, with no control characters.")
    return user


def _checked(user: object) -> str:
    if not (isinstance(user, str) and is_name(user)):
        raise Unauthorized("A user's id must be a string of 1 to 255 characters, with no control characters.")
    return user
