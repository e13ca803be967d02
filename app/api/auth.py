"""Who a request is from."""

import asyncio
import hmac
import inspect
from collections.abc import Awaitable, Callable

from fastapi import Request

from ..core.errors import InvalidRequest, Unauthorized
from ..core.records import is_name
from ..runtime.quotas import OPERATOR
from ..settings import Settings

Authenticate = Callable[[Request], str | Awaitable[str | None] | None]
"""Gives the id of the user that a request is from, or `None`."""


class Access:
    def __init__(self, settings: Settings, hook: Authenticate | None) -> None:
        self._keys, self._hook = [key.encode() for key in settings.api_keys], hook
        self._tokens = None
        if settings.jwt_secret or settings.jwks_url:
            from .tokens import Tokens

            self._tokens = Tokens(settings)
        self.is_on = bool(self._keys or self._tokens or hook)

    def has_service_key(self, request: Request) -> bool:
        offered = _bearer(request).encode("latin-1")
        return any(hmac.compare_digest(offered, key) for key in self._keys)

    async def owner(self, request: Request) -> str:
        if not self.is_on:
            return OPERATOR
        if self.has_service_key(request):
            return _named_user(request)
        if self._hook and (user := await self._ask_hook(self._hook, request)) is not None:
            return _checked(user)
        if self._tokens and (token := _bearer(request)):
            return _checked(await self._tokens.subject(token))
        if _bearer(request):
            raise Unauthorized("That key is not one of this service's.")
        raise Unauthorized("Send a key or token as `Authorization: Bearer ...`.")

    async def _ask_hook(self, hook: Authenticate, request: Request) -> str | None:
        answer = hook(request) if inspect.iscoroutinefunction(hook) else await asyncio.to_thread(hook, request)
        return await answer if inspect.isawaitable(answer) else answer


def _bearer(request: Request) -> str:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    return credentials.strip() if scheme.lower() == "bearer" else ""


def _named_user(request: Request) -> str:
    if (header := request.headers.get("x-user-id")) is None:
        return OPERATOR
    user = header.encode("latin-1").decode(errors="surrogateescape")
    if not is_name(user):
        raise InvalidRequest("X-User-Id must be 1 to 255 characters of UTF-8, with no control characters.")
    return user


def _checked(user: object) -> str:
    if not (isinstance(user, str) and is_name(user)):
        raise Unauthorized("A user's id must be a string of 1 to 255 characters, with no control characters.")
    return user
