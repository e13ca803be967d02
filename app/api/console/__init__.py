"""The console at `/`, and the browser client that it shares with users' own pages."""

import hashlib
from functools import cache
from pathlib import Path

from fastapi import APIRouter, Request, Response

from ...core.errors import NotFound
from . import markdown

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
POLICY = "; ".join(
    [
        "default-src 'none'",
        "script-src 'self'",
        "style-src 'self'",
        "img-src 'self'",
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


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """Each file's content and ETag. They are few and small, and a page load asks for them all."""
    paths = sorted(path for path in STATIC.rglob("*") if path.suffix in MEDIA_TYPES)
    files = {path.relative_to(STATIC).as_posix(): path.read_bytes() for path in paths}
    # Named up front, the modules load together, and not one level of imports after another.
    links = "".join(f'<link rel="modulepreload" href="{name}" />' for name in files if name.endswith(".js"))
    files["index.html"] = files["index.html"].replace(b"<!-- modules -->", links.encode())
    return {name: (content, f'"{hashlib.sha256(content).hexdigest()[:32]}"') for name, content in files.items()}


def _serve(name: str, request: Request) -> Response:
    if name not in _files():
        raise NotFound("The console has no such file.")
    content, etag = _files()[name]
    headers = HEADERS | {"ETag": etag}
    if etag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=MEDIA_TYPES[Path(name).suffix])


@router.get("/")
async def page(request: Request) -> Response:
    return _serve("index.html", request)


@router.get("/console/{path:path}")
async def asset(path: str, request: Request) -> Response:
    return _serve(f"console/{path}", request)


@router.get("/client.js")
async def client(request: Request) -> Response:
    response = _serve("client.js", request)
    response.headers["Access-Control-Allow-Origin"] = "*"
    return response
