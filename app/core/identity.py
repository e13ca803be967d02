"""Who is asking."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .encoding import from_json, to_json
from .errors import InvalidRequest
from .records import is_name

OPERATOR = ""
"""The owner who is no named user: the local user, a service key acting for itself, or a Python caller."""

TENANT_SEPARATOR = "\x1f"  # no name holds a control character, so the two halves cannot be confused
MAX_OWNER_CHARS = 255
MAX_IDENTITY_BYTES = 16_384  # for claims, and for roles: both are stored with every run

ADMIN_ROLE = "treadle:admin"


@dataclass(frozen=True)
class Principal:
    """A user, as the service's own authentication vouches for them. It is stored with each of their runs.

    `id` is `None` for the operator.
    """

    id: str | None
    tenant: str | None = None
    roles: Iterable[str] = ()
    claims: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "roles", (self.roles,) if isinstance(self.roles, str) else tuple(self.roles))
        names = {"id": [self.id], "tenant": [self.tenant], "role": self.roles}
        for what, values in names.items():
            for value in values:
                if not ((value is None and what != "role") or (isinstance(value, str) and is_name(value))):
                    raise InvalidRequest(f"A user's {what} is 1 to 255 printable characters, not {value!r:.80}.")
        if len(self.owner) > MAX_OWNER_CHARS:
            raise InvalidRequest(f"A tenant and a user's id may have {MAX_OWNER_CHARS - 1} characters together.")
        if self.roles:
            _stored_form("roles", self.roles)
        if not isinstance(self.claims, Mapping):
            raise InvalidRequest(f"A user's claims are a dict, not a {type(self.claims).__name__}.")
        # A copy in the form that comes back from the database, so that a run sees the same after a crash.
        object.__setattr__(self, "claims", from_json(_stored_form("claims", dict(self.claims))) if self.claims else {})

    @property
    def owner(self) -> str:
        """The key that this user's data is stored under."""
        return owner_of(self.id, self.tenant)


def _stored_form(what: str, value: object) -> bytes:
    try:
        stored = to_json(value)
    except ValueError as error:
        raise InvalidRequest(f"A user's {what} must be JSON: {error!s:.200}.") from None
    if len(stored) > MAX_IDENTITY_BYTES:
        raise InvalidRequest(f"A user's {what} may take {MAX_IDENTITY_BYTES} bytes as JSON, not {len(stored)}.")
    return stored


def owner_of(user_id: str | None, tenant: str | None = None) -> str:
    return f"{tenant}{TENANT_SEPARATOR}{user_id or ''}" if tenant else user_id or OPERATOR


def user_of(owner: str) -> str | None:
    return owner.rpartition(TENANT_SEPARATOR)[2] or None


def tenant_of(owner: str) -> str | None:
    return owner.rpartition(TENANT_SEPARATOR)[0] or None
