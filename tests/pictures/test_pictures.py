import unicodedata

import cv2
import numpy as np
import pytest
from label_files import write
from PIL import Image, ImageOps

from boxsieve.boxes.sets import Picture
from boxsieve.errors import InputError
from boxsieve.formats import read_truth
from boxsieve.pictures import (
    class_colour,
    draw_boxes,
    load_picture,
    picture_size,
    read_picture,
)

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)
PIXELS[0, 0] = 255


@pytest.mark.parametrize("suffix", ["png", "BMP", "tif"])
@pytest.mark.parametrize("mode", ["RGB", "L", "P", "RGBA", "1"])
def test_every_mode_gives_rgb(tmp_path, suffix, mode):
    image = Image.fromarray(PIXELS).convert(mode)
    image.save(tmp_path / f"图.{suffix}")
    assert np.array_equal(read_picture(tmp_path / f"图.{suffix}"), image.convert("RGB"))


@pytest.mark.parametrize("suffix", ["png", "tiff"])
@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("grey", [False, True])
def test_deep_pictures_use_the_sensors_range(tmp_path, suffix, bits, grey):
    expected = PIXELS[..., [0, 0, 0]] if grey else PIXELS
    deep = np.rint(expected / 255 * (2**bits - 1)).astype(np.uint16)
    cv2.imwrite(str(tmp_path / f"x.{suffix}"), deep[..., 0] if grey else deep[..., ::-1])
    assert np.array_equal(read_picture(tmp_path / f"x.{suffix}"), expected)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_pixels_and_size_alike(tmp_path, suffix, orientation):
    path, exif = tmp_path / f"x.{suffix}", Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PIXELS).save(path, exif=exif)
    with Image.open(path) as image:
        assert np.array_equal(read_picture(path), ImageOps.exif_transpose(image))
    assert picture_size(path) == ((6, 9) if orientation > 4 else (9, 6))


def test_alpha_on_request(tmp_path):
    grey_and_alpha = Image.fromarray(np.ascontiguousarray(PIXELS[..., :2]))
    grey_and_alpha.save(tmp_path / "x.png")
    assert np.array_equal(read_picture(tmp_path / "x.png", alpha=True), PIXELS[..., [0, 0, 0, 1]])


def test_damaged_or_resized_pictures_are_named(tmp_path):
    path = tmp_path / "x.png"
    Image.fromarray(PIXELS).save(path)
    with pytest.raises(InputError, match="is 9 × 6, but its boxes were made for 18 × 12"):
        load_picture(Picture(1, "x.png", 18, 12, path))
    for length, cause in ((90, "damaged"), (3, "not a JPEG")):
        path.write_bytes(path.read_bytes()[:length])
        with pytest.raises(InputError, match=rf"x\.png: .*{cause}"):
            read_picture(path)


def test_pictures_are_found_by_any_spelling(tmp_path):
    names = [unicodedata.normalize("NFD", "Größe.JPG"), "a/1.png", "b/1.png", "f.1.jpg", "f.2.jpg"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def find(name):
        labels = write(tmp_path / "truth.csv", f"filename,x1,y1,x2,y2\n{name},0,0,9,9\n")
        return read_truth(labels, images=tmp_path).pictures[0].path

    assert find("größe.png") == tmp_path / names[0]
    assert find("D:\\shots\\b\\1.png") == tmp_path / "b/1.png"
    assert find("f.2") == tmp_path / "f.2.jpg"
    assert find("f") is None
    with pytest.raises(InputError, match="could be"):
        find("1.png")


def test_a_box_is_drawn_on_its_own_edge():
    blank = np.zeros((60, 80), np.uint8)
    drawn = draw_boxes(blank, [[10, 20, 50, 40]], labels=[3])
    rows, columns = np.nonzero((drawn == class_colour(3)).all(axis=2))
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (10, 20, 49, 39)
    assert not blank.any()
