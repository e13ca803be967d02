"""The API reference at `/docs`. Its files are served from here, so it works offline and runs no other site's script."""

from functools import cache
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from starlette.staticfiles import StaticFiles

from .console import address_of

router = APIRouter(include_in_schema=False)


@router.get("/docs")
async def reference() -> Response:
    # Relative addresses hold under any prefix.
    page = get_swagger_ui_html(
        title="Treadle API",
        openapi_url="openapi.json",
        swagger_js_url="docs/swagger-ui-bundle.js",
        swagger_css_url="docs/swagger-ui.css",
        swagger_favicon_url=address_of("console/logo.svg"),
        swagger_ui_parameters={"validatorUrl": None},
    )
    page.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
    return page


@router.get("/docs/{name}")
async def reference_asset(name: Literal["swagger-ui-bundle.js", "swagger-ui.css"], request: Request) -> Response:
    return await _files().get_response(name, request.scope)


@cache
def _files() -> StaticFiles:
    return StaticFiles(packages=[("fastapi_offline", "static")])
