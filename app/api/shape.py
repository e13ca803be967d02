"""What a route takes in its path, its query and as its body's type. Anything else is refused by name."""

import re

from fastapi import Request, params
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from ..core.errors import InvalidRequest, NotFound, TreadleError, UnsupportedMediaType
from ..core.records import is_name
from .links import SIGNATURE

THREAD_ID = r"^\.*[^\x00-\x1f\x7f/.][^\x00-\x1f\x7f/]*$"
"""No slash, and not only dots, so that it can stand in a path."""

# Families of query parameters, which a route's signature cannot declare.
_QUERY_PREFIXES = {"list_threads": ("metadata.",)}

_JSON = re.compile(r"application/(.+\+)?json"), "JSON, with `Content-Type: application/json` (curl: --json, not -d)"
_FORM = re.compile(r"multipart/form-data"), "multipart/form-data with one file named `file` (curl: -F file=@PATH)"


class Shape:
    def __init__(self, route: APIRoute, opens_by_link: bool) -> None:
        self._query = _query_names(route.dependant) + [SIGNATURE] * opens_by_link
        self._prefixes = _QUERY_PREFIXES.get(route.name, ())
        self._body = route.body_field and (_FORM if isinstance(route.body_field.field_info, params.Form) else _JSON)

    def check(self, request: Request) -> None:
        _check_path(request)
        if request.scope["query_string"]:
            self._check_query(request)
        headers = request.headers
        if self._body and (headers.get("content-length", "0") != "0" or "transfer-encoding" in headers):
            media_type, wanted = self._body
            if not media_type.fullmatch(headers.get("content-type", "").partition(";")[0].strip().lower()):
                raise UnsupportedMediaType(f"Send the body as {wanted}.")

    def _check_query(self, request: Request) -> None:
        for name in request.query_params:
            if name not in self._query and not name.startswith(self._prefixes):
                known = ", ".join([*self._query, *(f"{prefix}KEY" for prefix in self._prefixes)]) or "none"
                detail = f"{name[:80]!r} is not a query parameter of this route, which takes {known}."
                raise InvalidRequest(detail, code="unknown_parameter")


def _query_names(dependant: Dependant) -> list[str]:
    inherited = [name for dependency in dependant.dependencies for name in _query_names(dependency)]
    return [field.alias for field in dependant.query_params] + inherited


def _check_path(request: Request) -> None:
    for name, value in request.path_params.items():
        # A POST may be about to create the thread.
        if name == "thread_id" and request.method == "POST" and not (is_name(value) and re.match(THREAD_ID, value)):
            raise InvalidRequest("A thread's id has 1 to 255 characters, not only dots, and no control characters.")
        if not is_name(value):
            raise NotFound.of(name.removesuffix("_id"), value[:255])


def unreadable_body(error: HTTPException) -> Exception:
    """FastAPI wraps whatever reading a body raises in a 400."""
    if isinstance(error.__cause__, TreadleError):
        return error.__cause__
    if error.status_code != 400:
        return error
    return InvalidRequest(f"{error.detail.rstrip('.')}. An upload is {_FORM[1]}.")
