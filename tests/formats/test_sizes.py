"""The size that labels state against the size that the picture has."""

import numpy as np
import pytest
from label_files import write
from PIL import Image, ImageOps

from boxsieve.errors import InputError
from boxsieve.evaluate import evaluate
from boxsieve.formats import read_pair, read_truth


def photo(root, orientation=1, size=(300, 200), box=None):
    image, exif = Image.new("L", size), Image.Exif()
    exif[0x0112] = orientation
    if box:
        image.paste(255, box)
    (root / "photos").mkdir(exist_ok=True)
    image.save(root / "photos/a.png", exif=exif)
    return root / "photos"


def coco(root, bbox, size=(300, 200), name="truth.json", **more):
    return write(
        root / name,
        {
            "images": [{"id": 1, "file_name": "a.png", "width": size[0], "height": size[1]}],
            "categories": [{"id": 0, "name": "cat"}],
            "annotations": [{"id": 1, "image_id": 1, "category_id": 0, "bbox": bbox, **more}],
        },
    )


def test_labels_that_state_the_size_of_the_picture_on_its_side(tmp_path):
    photos, truth = photo(tmp_path, 6), coco(tmp_path, [30, 135, 40, 30])
    found = write(tmp_path / "found/a.txt", "0 .25 .5 .2 .1 .9\n").parent
    options = {"images": photos, "score_column": "last"}
    with pytest.raises(InputError, match=r"200 × 300 once.*300 × 200.*--size-mismatch keep"):
        read_pair(found, truth, **options)
    assert evaluate(*read_pair(found, truth, size_mismatch="keep", **options)).ap == pytest.approx(
        1
    )


def test_a_stated_size_of_zero_gives_way_to_the_pictures(tmp_path):
    corners = "<xmin>30</xmin><ymin>135</ymin><xmax>70</xmax><ymax>165</ymax>"
    truth = write(
        tmp_path / "voc/a.xml",
        "<annotation><filename>a.png</filename><size><width>0</width><height>0</height></size>"
        f"<object><name>cat</name><bndbox>{corners}</bndbox></object></annotation>",
    )
    found = write(tmp_path / "found/a.txt", "0 .25 .5 .2 .1 .9\n").parent
    pair = read_pair(found, truth.parent, images=photo(tmp_path, 6), score_column="last")
    assert evaluate(*pair).ap == pytest.approx(1)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_turn_as_the_pixels_do(tmp_path, orientation):
    photos = photo(tmp_path, orientation, box=(30, 135, 70, 165))
    truth = read_truth(coco(tmp_path, [30, 135, 40, 30]), images=photos, size_mismatch="turn")
    with Image.open(photos / "a.png") as image:
        assert tuple(truth.boxes[0]) == ImageOps.exif_transpose(image).getbbox()


def test_a_picture_that_was_resized_since_it_was_labelled(tmp_path):
    photos, path = photo(tmp_path, size=(150, 50)), coco(tmp_path, [30, 100, 40, 40])
    with pytest.raises(InputError, match="--size-mismatch scale"):
        read_truth(path, images=photos)
    scaled = read_truth(path, images=photos, size_mismatch="scale")
    np.testing.assert_allclose(scaled.boxes, [[15, 25, 35, 35]])
    assert read_truth(path, images=photos, size_mismatch="ignore").pictures[0].path is None


def test_a_detector_that_saw_smaller_copies(tmp_path):
    truth = coco(tmp_path, [30, 100, 40, 40])
    found = coco(tmp_path, [15, 50, 20, 20], (150, 100), "found.json", score=0.9)
    with pytest.raises(InputError, match="150 × 100 here and 300 × 200 in the truth"):
        read_pair(found, truth)
    assert evaluate(*read_pair(found, truth, size_mismatch="scale")).ap == pytest.approx(1)
