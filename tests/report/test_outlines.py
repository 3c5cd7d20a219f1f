import re

import numpy as np
import pytest
import shapely

from boxsieve.boxes.masks import Masks
from boxsieve.boxes.sets import BoxSet, Picture
from boxsieve.report.outlines import outlines


def outline_of(shapes):
    one = {"offsets": np.array([0, 1]), "boxes": np.zeros((1, 4)), "labels": np.zeros(1, int)}
    return outlines(BoxSet(pictures=[Picture(1)], class_names={}, shapes=shapes, **one))[0]


def filled(path, height, width):
    """The pixels inside a path of level and upright steps, by the even-odd rule."""
    pixels = np.zeros((height, width), bool)
    for loop in path.split("z")[:-1]:
        x, y, *steps = map(int, re.findall(r"-?\d+", loop))
        for across, down in zip(steps[::2], steps[1::2], strict=True):
            x += across
            pixels[min(y, y + down) : max(y, y + down), x:] ^= True
            y += down
    return pixels


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.9, 1])
def test_a_masks_outline_holds_exactly_its_pixels(share):
    pixels = np.random.default_rng(0).random((23, 31)) < share
    assert (filled(outline_of(Masks.from_dense([pixels])), 23, 31) == pixels).all()


def test_a_large_mask_has_a_short_outline():
    y, x = np.ogrid[:1500, :2000]
    ring = abs(np.hypot(x - 1000, y - 750) - 500) < 200
    path = outline_of(Masks.from_dense([ring]))
    assert len(path) < 3000 and path.count("M") == 2
    assert (filled(path, 1500, 2000) != ring).sum() < 0.02 * ring.sum()


def test_a_rotated_box_turns_from_x_towards_y():
    path = outline_of(np.array([[50, 50, 40, 10, np.pi / 4]]))
    polygon = shapely.Polygon(np.reshape(path[1:-1].split(), (4, 2)).astype(float))
    assert polygon.area == pytest.approx(400, abs=0.01)
    assert shapely.contains_xy(polygon, [62, 62], [62, 38]).tolist() == [True, False]
