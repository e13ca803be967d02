"""Who a request is from."""

import hmac
from collections.abc import Awaitable, Callable

from fastapi import Request

from ..core.encoding import to_json_text
from ..core.errors import ConfigurationError, Forbidden, InvalidRequest, Unauthorized
from ..core.functions import call_function
from ..core.identity import Principal
from ..core.records import is_name
from ..settings import Settings
from .links import SIGNATURE
from .origins import foreign_origin, is_foreign

Authenticate = Callable[[Request], Principal | str | Awaitable[Principal | str | None] | None]
"""Gives the user that a request is from, or only their id, or `None`."""

READS = ("GET", "HEAD")
IDENTITY_HEADERS = ("X-User-Id", "X-Tenant-Id", "X-Roles")
MIN_SECRET_CHARS = 20  # a shorter token may be found in a claim by chance


class Access:
    """Tries a service key, then the hook, then a JWT."""

    def __init__(self, settings: Settings, hook: Authenticate | None) -> None:
        self._keys, self._hook = [key.encode() for key in settings.api_keys], hook
        self._origins = settings.cors_origins
        self._users_have_roles = bool(hook or settings.jwt_roles_claim)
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
            return _named_principal(request), True
        if self._hook and (user := await _ask(self._hook, request)) is not None:
            self._refuse_forgery(request)
            return user, False
        if not (token := _bearer(request)):
            raise Unauthorized("Sign in, or send a key or token as `Authorization: Bearer ...`.")
        if self._tokens and _is_jwt(token):
            return await self._tokens.principal(token), False
        raise Unauthorized("That is not a key or token of this service.")

    def tells_roles(self, request: Request, is_trusted: bool) -> bool:
        """Whether a principal with no roles is known to have none. A backend may simply have left them out."""
        return "x-roles" in request.headers if is_trusted else self._users_have_roles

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


async def _ask(hook: Authenticate, request: Request) -> Principal | None:
    try:
        if (answer := await call_function(hook, request)) is None:
            return None
        user = answer if isinstance(answer, Principal) else Principal(answer)
    except InvalidRequest as error:
        raise Unauthorized(error.detail) from None
    if user.id is None:  # which would be the operator
        raise Unauthorized("A user's id is 1 to 255 printable characters, not None.")
    if user.claims and len(token := _bearer(request)) >= MIN_SECRET_CHARS and token in to_json_text(user.claims):
        raise ConfigurationError("authenticate put the bearer token into claims, which are stored. Leave it out.")
    return user


def _bearer(request: Request) -> str:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    return credentials.strip() if scheme.lower() == "bearer" else ""


def _is_jwt(token: str) -> bool:
    return token.count(".") == 2


def _refuse_named_users(request: Request) -> None:
    """With authentication off, users that the caller takes to be apart would all share one's threads."""
    if header := next((name for name in IDENTITY_HEADERS if name in request.headers), None):
        needs = f"{header} needs TREADLE_API_KEYS"
    elif _is_jwt(_bearer(request)):
        needs = "a JWT needs TREADLE_JWT_SECRET or TREADLE_JWKS_URL"
    else:
        return
    raise Forbidden(f"Authentication is off, so there is only the local user: {needs}.", code="local_only")


def _named_principal(request: Request) -> Principal:
    """The user that a service key acts for."""
    roles = [role.strip() for line in _lines(request, "X-Roles") for role in line.split(",") if role.strip()]
    return Principal(
        _one_name(request, "X-User-Id"), _one_name(request, "X-Tenant-Id"), [_name("X-Roles", role) for role in roles]
    )


def _lines(request: Request, header: str) -> list[str]:
    return [line.encode("latin-1").decode(errors="surrogateescape") for line in request.headers.getlist(header)]


def _one_name(request: Request, header: str) -> str | None:
    if len(lines := _lines(request, header)) > 1:
        raise InvalidRequest(f"Send {header} only once.")
    return _name(header, lines[0]) if lines else None


def _name(header: str, text: str) -> str:
    if not is_name(text):
        raise InvalidRequest(f"{header} must be 1 to 255 characters of UTF-8, with no control characters.")
    return text
