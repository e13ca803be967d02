"""Files through the HTTP API."""

import base64

from tests.support.service import ok


def upload(api, data, filename="file", **options):
    return ok(api.post("/attachments", files={"file": (filename, data, "application/octet-stream")}, **options), 201)


def inline(data, filename="file"):
    return {"filename": filename, "data": base64.b64encode(data).decode()}


def about(*files, text="What is this?"):
    """A message with these uploads or inline files."""
    return {"content": text, "attachments": [{"id": file["id"]} if "id" in file else file for file in files]}


def on_disk(folder):
    """The ids of the files whose bytes are in a data folder."""
    return sorted(path.name for path in folder.glob("attachments/*"))
