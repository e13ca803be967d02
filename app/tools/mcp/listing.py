"""Reading a server's list of tools. Importing this module imports `mcp`."""

import logging
from typing import Any

from mcp import Client, types
from mcp.client import MCPMessage, SendNext
from pydantic import ValidationError

from ...core.records import JsonObject
from ...core.schemas import describe, problems_in

log = logging.getLogger("treadle.tools")

MAX_PAGES = 1_000
_READ = ("name", "title", "description", "annotations")


async def list_tools(client: Client) -> list[types.Tool]:
    tools, cursor, asked = [], None, set[str | None]()
    for _ in range(MAX_PAGES):
        asked.add(cursor)
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        # Only `None` is the end. A server that means its empty cursor as one leads back to a page that was read.
        if (cursor := page.next_cursor) in asked:
            return tools
    raise ValueError(f"its list of tools does not end after {MAX_PAGES:,} pages")


class ListingRepair:
    """Client middleware. The SDK refuses a whole list for one odd tool, so each is mended or left out before that."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._reported: set[str] = set()

    async def __call__(self, message: MCPMessage[Any], call_next: SendNext) -> JsonObject:
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        return result | {"tools": [tool for listed in result["tools"] if (tool := self._usable(listed))]}

    def _usable(self, listed: Any) -> JsonObject | None:
        listed = listed if isinstance(listed, dict) else {}
        tool = {key: listed[key] for key in _READ if listed.get(key) is not None}
        try:
            tool["inputSchema"] = _object_schema(listed.get("inputSchema") or {})
            types.Tool.model_validate(tool)
        except ValueError as error:
            why = describe(problems_in(error)) if isinstance(error, ValidationError) else error
            if (report := f"{tool.get('name')!r:.100} of {self._label} is left out: {why}") not in self._reported:
                self._reported.add(report)
                log.warning("The MCP tool %s", report)
            return None
        return tool


def _object_schema(listed: Any) -> JsonObject:
    """Arguments are always an object, whether or not a schema says so."""
    if not isinstance(listed, dict) or "object" not in str(listed.get("type") or "object"):
        raise ValueError("its input schema is not that of an object")
    schema = {key: value for key, value in listed.items() if value is not None} | {"type": "object"}
    if schema.keys() <= {"type", "title", "description", "$schema"}:
        return schema | {"properties": {}, "additionalProperties": True}  # some providers insist on `properties`
    properties, required = schema.get("properties") or {}, schema.get("required", [])  # PHP writes `{}` as `[]`
    if not (isinstance(required, list) and all(isinstance(each, str) for each in required)):
        raise ValueError("`required` in its input schema is not a list of names")
    if not (isinstance(properties, dict) and all(isinstance(each, dict | bool) for each in properties.values())):
        raise ValueError("`properties` in its input schema does not hold schemas")
    if "properties" in schema:
        schema["properties"] = {k: {} if each is True else each for k, each in properties.items() if each is not False}
    return schema
