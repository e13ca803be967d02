"""Files that real programs wrote."""

import hashlib
import json
import random

import pytest

from .samples import picture_of, text_of


@pytest.fixture
def files(corpus):
    folder = corpus / "attachments"
    expectations = json.loads((folder / "expected.json").read_bytes())
    assert expectations
    return [(name, (folder / name).read_bytes(), expected) for name, expected in expectations.items()]


def test_every_file_gives_its_expected_values(extract, files, subtests):
    for name, data, expected in files:
        with subtests.test(name):
            result = extract(data, name)

            assert result.mime_type == expected["mime"]
            assert (result.size, result.sha256) == (expected["bytes"], hashlib.sha256(data).hexdigest())
            if "visible_text" in expected:
                assert max(picture_of(result, "page-1").size) == 2000
            elif "unreadable" in expected:
                assert "password" in result.reason
                assert not result.parts
            else:
                assert result.reason is None
            for key in expected.keys() & {"pages", "width", "height", "frames", "encoding"}:
                assert result.attributes[key] == expected[key]
            for phrase in expected.get("contains", []):
                assert phrase in " ".join(text_of(result).split())
            for field, value in expected.get("form_fields", {}).items():
                assert f"{field}: {value}" in text_of(result)
            if "width" in expected:
                assert picture_of(result).size == (expected["width"], expected["height"])
            if "duration_seconds" in expected:
                assert result.attributes["duration_seconds"] == pytest.approx(expected["duration_seconds"], abs=0.1)
                assert not result.parts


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
