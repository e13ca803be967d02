"""An agent's card."""

import hashlib
from importlib.metadata import version
from urllib.parse import quote

from fastapi import Response

from ....agent.runnable import Runnable
from ....agent.spec import AgentSpec
from ....core.encoding import to_json, to_json_text
from ....core.records import JsonObject
from ...deps import Caller, service_of
from ..addresses import own_address
from ..calling import description_of

TEXT, JSON, ANY = "text/plain", "application/json", "*/*"
_SECURITY = {
    "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
    "securityRequirements": [{"schemes": {"bearer": {"list": []}}}],
}


def card_response(me: Caller, agent: Runnable) -> Response:
    body = to_json(_card(me, agent))
    headers = {"ETag": f'"{hashlib.sha256(body).hexdigest()[:32]}"', "Cache-Control": "private, max-age=60"}
    if headers["ETag"] in me.request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type=JSON)


def _card(me: Caller, agent: Runnable) -> JsonObject:
    spec = agent if isinstance(agent, AgentSpec) else None
    description = description_of(agent)
    # A card has no field for a schema.
    takes = f" It takes a data part that fits {to_json_text(agent.input.json)}" if agent.input else ""
    url = f"{own_address(me.request)}/agents/{quote(agent.name, safe='')}/a2a"
    skill = {"id": agent.name, "name": agent.name, "description": description + takes}
    return {
        "name": agent.name,
        "description": description,
        "version": (spec and spec.version) or version("treadle"),
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": True, "pushNotifications": False, "extendedAgentCard": False},
        "defaultInputModes": [JSON, TEXT] if agent.input else [TEXT, JSON, ANY],
        "defaultOutputModes": [JSON if agent.output else TEXT],
        "skills": [skill | {"tags": ["agent" if spec else "workflow"]}],
        **(_SECURITY if service_of(me.request).access.is_on else {}),
    }
