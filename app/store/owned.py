"""Queries about one owner, or about everyone in that owner's tenant."""

from typing import Any, Literal

from sqlalchemy import ColumnElement, Select, bindparam

from ..core.identity import tenant_of
from .database import Session
from .sql import in_tenant, tenant_range

Scope = Literal["user", "tenant"]


class Total:
    """An aggregate over the rows of a user or a tenant. `owner` is their column, and `tenant` one that has an index."""

    def __init__(self, query: Select[Any], owner: ColumnElement[Any], tenant: ColumnElement[Any] | None = None) -> None:
        self.of_user = query.where(owner == bindparam("owner"))
        self._of_tenant = lambda dialect: query.where(
            in_tenant(dialect, owner) if tenant is None else tenant == bindparam("tenant")
        )

    async def of(self, db: Session, owner: str, scope: Scope, **values: Any) -> int:
        if scope == "tenant" and (tenant := tenant_of(owner)):
            return await db.number(self._of_tenant, tenant=tenant, **tenant_range(tenant), **values)
        return await db.number(self.of_user, owner=owner, **values)
