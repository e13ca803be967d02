"""The console at `/`, and the browser client that it shares with users' own pages."""

import gzip
import hashlib
import re
from functools import cache
from pathlib import Path

from fastapi import APIRouter, Request, Response

from ...core.errors import NotFound
from . import markdown, me, slices

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
STYLES = ["base", "shell", "chat", "activity", "prose", "pages", "charts"]  # in the order of the cascade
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
    "Vary": "Accept-Encoding",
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
    # The styles go as one file. The modules are named up front, so that they load together and not level by level.
    files["console/styles/all.css"] = b"".join(files.pop(f"console/styles/{name}.css") for name in STYLES)
    links = "".join(f'<link rel="modulepreload" href="{name}" />' for name in files if name.endswith(".js"))
    page = files["index.html"].decode().replace("<!-- modules -->", links)
    # With the digest in their addresses, a browser can keep the files, and an upgrade never mixes old ones with new.
    files["index.html"] = re.sub('(href|src)="', rf"\g<0>console/{digest}/", page).encode()
    return files, digest


def address_of(name: str) -> str:
    """Relative to the service's root."""
    return f"console/{_files()[1]}/{name}"


_compressed = cache(gzip.compress)


def _serve(name: str, request: Request, asked_digest: str = "") -> Response:
    files, digest = _files()
    if name not in files:
        raise NotFound("The console has no such file.")
    headers = HEADERS | {"ETag": f'W/"{digest}"', "Cache-Control": KEEP if asked_digest == digest else "no-cache"}
    if digest in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    content = files[name]
    if "gzip" in request.headers.get("accept-encoding", ""):
        content, headers["Content-Encoding"] = _compressed(content), "gzip"
    return Response(content, headers=headers, media_type=MEDIA_TYPES[Path(name).suffix])


@router.get("/")
async def page(request: Request) -> Response:
    return _serve("index.html", request)


@router.get("/console/{path:path}")
async def asset(path: str, request: Request) -> Response:
    digest, _, name = path.partition("/")
    return _serve(name, request, digest)


@router.get("/client.js")
async def client(request: Request) -> Response:
    response = _serve("client.js", request)
    response.headers["Access-Control-Allow-Origin"] = "*"
    return response
