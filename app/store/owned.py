"""Queries about one owner, or about everyone in that owner's tenant."""

from typing import Any, Literal

from sqlalchemy import ColumnElement, Select, bindparam

from ..core.identity import tenant_of
from .database import Session
from .sql import in_tenant, tenant_range

Scope = Literal["user", "tenant"]


class Total:
    """An aggregate over the rows of a user or a tenant. `column` holds their owner."""

    def __init__(self, query: Select[Any], column: ColumnElement[Any]) -> None:
        self._of_user = query.where(column == bindparam("owner"))
        self._of_tenant = lambda dialect: query.where(in_tenant(dialect, column))

    async def of(self, db: Session, owner: str, scope: Scope, **values: Any) -> int:
        if scope == "tenant" and (tenant := tenant_of(owner)):
            return await db.number(self._of_tenant, **tenant_range(tenant), **values)
        return await db.number(self._of_user, owner=owner, **values)
