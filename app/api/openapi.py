"""What the OpenAPI document needs, beyond what FastAPI finds by itself, to be fit for generators."""

import json
import re
from typing import Any

from ..core.records import JsonObject
from .links import SIGNATURE
from .problems import Problem

SCHEMAS = "#/components/schemas/"
DESCRIPTION = (
    "Start a run with `POST /threads/{thread_id}/runs`, and read its events as they happen. "
    "Every error is a `Problem` with a stable `code`."
)

SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer", "description": "A service key, or a user's JWT."},
    "user": {"type": "apiKey", "in": "header", "name": "X-User-Id", "description": "Whom a service key acts for."},
    "link": {"type": "apiKey", "in": "query", "name": SIGNATURE, "description": "Part of a signed link."},
}
# The empty choice is for a service with authentication off, or with a hook of its own.
CREDENTIALS: list[JsonObject] = [{"bearer": []}, {"bearer": [], "user": []}, {}]

HEADERS = {
    "X-Run-Id": "The run that this answer belongs to.",
    "Location": "The path of the run.",
    "Retry-After": "Seconds to wait, where waiting helps.",
    "WWW-Authenticate": "`Bearer`.",
    "Content-Range": "The bytes that are sent, and the file's size.",
}
HEADER_OF_STATUS = {"206": "Content-Range", "401": "WWW-Authenticate", "429": "Retry-After", "503": "Retry-After"}

EXAMPLES: dict[str, list[JsonObject]] = {
    "NewThread": [{"title": "Order 7", "metadata": {"project": "apollo"}}],
    "ThreadChanges": [{"title": "Refund for order 7", "metadata": {"project": None, "done": True}}],
    "NewMessage": [{"content": "See the note.", "attachments": [{"filename": "note.txt", "data": "SGVsbG8="}]}],
    "Fork": [{"before_message_id": "msg_657f3c2a1b9e04d1c0a7f3e2b6a58"}],
    "Continuation": [{"decisions": [{"tool_call_id": "call_657f3c2a1b9e08b3e5d9c1a0f4e27", "action": "approve"}]}],
    "Problem": [
        {
            "type": "about:blank",
            "title": "Not Found",
            "status": 404,
            "code": "thread_not_found",
            "detail": "There is no thread 'demo'.",
        }
    ],
}


def described_headers(*names: str) -> JsonObject:
    """A response's `headers`."""
    return {name: {"description": HEADERS[name], "schema": {"type": "string"}} for name in names}


def event_content(event: str | None = None) -> JsonObject:
    """A stream's `content`. `itemSchema` describes each event; generators, which know only `schema`, pass text on."""
    typed = {"contentMediaType": "application/json", "contentSchema": {"$ref": SCHEMAS + event}} if event else {}
    item = {"type": "object", "required": ["data"], "properties": {"data": {"type": "string", **typed}}}
    return {"text/event-stream": {"schema": {}, "itemSchema": item}}


def complete(document: dict[str, Any]) -> dict[str, Any]:
    """Changes the document in place."""
    text = re.sub(r"\bPage_(\w+)_\b", r"\1Page", json.dumps(document)).replace("Body_upload_attachment", "Upload")
    # A model that is both sent and received has two schemas, whose names must be identifiers too.
    text = re.sub(r'(?<=\w)-(?:Input|(Output))(?=")', r"\1", text)
    document.update(json.loads(text))
    document["info"]["description"] = DESCRIPTION
    document["components"]["securitySchemes"] = SECURITY_SCHEMES

    schemas = document["components"]["schemas"]
    schemas["Problem"] = Problem.model_json_schema()
    events = schemas["ExecutionDetails"]["properties"]["events"]
    schemas["ExecutionEvent"], events["items"] = events["items"], {"$ref": SCHEMAS + "ExecutionEvent"}
    for name, examples in EXAMPLES.items():
        schemas[name]["examples"] = examples
    for name, schema in schemas.items():
        _complete_schema(name, schema)
    used = set(re.findall(rf"{SCHEMAS}(\w+)", json.dumps(document)))
    document["components"]["schemas"] = {name: schemas[name] for name in sorted(used)}

    for operations in document["paths"].values():
        for operation in operations.values():
            _complete_operation(operation)
    return document


def _complete_schema(name: str, schema: JsonObject) -> None:
    schema["title"] = name
    if "properties" in schema and schema.get("additionalProperties") is True and name != "Problem":
        del schema["additionalProperties"]  # it is the default, but spelt out it lets any misspelt field type-check
    for key, field in schema.get("properties", {}).items():
        field.pop("title", None)  # generators would name types after it
        # They also take a field that has a default to be always present, which makes it required in a request.
        if (default := field.pop("default", None)) not in (None, "") and key not in schema.get("required", ()):
            field["description"] = f"{field.get('description', '')} By default, `{json.dumps(default)}`.".lstrip()


def _complete_operation(operation: JsonObject) -> None:
    responses = operation["responses"]
    if "401" in responses:
        operation["security"] = [*CREDENTIALS, {"link": []}] if operation.pop("x-opens-by-link", 0) else CREDENTIALS
    if "requestBody" not in operation:
        responses.pop("415", None)
    for status, response in responses.items():
        if header := HEADER_OF_STATUS.get(status):
            response["headers"] = response.get("headers", {}) | described_headers(header)
        if "*/*" in (content := response.get("content", {})):  # which generators do not know
            response["content"] = {"application/octet-stream": content["*/*"], **content}
    operation["responses"] = dict(sorted(responses.items()))
