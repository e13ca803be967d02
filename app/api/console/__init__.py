"""The console at `/`, and the browser client that it shares with users' own pages."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from starlette.staticfiles import StaticFiles

from . import markdown

POLICY = "; ".join(
    [
        "default-src 'none'",
        "script-src 'self'",
        "style-src 'self'",
        "img-src 'self'",
        "media-src 'self'",
        "connect-src 'self'",
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
        # The browser then refuses to parse any string as HTML, except in markdown.js.
        "require-trusted-types-for 'script'",
        "trusted-types markdown",
    ]
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # revalidate, so that an upgrade never mixes old modules with new
}

router = APIRouter(include_in_schema=False)
router.include_router(markdown.router)
_files = StaticFiles(directory=Path(__file__).with_name("static"))


async def _serve(path: str, request: Request) -> Response:
    response = await _files.get_response(path, request.scope)
    response.headers.update(HEADERS)
    return response


@router.get("/")
async def page(request: Request) -> Response:
    return await _serve("index.html", request)


@router.get("/console/{path:path}")
async def asset(path: str, request: Request) -> Response:
    return await _serve(f"console/{path}", request)


@router.get("/client.js")
async def client(request: Request) -> Response:
    response = await _serve("client.js", request)
    response.headers["Access-Control-Allow-Origin"] = "*"
    return response
