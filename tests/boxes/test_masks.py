"""Run lengths and polygons against pycocotools."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from boxsieve.boxes.masks import Masks
from boxsieve.errors import InputError

coco = pytest.importorskip("pycocotools.mask")


def as_text(record):
    return {"size": list(record["size"]), "counts": record["counts"].decode()}


@pytest.mark.parametrize("size", [(1, 1), (1, 70), (70, 1), (13, 16), (65, 129), (300, 500)])
def test_run_lengths(size):
    rng = np.random.default_rng(0)
    pixels = rng.random((6, *size)) < np.reshape([0, 1e-4, 0.1, 0.5, 0.999, 1], (-1, 1, 1))
    by_columns = np.asfortranarray(pixels.transpose(1, 2, 0), np.uint8)
    records = coco.encode(by_columns)
    forms = [
        pixels,
        pixels * rng.integers(1, 256, pixels.shape, np.uint8),
        pixels * 256,
        pixels.astype(np.float32),
        by_columns.transpose(2, 0, 1),
        pixels.repeat(2, axis=2)[..., ::2],
        pixels[:, ::-1].copy()[:, ::-1],
    ]
    for form in forms:
        assert Masks.from_dense(form).to_rle() == [as_text(each) for each in records]

    masks = Masks.from_rle(records)
    assert_array_equal(masks.to_dense(), pixels)
    assert_array_equal(masks.areas(), pixels.sum(axis=(1, 2)))
    xywh = coco.toBbox(records)
    assert_array_equal(masks.bounds(), np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]))
    listed = [{"size": size, "counts": masks.runs_of(row).tolist()} for row in range(6)]
    for again in (listed, masks.to_rle()):
        assert_array_equal(Masks.from_rle(again).runs, masks.runs)


def test_runs_of_no_length_leave_the_bounds_alone():
    masks = Masks.from_rle([{"size": [4, 4], "counts": [1, 0, 4, 1, 0, 1, 9, 0]}])
    assert masks.bounds().tolist() == [[1, 1, 2, 3]]


def test_a_square_takes_the_pixels_whose_middles_it_holds():
    mask = Masks.from_polygons([[[1.7, 1.7, 5.7, 1.7, 5.7, 5.7, 1.7, 5.7]]], (8, 9))
    assert mask.bounds().tolist() == [[2, 2, 6, 6]]
    assert mask.areas().tolist() == [16]


@pytest.mark.parametrize("step", [1, 0.5, 0.1, 1e-9])
@pytest.mark.parametrize("outside", [0, 3, 400])
def test_polygons(step, outside):
    rng = np.random.default_rng(outside)
    sizes = rng.integers(1, 60, (300, 2))

    def polygon(height, width):
        corners = rng.uniform(-outside, np.add([width, height], outside), (rng.integers(3, 9), 2))
        return (np.round(corners / step) * step).ravel().tolist()

    polygons = [[polygon(*size) for _ in range(rng.integers(1, 4))] for size in sizes]
    expected = [
        as_text(coco.merge(coco.frPyObjects(parts, *size)))
        for parts, size in zip(polygons, sizes, strict=True)
    ]
    assert Masks.from_polygons(polygons, sizes).to_rle() == expected


def test_far_corners_and_polygons_without_area():
    far = [-9e7, -9e7, 9e7, -9e7, 0, 9e7]
    masks = Masks.from_polygons([[far], [], [[]], [[1, 1]], [[0, 0, 4, 3]]], (5, 6))
    assert masks.areas().tolist() == [30, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"size": [2, 2], "counts": [1, 2]}, "cover 3 pixels"),
        ({"size": [2, 2], "counts": [5, -1]}, "whole numbers"),
        ({"size": [2, 2], "counts": [1.5, 2.5]}, "whole numbers"),
        ({"size": [2, 2], "counts": None}, "neither text"),
        ({"size": [2, 2], "counts": "1 3"}, "not COCO's compressed"),
        ({"size": [2, 2], "counts": "o" * 30}, "not COCO's compressed"),
        ({"size": [2, 2], "counts": "4o"}, "cut short"),
        ({"size": [2, 2], "counts": "O"}, "a run of -1"),
        ({"size": [2], "counts": [4]}, "size is not"),
        ({"size": [70000, 70000], "counts": [4]}, "pixels in all"),
        ({"counts": [4]}, '"size" and "counts"'),
        ([[0, 0, 1, 1, 0, 1]], '"size" and "counts"'),
    ],
)
def test_a_bad_record_is_named(record, cause):
    with pytest.raises(InputError, match=f"mask 1: .*{cause}"):
        Masks.from_rle([{"size": [2, 2], "counts": "4"}, record])


@pytest.mark.parametrize(
    ("parts", "cause"),
    [([[0, 0, 1]], "odd"), ([[0, 0, np.nan, 1]], "not a number"), ([0, 0, 1, 1], "not lists")],
)
def test_a_bad_polygon_is_named(parts, cause):
    with pytest.raises(InputError, match=f"mask 0: .*{cause}"):
        Masks.from_polygons([parts], (4, 4))


def test_probabilities_are_not_taken_for_masks():
    with pytest.raises(InputError, match=r"mask 1: .*threshold"):
        Masks.from_dense([[[1.0]], [[0.2]]])
    interleaved = np.zeros((4, 5, 3), np.float32)
    interleaved[0, 0, 2] = interleaved[3, 4, 1] = np.nan
    with pytest.raises(InputError, match=r"mask 1: .*threshold"):
        Masks.from_dense(interleaved.transpose(2, 0, 1))
