import random

import pytest
from PIL import ExifTags, Image, ImageChops, ImageDraw, ImageStat

from .samples import picture_of, saved

RED, WHITE = (255, 0, 0), (255, 255, 255)
Turn = Image.Transpose


def near(colour):
    return pytest.approx(colour, abs=8)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "turn"),
    [(2, Turn.FLIP_LEFT_RIGHT), (3, Turn.ROTATE_180), (6, Turn.ROTATE_90), (8, Turn.ROTATE_270)],
)
def test_a_photo_is_turned_upright(extract, kind, orientation, turn):
    upright = Image.new("RGB", (60, 100), WHITE)
    upright.paste(RED, (0, 0, 30, 30))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation

    result = extract(saved(upright.transpose(turn), kind, exif=exif))

    assert result.attributes == {"width": 60, "height": 100, "frames": 1}
    for part in ("image", "preview"):
        assert picture_of(result, part).size == (60, 100)
        assert picture_of(result, part).getpixel((10, 10)) == near(RED)


def test_location_and_other_metadata_are_left_behind(extract):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (52.0, 31.0, 0.0), ExifTags.GPS.GPSMapDatum: "hideout"}
    photo = saved(Image.new("RGB", (50, 50)), "JPEG", exif=exif, xmp=b"<x>hideout</x>", comment="hideout")
    assert photo.count(b"hideout") == 3

    result = extract(photo)

    for part in ("image", "preview"):
        assert b"hideout" not in result.parts[part].read_bytes()
        assert not picture_of(result, part).getexif()


@pytest.mark.parametrize(
    ("mode", "value", "kind", "options", "colour"),
    [
        ("RGBA", (0, 0, 0, 0), "PNG", {}, WHITE),
        ("LA", (0, 128), "PNG", {}, (127, 127, 127)),
        ("P", 0, "GIF", {"transparency": 0}, WHITE),
        ("I;16", 2**15, "PNG", {}, (128, 128, 128)),
        ("CMYK", (0, 255, 255, 0), "JPEG", {}, RED),
        ("1", 1, "BMP", {}, WHITE),
        ("RGB", RED, "AVIF", {}, RED),
    ],
)
def test_every_colour_mode_becomes_rgb_on_white(extract, mode, value, kind, options, colour):
    result = extract(saved(Image.new(mode, (20, 20), value), kind, **options))

    assert picture_of(result).getpixel((5, 5)) == near(colour)


@pytest.mark.parametrize(
    ("kind", "size", "scaled"),
    [("JPEG", (4800, 1200), (2000, 500)), ("PNG", (4800, 1200), (2000, 500)), ("PNG", (1, 9000), (1, 2000))],
)
def test_a_large_image_is_scaled_and_reports_its_own_size(extract, kind, size, scaled):
    result = extract(saved(Image.new("RGB", size, RED), kind))

    assert (result.attributes["width"], result.attributes["height"]) == size
    assert picture_of(result).size == scaled
    assert picture_of(result).getpixel((scaled[0] - 1, scaled[1] - 1)) == near(RED)
    assert max(picture_of(result, "preview").size) == 512


def test_the_hardest_image_to_compress_is_within_every_providers_limit(extract):
    noise = Image.frombytes("RGB", (2000, 2000), random.Random(1).randbytes(12_000_000))

    assert extract(saved(noise, "BMP")).parts["image"].stat().st_size < 3_750_000  # 5 MB in base64


def test_small_coloured_text_in_a_screenshot_stays_sharp(extract):
    screenshot = Image.new("RGB", (1920, 1080), "navy")
    ImageDraw.Draw(screenshot).text((0, 0), "error: connection refused", "red")

    difference = ImageChops.difference(picture_of(extract(saved(screenshot, "PNG"))), screenshot)

    assert max(ImageStat.Stat(difference.crop((0, 0, 110, 12))).mean) < 8


def test_a_pixel_bomb_is_refused_by_its_header(extract):
    result = extract(saved(Image.new("1", (12_000, 10_001)), "PNG")[:200])

    assert result.mime_type == "image/png"
    assert "too many pixels: 12,000 by 10,001" in result.reason


def test_a_cut_image_is_corrupt(extract):
    assert "corrupt" in extract(saved(Image.effect_noise((200, 200), 50), "JPEG")[:2000]).reason
