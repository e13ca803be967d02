"""An MCP tool's result as our outcome. Importing this module imports `mcp`."""

import base64
import mimetypes
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from mcp import types

from ..core.encoding import clean_text, to_json_text
from ..core.files import File
from .outcome import ToolOutcome, mention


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

    # Structured content restates the text. Servers also wrap a plain string as {"result": ...}, which adds nothing.
    structured = result.structured_content
    is_json = structured not in (None, {"result": "\n".join(texts)}) and not (result.is_error and texts)
    lines = [to_json_text(structured)] if is_json else texts
    return ToolOutcome("\n".join(lines + notes), is_json and not notes, result.is_error, tuple(files))


def _file(block: types.ImageContent | types.AudioContent | types.EmbeddedResource, name: str) -> File:
    if isinstance(block, types.EmbeddedResource):
        resource = block.resource
        name = PurePosixPath(unquote(urlsplit(resource.uri).path)).name or name
        mime_type = resource.mime_type
        if isinstance(resource, types.TextResourceContents):
            data = clean_text(resource.text).encode()
        else:
            data = base64.b64decode(resource.blob)
    else:
        mime_type, data = block.mime_type, base64.b64decode(block.data)
    extension = "" if "." in name else mimetypes.guess_extension(mime_type or "") or ""
    return File(name + extension, data)
