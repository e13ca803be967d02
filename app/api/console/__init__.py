"""The console at `/`, and the browser client that it shares with users' own pages."""

import hashlib
import re
from functools import cache
from pathlib import Path

from fastapi import APIRouter, Request, Response

from ...core.errors import NotFound
from . import markdown, me, slices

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
}
KEEP = "max-age=31536000, immutable"

router = APIRouter(include_in_schema=False)
for routes in (markdown, me, slices):
    router.include_router(routes.router)


@cache
def _files() -> tuple[dict[str, bytes], str]:
    """Each file's content, and a digest of them all. They are few and small, and a page load asks for them all."""
    paths = sorted(path for path in STATIC.rglob("*") if path.suffix in MEDIA_TYPES)
    files = {path.relative_to(STATIC).as_posix(): path.read_bytes() for path in paths}
    digest = hashlib.sha256(repr(files).encode()).hexdigest()[:16]
    # Named up front, the modules load together, and not one level of imports after another.
    links = "".join(f'<link rel="modulepreload" href="{name}" />' for name in files if name.endswith(".js"))
    page = files["index.html"].decode().replace("<!-- modules -->", links)
    # With the digest in their addresses, a browser can keep the files, and an upgrade never mixes old ones with new.
    files["index.html"] = re.sub('(href|src)="', rf"\g<0>console/{digest}/", page).encode()
    return files, digest


def _serve(name: str, request: Request, asked_digest: str = "") -> Response:
    files, digest = _files()
    if name not in files:
        raise NotFound("The console has no such file.")
    headers = HEADERS | {"ETag": f'"{digest}"', "Cache-Control": KEEP if asked_digest == digest else "no-cache"}
    if digest in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(files[name], headers=headers, media_type=MEDIA_TYPES[Path(name).suffix])


@router.get("/")
async def page(request: Request) -> Response:
    return _serve("index.html", request)


@router.get("/console/{path:path}")
async def asset(path: str, request: Request) -> Response:
    if found := re.fullmatch(r"([0-9a-f]{16})/(.+\.(?:js|css|svg))", path):
        return _serve(found[2], request, found[1])
    return _serve(f"console/{path}", request)


@router.get("/client.js")
async def client(request: Request) -> Response:
    response = _serve("client.js", request)
    response.headers["Access-Control-Allow-Origin"] = "*"
    return response
