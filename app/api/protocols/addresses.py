"""Whole addresses, since these clients are served from another origin."""

from fastapi import Request

from ...core.files import Attachment
from ..deps import Caller, service_of


def own_address(request: Request) -> str:
    """Where clients reach the service, with no slash at the end."""
    mounted = request.base_url.replace(path=request.scope.get("root_path", ""))
    return str(service_of(request).settings.public_url or mounted).rstrip("/")


def url_of(me: Caller, file: Attachment) -> str:
    return own_address(me.request) + str(me.links.attachment(file).url).removeprefix(me.links.path(""))
