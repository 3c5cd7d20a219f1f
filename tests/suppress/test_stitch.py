"""Objects that a grid of tiles cuts exactly must come back exactly, once each."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis.strategies import booleans, integers, sampled_from
from numpy.testing import assert_allclose, assert_array_equal
from shape_oracles import corners, encoded, rotated_overlaps, turned

import boxsieve

LEFT, RIGHT = [0, 0, 500, 500], [480, 0, 980, 500]
SEEDS, OVERLAPS = integers(0, 2**31), sampled_from([0, 0.004, 0.05, 0.2, 0.6])


def grid(random, side, overlap, whole_pass=False):
    """Whole pixels. The last tile of a row ends with the picture, and overlaps by more."""
    spans = []
    for length in random.integers(side // 6, side * 2 // 3, 2):
        step = length - round(length * overlap)
        starts = [*range(0, side - length, step), side - length]
        spans.append([(start, start + length) for start in starts])
    tiles = [[x1, y1, x2, y2] for x1, x2 in spans[0] for y1, y2 in spans[1]]
    return np.array(tiles + [[0, 0, side, side]] * whole_pass, float)


def cells(random, side, gap, tries=60):
    """Boxes from a speck to most of the picture, at least ``gap`` apart."""
    found = np.empty((0, 4))
    for size in side * np.sort(random.uniform(0.15, 0.95, (tries, 1)), 0)[::-1] ** 2:
        size = size * random.uniform(0.4, 1, 2)
        corner = random.uniform(0, side - size)
        if not ((found[:, :2] < corner + size + gap) & (found[:, 2:] > corner - gap)).all(1).any():
            found = np.vstack([found, [*corner, *corner + size]])
    return found


@settings(max_examples=150)
@given(SEEDS, OVERLAPS, booleans(), booleans(), sampled_from([np.float32, np.float64]))
def test_upright_objects_come_back(on_each_build, seed, overlap, whole_pass, sized, dtype):
    random = np.random.default_rng(seed)
    tiles = grid(random, 1000, overlap, whole_pass)
    objects = cells(random, 1000, gap=0 if overlap > 0.01 else 7).astype(dtype)
    parts = np.clip(objects[:, None], np.tile(tiles[:, :2], 2), np.tile(tiles[:, 2:], 2))
    rows, tile = (parts[..., 2:] > parts[..., :2]).all(-1).nonzero()
    scores = random.uniform(0.3, 1, len(rows)).astype(dtype)
    found = on_each_build(
        boxsieve.stitch,
        parts[rows, tile].astype(dtype),
        scores,
        rows % 2,
        tiles=tiles[tile].astype(dtype),
        image_size=(1000, 1000) if sized else None,
    )
    assert_array_equal(np.sort(rows[found.indices]), np.arange(len(objects)))
    assert_array_equal(found.boxes, objects[rows[found.indices]])
    if overlap > 0.01:  # or else an object that ends at a seam may just as well be cut
        assert_array_equal(found.scores, scores[found.indices])


@settings(max_examples=40)
@given(SEEDS, OVERLAPS, booleans())
def test_rotated_objects_come_back(on_each_build, seed, overlap, whole_pass):
    """A part is the box, at its object's angle, around what its tile sees."""
    random = np.random.default_rng(seed)
    tiles, room = grid(random, 1000, overlap, whole_pass), cells(random, 1000, gap=7, tries=25)
    length = (room[:, 2:] - room[:, :2]).min(1) * 0.9
    angles = random.choice([0, 0.3, -0.8, np.pi / 2, 2.5], len(room))
    objects = np.c_[(room[:, :2] + room[:, 2:]) / 2, length, length * 0.3, angles]
    seen = shapely.intersection(shapely.polygons(corners(objects))[:, None], shapely.box(*tiles.T))
    rows, tile = (shapely.area(seen) > 0).nonzero()
    parts = []
    for outline, angle in zip(seen[rows, tile], angles[rows], strict=True):
        points = turned(shapely.get_coordinates(outline), -angle)
        middle = turned((points.min(0) + points.max(0)) / 2, angle)
        parts.append([*middle, *np.ptp(points, axis=0), angle])
    options = {"tiles": tiles[tile], "image_size": (1000, 1000), "geometry": "rotated"}
    found = on_each_build(boxsieve.stitch, parts, random.uniform(0.3, 1, len(rows)), **options)
    assert_array_equal(np.sort(rows[found.indices]), np.arange(len(objects)))
    assert_allclose(found.shapes, objects[rows[found.indices]], atol=1e-9)


@settings(max_examples=40)
@given(SEEDS, OVERLAPS, booleans(), booleans())
def test_masks_come_back(on_each_build, seed, overlap, whole_pass, as_runs):
    random = np.random.default_rng(seed)
    tiles, room = grid(random, 200, overlap, whole_pass), cells(random, 200, gap=3, tries=12)
    y, x = np.mgrid[:200, :200] + 0.5

    def inside(boxes, power):
        x1, y1, x2, y2 = boxes.T[..., None, None]
        across, down = (2 * x - x1 - x2) / (x2 - x1), (2 * y - y1 - y2) / (y2 - y1)
        return np.abs(across) ** power + np.abs(down) ** power < 1

    objects = inside(room, 2)
    objects = objects[objects.any((1, 2))]
    rows, tile = np.indices((len(objects), len(tiles))).reshape(2, -1)
    parts = np.zeros((len(rows), 200, 200), bool)
    for part, row, (x1, y1, x2, y2) in zip(parts, rows, tiles[tile].astype(int), strict=True):
        part[y1:y2, x1:x2] = objects[row, y1:y2, x1:x2]
    seen = parts.any((1, 2))
    parts, rows, tile = parts[seen], rows[seen], tile[seen]
    form = encoded if as_runs else np.asarray
    options = {"tiles": tiles[tile], "image_size": (200, 200), "geometry": "mask"}
    found = on_each_build(
        boxsieve.stitch, form(parts), random.uniform(0.3, 1, len(rows)), **options
    )
    assert_array_equal(np.sort(rows[found.indices]), np.arange(len(objects)))
    assert (boxsieve.mask_iou(found.shapes, objects[rows[found.indices]]).diagonal() == 1).all()


def test_an_object_across_a_seam_and_its_explanation():
    parts, tiles = [[440, 100, 500, 140], [480, 100, 560, 140]], [LEFT, RIGHT]
    explained = boxsieve.Recipe([boxsieve.Stitch()]).explain(parts, [0.8, 0.9], tiles=tiles)
    assert explained.detections.boxes.tolist() == [[440, 100, 560, 140]]
    assert explained.parts(1) == [0]
    assert explained.describe(0) == "joined into row 1 at stitch (match 1.00)"
    assert explained.describe(1) == "kept; its parts in other tiles: 0"


@pytest.mark.parametrize("left", [0, 200, 462])
def test_neighbours_do_not_merge_in_a_chain(left):
    boxes = [[left + x, 0, left + x + 20, 20] for x in (0, 8, 16)]
    found = boxsieve.stitch(boxes, [0.9, 0.8, 0.7], tiles=[LEFT] * 3, image_size=(500, 980))
    assert found.boxes.tolist() == boxes


def test_neighbours_that_look_alike_in_the_overlap_stay_apart():
    boxes = [[400, 0, 492, 40], [480, 0, 492, 40], [484, 0, 500, 40], [484, 0, 600, 40]]
    found = boxsieve.stitch(boxes, [0.9, 0.3, 0.3, 0.8], tiles=[LEFT, RIGHT, LEFT, RIGHT])
    assert found.boxes.tolist() == [boxes[0], boxes[3]]


def test_only_what_is_still_cut_inside_the_picture_loses_score():
    boxes = [[440, 100, 500, 140], [0, 460, 50, 500]]
    found = boxsieve.stitch(boxes, [0.9, 0.5], tiles=[LEFT] * 2, image_size=(500, 980))
    assert_allclose(found.scores, [0.5, 0.27])


def test_classes_join_only_when_told():
    parts, tiles = [[440, 100, 500, 140], [480, 100, 560, 140]], [LEFT, RIGHT]
    assert len(boxsieve.stitch(parts, [0.9, 0.8], [2, 7], tiles=tiles)) == 2
    assert len(boxsieve.stitch(parts, [0.9, 0.8], [2, 7], tiles=tiles, class_groups=[[2, 7]])) == 1


def test_rotated_parts_of_other_spellings_and_angles():
    parts = [[450, 100, 100, 20, 0.01], [540, 100, 20, 120, np.pi / 2 - 0.01]]
    found = boxsieve.stitch(parts, [0.9, 0.8], tiles=[LEFT, RIGHT], geometry="rotated")
    assert rotated_overlaps(found.shapes, [500, 100, 200, 20, 0]) > 0.98


def test_missing_and_bad_tiles_are_refused():
    with pytest.raises(ValueError, match="needs the tile"):
        boxsieve.Recipe([boxsieve.Stitch()])([[0, 0, 1, 1]], [0.5])
    with pytest.raises(ValueError, match="tiles row 0"):
        boxsieve.stitch([[0, 0, 1, 1]], [0.5], tiles=[[0, 0, np.nan, 5]])
    assert len(boxsieve.stitch(np.zeros((0, 4)), [], tiles=np.zeros((0, 4)))) == 0
