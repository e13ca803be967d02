"""Uploads and downloads."""

import asyncio
import hashlib
import re
import shutil
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Form, Header, Query, Response, UploadFile
from fastapi.responses import StreamingResponse

from ...core.charsets import charset_of
from ...core.errors import Conflict, InvalidRequest, NotFound, TreadleError
from ...core.files import ORIGINAL, Attachment
from ..deps import OPENS_BY_LINK, Caller, Key, Me, guarded_router
from ..problems import documented, problem

router = guarded_router("attachments")

# What a browser shows without running anything. The rest, HTML and SVG above all, only downloads.
SHOWN_INLINE = re.compile(r"image/(png|jpeg|gif|webp)|audio/.*|video/.*")
SAFE_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "Cache-Control": "private, no-store",  # a browser's cache does not know that its user has changed
    "Referrer-Policy": "no-referrer",
}
_BYTES: dict[str, Any] = {"content": {"*/*": {"schema": {"type": "string", "format": "binary"}}}}
_DOWNLOAD: dict[str, Any] = {"response_class": Response, "openapi_extra": OPENS_BY_LINK}


class RangeNotSatisfiable(TreadleError):
    """The range lies outside the file."""

    status, code = 416, "range_not_satisfiable"


@router.post("/attachments", status_code=201, responses=documented(Conflict))
async def upload_attachment(
    file: UploadFile,
    me: Me,
    key: Key = None,
    encoding: Annotated[str | None, Form(description="A text file's encoding, such as `windows-1252`.")] = None,
    charset: Annotated[str | None, Form(description="The same as `encoding`.")] = None,
) -> Attachment:
    """Stores and reads a file. It expires after a day unless a message takes it."""
    if set(await me.request.form()) - {"file", "encoding", "charset"}:
        raise InvalidRequest("Send one file a request, in the field `file`, and no other field but `encoding`.")
    encoding = encoding or charset or charset_of(file.content_type)
    files, filename = me.runtime.files, file.filename or "file"
    files.check_size(filename, file.size or 0)
    digest = key and (await asyncio.to_thread(hashlib.file_digest, file.file, "sha256")).hexdigest()  # type: ignore[arg-type]

    def write(path: Path) -> None:
        file.file.seek(0)
        with path.open("wb") as copy:
            shutil.copyfileobj(file.file, copy)

    asked = " ".join(filter(None, [digest, filename, encoding]))
    return me.links.attachment(await files.add_written(me.owner, filename, write, me.key(key, asked), encoding))


@router.get("/attachments/{attachment_id}")
async def get_attachment(attachment_id: str, me: Me) -> Attachment:
    return me.links.attachment(await me.runtime.files.get(me.owner, attachment_id))


@router.delete("/attachments/{attachment_id}", status_code=204, responses=documented(Conflict))
async def delete_attachment(attachment_id: str, me: Me) -> None:
    """Removes an upload that no thread holds."""
    await me.runtime.files.delete(me.owner, attachment_id)


@router.get(
    "/attachments/{attachment_id}/content",
    responses={200: _BYTES, 206: {"description": "The range.", **_BYTES}, **documented(RangeNotSatisfiable)},
    **_DOWNLOAD,
)
async def get_attachment_content(
    attachment_id: str, me: Me, asked: Annotated[str | None, Header(alias="Range")] = None
) -> Response:
    """The file as it was uploaded."""
    file = await me.runtime.files.get(me.owner, attachment_id)
    disposition = "inline" if SHOWN_INLINE.fullmatch(file.mime_type) else "attachment"
    headers = SAFE_HEADERS | {
        "Content-Type": file.mime_type,  # set here, or Starlette would claim that text is UTF-8
        "Content-Disposition": f"{disposition}; filename*=UTF-8''{quote(file.filename, safe='')}",
        "Accept-Ranges": "bytes",
        "ETag": f'"{file.sha256}"',
    }
    start, end = (part := _range(asked, file.size)) or (0, file.size)
    if part and start >= end:
        detail = f"The file has {file.size} bytes."
        return problem(416, RangeNotSatisfiable.code, detail, {"Content-Range": f"bytes */{file.size}"})
    if part:
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{file.size}"
    chunks = await me.runtime.files.open(file, ORIGINAL, start, end if part else None)
    return StreamingResponse(chunks, 206 if part else 200, headers | {"Content-Length": str(end - start)})


def _range(header: str | None, size: int) -> tuple[int, int] | None:
    """One range as `[start:end]`. HTTP lets a server ignore any other kind and send the whole."""
    match = re.fullmatch(r"bytes=([0-9]{0,18})-([0-9]{0,18})", header or "")
    if not match or not any(match.groups()):
        return None
    first, last = match.groups()
    if first and last and int(last) < int(first):
        return None
    if not first:
        return max(0, size - int(last)), size
    return int(first), min(size, int(last) + 1) if last else size


@router.get(
    "/attachments/{attachment_id}/text",
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
    **_DOWNLOAD,
)
async def get_attachment_text(attachment_id: str, me: Me) -> Response:
    """The text that was extracted."""
    return await _part(me, attachment_id, "text", "text/plain")


@router.get("/attachments/{attachment_id}/preview", responses={200: _BYTES}, **_DOWNLOAD)
async def get_attachment_preview(
    attachment_id: str,
    me: Me,
    page: Annotated[int | None, Query(ge=1, description="This page of a PDF instead, large enough to read.")] = None,
) -> Response:
    """A small JPEG of an image, or of a PDF's first page."""
    if page:
        file = await me.runtime.files.get(me.owner, attachment_id)
        jpeg = await me.runtime.files.draw_page(me.owner, file, page)
        return Response(jpeg, headers=SAFE_HEADERS, media_type="image/jpeg")
    return await _part(me, attachment_id, "preview", "image/jpeg")


async def _part(me: Caller, attachment_id: str, part: str, media_type: str) -> Response:
    file = await me.runtime.files.get(me.owner, attachment_id)
    if part not in file.parts:
        raise NotFound(f"This attachment has no {part}. {file.reason or ''}".strip(), code=f"{part}_not_found")
    return StreamingResponse(await me.runtime.files.open(file, part), headers=SAFE_HEADERS, media_type=media_type)
