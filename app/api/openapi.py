"""What the OpenAPI document needs beyond what FastAPI finds by itself."""

from typing import Any

from .problems import Problem


def complete(document: dict[str, Any]) -> dict[str, Any]:
    schemas = document["components"]["schemas"]
    schemas["Problem"] = Problem.model_json_schema()
    events = schemas["ExecutionDetails"]["properties"]["events"]
    schemas["ExecutionEvent"], events["items"] = events["items"], {"$ref": "#/components/schemas/ExecutionEvent"}
    return document
