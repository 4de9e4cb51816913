import io

import numpy as np
import pytest
import pyvips
from PIL import Image, PngImagePlugin

from a2e2_mm.views import pictures
from a2e2_mm.views.pictures import NOT_FOUND, UNREADABLE, cut_pictures

BOX = np.array([[180, 140, 220, 160]])


def cut(*paths, bounds=BOX):
    names = np.array([str(path) for path in paths])
    return list(cut_pictures(names, dict.fromkeys(range(len(paths)), bounds)).values())


def contrast(picture, box=BOX[0]):
    """How much brighter the middle of the box is than a corner of the picture."""
    pixels = Image.open(io.BytesIO(picture.jpeg)).convert("L")
    middle = ((box[:2] + box[2:]) / 2 - picture.window[:2]) * pixels.width / picture.window[2]
    return pixels.getpixel(tuple(middle.astype(int))) - pixels.getpixel((4, 4))


def scene(sea=20, ship=220, dtype=np.uint8, bands=1):
    pixels = np.full((300, 400, bands), sea, dtype)
    pixels[140:160, 180:220] = ship
    return pixels


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("16-bit.png", scene(20_000, 60_000, np.uint16)),
        ("11-bit.png", scene(300, 2000, np.uint16)),
        ("11-bit-colour.tif", scene(300, 400, np.uint16, bands=3)),
        ("eight-bands.tif", scene(300, 400, np.uint16, bands=8)),
        ("reflectance.tif", scene(0.02, 0.3, np.float32)),
        ("decibels.tif", scene(-25, -3, np.float32)),
    ],
)
def test_images_of_any_depth_are_legible(tmp_path, name, pixels):
    if pixels.dtype.kind == "f":
        pixels[100, 150:160], pixels[101, 150:190] = np.nan, -3e38
    pyvips.Image.new_from_array(pixels, interpretation="auto").write_to_file(str(tmp_path / name))
    (made,) = cut(tmp_path / name)
    assert contrast(made.pictures[0]) > 200


def test_a_bad_image_costs_only_its_own_pictures(tmp_path):
    image, notes = Image.fromarray(scene()[..., 0]), PngImagePlugin.PngInfo()
    notes.add_text("notes", "x" * 2_000_000, zip=True)
    image.save(tmp_path / "good.png")
    image.save(tmp_path / "notes.png", pnginfo=notes)
    whole = (tmp_path / "good.png").read_bytes()
    (tmp_path / "short.png").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.jpg").write_text("not an image")
    names = ("notes.png", "short.png", "text.jpg", "absent.png", "good.png")
    *bad, good = cut(*(tmp_path / name for name in names))
    assert [made.problem for made in bad] == [UNREADABLE, UNREADABLE, UNREADABLE, NOT_FOUND]
    assert contrast(good.pictures[0]) > 190


def test_a_photograph_is_turned_as_the_detector_saw_it_and_its_metadata_is_left_out(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # Stored a quarter turn to the left.
    stored = Image.fromarray(np.rot90(scene()[..., 0]))
    stored.save(tmp_path / "turned.jpg", exif=exif, comment=b"private")
    (picture,) = cut(tmp_path / "turned.jpg")[0].pictures
    assert (
        contrast(picture) > 190 and b"private" not in picture.jpeg and b"Exif" not in picture.jpeg
    )


def test_a_scene_of_14000_pixels_is_opened_once_for_all_its_objects(tmp_path, monkeypatch):
    corner = np.linspace(500, 13_500, 16).astype(int)
    bounds = np.column_stack([corner, corner[::-1], corner + 40, corner[::-1] + 40])
    image = Image.new("1", (14_000, 14_000))
    for box in bounds.tolist():
        image.paste(1, box)
    image.save(tmp_path / "scene.png", compress_level=1)
    opened, open_image = [], pictures._open
    monkeypatch.setattr(pictures, "_open", lambda path: opened.append(path) or open_image(path))
    (made,) = cut(tmp_path / "scene.png", bounds=bounds)
    assert len(opened) == 1 and len(made.pictures) == 16
    assert all(contrast(picture, box) > 240 for picture, box in zip(made.pictures, bounds))
