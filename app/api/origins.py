"""Which other sites' pages may use the service."""

import logging
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp

from ..core.errors import Forbidden
from .problems import problem_of

log = logging.getLogger("treadle")

EXPOSED_HEADERS = [
    "X-Run-Id",
    "X-Request-Id",
    "Location",
    "Retry-After",
    "WWW-Authenticate",
    "Content-Disposition",
    "Content-Range",
    "Accept-Ranges",
    "ETag",
    "Mcp-Session-Id",
    "X-Vercel-AI-UI-Message-Stream",
]


class Cors(CORSMiddleware):
    def __init__(self, app: ASGIApp, origins: Collection[str]) -> None:
        super().__init__(
            app,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            allow_credentials="*" not in origins,  # cookies only for origins that are named
            allow_private_network=True,
            expose_headers=EXPOSED_HEADERS,
            max_age=7200,  # the longest that Chromium keeps an answer
        )

    def preflight_response(self, request_headers: Headers) -> Response:
        if not self.is_allowed_origin(origin := request_headers["origin"]):
            # A browser keeps this answer from the page, so its developer can learn the cause only here.
            log.warning("A page at %.200r was refused: that origin is not in TREADLE_CORS_ORIGINS.", origin)
            return problem_of(foreign_origin())
        return super().preflight_response(request_headers)


def is_foreign(headers: Headers, allowed: Collection[str]) -> bool:
    """Whether a page made this request that is neither ours nor of an allowed origin. `*` allows none here."""
    origin = headers.get("origin")
    if origin is None or origin in allowed:
        return False
    if site := headers.get("sec-fetch-site"):  # the browser's own word, which holds when a proxy rewrites Host
        return site != "same-origin"
    return origin.partition("://")[2] != headers.get("host")


def foreign_origin() -> Forbidden:
    return Forbidden("This page's origin is not in TREADLE_CORS_ORIGINS.", code="origin_not_allowed")
