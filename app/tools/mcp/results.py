"""An MCP tool's result as our outcome. Importing this module imports `mcp`."""

import base64
import json
import mimetypes
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from mcp import types

from ...core.charsets import charset_of, known_encoding
from ...core.encoding import clean_text, from_json, to_json_text
from ...core.errors import InvalidRequest
from ...core.files import File
from ..outcome import ToolOutcome, mention


def outcome_from(result: types.CallToolResult) -> ToolOutcome:
    texts: list[str] = []
    notes: list[str] = []
    files: list[File] = []
    for block in result.content:
        if isinstance(block, types.TextContent):
            texts.append(block.text)
        elif isinstance(block, types.ResourceLink):
            notes.append(f"[Link: {block.name}, {block.uri}]")  # never fetched
        else:
            files.append(_file(block, f"{block.type}-{len(files) + 1}"))
            notes.append(mention(files[-1]))

    structured = result.structured_content
    if structured in (None, {"result": "\n".join(texts)}):  # servers wrap a plain string so, which adds nothing
        return ToolOutcome("\n".join(texts + notes), is_error=result.is_error, files=tuple(files))
    lines = [*_not_restating(texts, structured), to_json_text(structured), *notes]
    return ToolOutcome("\n".join(lines), is_json=len(lines) == 1, is_error=result.is_error, files=tuple(files))


def _not_restating(texts: list[str], structured: Any) -> list[str]:
    """Text often repeats the structured content, a field of it or a list's items. But it may be the real answer."""
    fields = list(structured.values()) if isinstance(structured, dict) else [structured]
    items = [item for field in fields if isinstance(field, list) for item in field]
    known = {json.dumps(value, sort_keys=True) for value in (structured, *fields, *items)}

    def restates(text: str) -> bool:
        with suppress(ValueError):
            return json.dumps(text) in known or json.dumps(from_json(text), sort_keys=True) in known
        return False

    return [text for text in texts if not restates(text)]


def _file(block: types.ImageContent | types.AudioContent | types.EmbeddedResource, name: str) -> File:
    encoding = None
    if isinstance(block, types.EmbeddedResource):
        resource = block.resource
        name = PurePosixPath(unquote(urlsplit(resource.uri).path)).name or name
        mime_type = resource.mime_type
        if isinstance(resource, types.TextResourceContents):
            data = clean_text(resource.text).encode()
        else:
            data = base64.b64decode(resource.blob)
            with suppress(InvalidRequest):  # an unknown name must not cost the result of a call that ran
                encoding = known_encoding(charset_of(mime_type))
    else:
        mime_type, data = block.mime_type, base64.b64decode(block.data)
    extension = "" if "." in name else mimetypes.guess_extension(mime_type or "") or ""
    return File(name + extension, data, encoding)
