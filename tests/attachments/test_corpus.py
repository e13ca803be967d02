"""Files that real programs wrote."""

import hashlib
import io
import json
import random

import pytest
from PIL import Image

from tests.support.service import ok
from treadle import Agent
from treadle.testing import ScriptedModel

from .uploads import upload


@pytest.fixture
def files(corpus):
    folder = corpus / "attachments"
    expectations = json.loads((folder / "expected.json").read_bytes())
    assert expectations
    return [(name, (folder / name).read_bytes(), expected) for name, expected in expectations.items()]


@pytest.mark.parametrize("back_end", ["disk", "s3"])
def test_every_file_gives_its_expected_values(serve, files, back_end, request, subtests):
    s3 = request.getfixturevalue("s3") if back_end == "s3" else None
    where = {"s3_endpoint_url": s3.endpoint, "s3_bucket": s3.new_bucket()} if s3 else {}
    api, keys = serve(Agent(model=ScriptedModel()), **where), []

    for name, data, expected in files:
        with subtests.test(name):
            file = upload(api, data, name)
            keys += [f"{file['id']}/{part}" for part in ("original", *file["parts"])]
            attributes, text = file["attributes"], api.get(f"/attachments/{file['id']}/text").text

            assert file == ok(api.get(f"/attachments/{file['id']}"))
            assert (file["filename"], file["mime_type"]) == (name, expected["mime"])
            assert (file["size"], file["sha256"]) == (expected["bytes"], hashlib.sha256(data).hexdigest())
            assert api.get(file["url"]).content == data
            if "unreadable" in expected and "visible_text" not in expected:
                assert (file["status"], file["parts"]) == ("unreadable", [])
                assert "password" in file["reason"]
                continue
            assert (file["status"], file["reason"]) == ("processed", None)
            assert ("page-1" in file["parts"]) == ("visible_text" in expected)
            for key in expected.keys() & {"pages", "width", "height", "frames", "encoding"}:
                assert attributes[key] == expected[key]
            for phrase in expected.get("contains", []):
                assert phrase in " ".join(text.split())
            for field, value in expected.get("form_fields", {}).items():
                assert f"{field}: {value}" in text
            if "duration_seconds" in expected:
                assert attributes["duration_seconds"] == pytest.approx(expected["duration_seconds"], abs=0.1)
            if expected["mime"].startswith(("image/", "application/pdf")):
                preview = Image.open(io.BytesIO(api.get(file["preview_url"]).content))
                assert preview.format == "JPEG" and max(preview.size) <= 512

    if s3:
        assert s3.keys(where["s3_bucket"]) == sorted(keys)


def test_a_binary_file_keeps_its_type_under_a_wrong_name(extract, files):
    for name, data, expected in files:
        if "encoding" not in expected and "unreadable" not in expected:
            assert extract(data, "notes.txt").mime_type == expected["mime"], name


def test_a_damaged_file_gives_a_reason_or_a_reading_and_never_an_error(extract, files):
    chance = random.Random(5)
    for name, data, _ in files:
        scratched = bytearray(data)
        for _ in range(20):
            scratched[chance.randrange(len(data))] = chance.randrange(256)
        for damaged in (data[: len(data) // 2], bytes(scratched)):
            result = extract(damaged, name)
            if not result.mime_type.startswith("audio/"):
                assert bool(result.reason) != bool(result.parts), name
