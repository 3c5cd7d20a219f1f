"""Tiles and mirror images, around detectors that read their answers from the pixels."""

import threading
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxsieve import HardNMS, Recipe, Stitch, TopK
from boxsieve.errors import InputError
from boxsieve.inference import Slicer, Views


def painted(boxes, size=(300, 500)):
    picture = np.zeros((*size, 3), np.uint8)
    for number, (x1, y1, x2, y2) in enumerate(boxes, 1):
        picture[y1:y2, x1:x2] = number
    return picture


def see(pixels):
    """Each grey level is an object."""
    masks = np.array([pixels[..., 0] == n for n in np.unique(pixels[..., 0]) if n], bool)
    masks = masks.reshape(-1, *pixels.shape[:2])
    boxes = [[x.min(), y.min(), x.max() + 1, y.max() + 1] for y, x in map(np.nonzero, masks)]
    return {"boxes": boxes, "scores": [0.9] * len(boxes), "masks": masks}


def see_boxes(pixels):
    return (found := see(pixels))["boxes"], found["scores"]


def test_no_tile_is_a_sliver():
    views = Views(550, overlap=55, whole=False).of(400, 1000)
    assert [view[:4] for view in views] == [(0, 0, 550, 400), (450, 0, 1000, 400)]


@given(st.integers(1, 3000), st.integers(16, 700), st.sampled_from([0, 0.1, 0.5, 1, 15]))
def test_the_fewest_whole_tiles_cover_the_picture(width, tile, overlap):
    spans = [(view.x1, view.x2) for view in Views(tile, overlap, whole=False).of(10, width)]
    least = round(overlap * tile) if overlap < 1 else overlap
    assert (spans[0][0], spans[-1][1]) == (0, width)
    assert {stop - start for start, stop in spans} == {min(tile, width)}
    assert all(left[1] - right[0] >= least for left, right in pairwise(spans))
    assert len(spans) == 1 or (len(spans) - 1) * (tile - least) + least < width


OBJECTS = [[10, 10, 40, 30], [90, 50, 420, 90], [130, 140, 150, 290], [300, 200, 330, 230]]


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("whole", [False, True])
def test_objects_come_back_once_and_whole(whole, mirror):
    picture = painted(OBJECTS)
    assert (
        sorted(Slicer(see_boxes, 128, whole=whole, mirror=mirror)(picture).boxes.tolist())
        == OBJECTS
    )
    found = Slicer(see, 128, whole=whole, mirror=mirror)(picture)
    masks = found.shapes.to_dense()[found.boxes[:, 0].argsort()]
    assert np.array_equal(masks, see(picture)["masks"])


def test_a_recipe_that_was_tuned_on_boxes_still_gives_whole_masks():
    picture, recipe = painted(OBJECTS), Recipe([Stitch()], tuned_on={"pictures": 9})
    found = Slicer(see, 128, whole=False, recipe=recipe)(picture)
    assert np.array_equal(
        found.shapes.to_dense()[found.boxes[:, 0].argsort()], see(picture)["masks"]
    )


def test_a_mirror_image_doubles_nothing_even_where_the_recipe_has_no_nms():
    slicer = Slicer(see_boxes, None, mirror=True, recipe=Recipe([TopK(300)]))
    assert sorted(slicer(painted(OBJECTS)).boxes.tolist()) == OBJECTS


def test_every_column_moves_with_its_tile():
    def detect(pixels):
        return {
            "boxes": [[30, 40, 40, 10, np.pi / 6]],
            "scores": [0.9],
            "keypoints": [[[5, 6, 0.7]]],
            "track": [7],
        }

    slicer = Slicer(detect, 400, overlap=0, whole=False, geometry="rotated")
    found = slicer.candidates(np.zeros((400, 800, 3), np.uint8))
    np.testing.assert_allclose(found.shapes, [[x, 40, 40, 10, np.pi / 6] for x in (30, 430)])
    assert found.columns["keypoints"].tolist() == [[[5, 6, 0.7]], [[405, 6, 0.7]]]
    assert found.columns["tile"].tolist() == [[0, 0, 400, 400], [400, 0, 800, 400]]
    assert slicer(np.zeros((400, 800, 3), np.uint8)).columns["track"].tolist() == [7, 7]


def test_a_mirrored_rotated_box_turns_the_other_way():
    slicer = Slicer(
        lambda _: ([[30, 40, 40, 10, 0.5]], [0.9]), None, mirror=True, geometry="rotated"
    )
    _, mirrored = slicer.candidates(np.zeros((100, 200, 3), np.uint8)).shapes
    np.testing.assert_allclose([*mirrored[:4], mirrored[4] % np.pi], [170, 40, 40, 10, np.pi - 0.5])


def test_batches_hold_tiles_of_one_size_and_come_on_the_callers_thread():
    calls = []

    def detect(tiles):
        calls.append((len(tiles), {tile.shape for tile in tiles}, threading.current_thread()))
        return list(map(see_boxes, tiles))

    assert sorted(Slicer(detect, 128, batch=4)(painted(OBJECTS)).boxes.tolist()) == OBJECTS
    assert [call[0] for call in calls] == [4, 4, 4, 3, 1]
    assert {(len(shapes), thread) for _, shapes, thread in calls} == {
        (1, threading.current_thread())
    }


def test_memory_follows_the_tile():
    picture = np.zeros((4000, 4000, 3), np.uint8)
    slicer = Slicer(lambda _: ([[9, 9, 20, 20]], [0.9]), 256, whole=False)
    tracemalloc.start()
    found = slicer(picture)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found) == 400
    assert peak < picture.nbytes / 10


def test_a_recipe_follows_the_stitching():
    found = Slicer(see_boxes, 128, recipe=Recipe([HardNMS()]).cut(0.95))(painted(OBJECTS))
    assert len(found) == 0


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (None, "must return"),
        (([[1, 2, 3, 4, 0.5]], [0.9]), 'geometry="rotated"'),
        (([[1, 2, 3, 4]], [0.9, 0.8]), "scores don't have a row"),
        (([[1, 2, 3, 4]], [1], [0.9]), "whole numbers"),
        ({"boxes": [[1, 2, 3, 4]], "scores": [1], "masks": np.ones((1, 8, 8))}, "for a tile of"),
    ],
)
def test_a_detectors_mistakes_are_named(result, cause):
    with pytest.raises(InputError, match=cause):
        Slicer(lambda _: result, 128)(painted([]))


def test_views_are_stored_and_checked(tmp_path):
    (views := Views((256, 512), 32, whole=False, mirror=True)).save(tmp_path / "views.json")
    assert Views.load(tmp_path / "views.json") == views
    for text in ('{"tile": 0}', '{"tiles": 64}', '{"tile": 64, "overlap": 64}', "["):
        (tmp_path / "views.json").write_text(text)
        with pytest.raises(InputError, match=r"views\.json"):
            Views.load(tmp_path / "views.json")


def test_a_detector_may_change_its_tile():
    def blackening(pixels):
        found = see_boxes(pixels)
        pixels[:] = 0
        return found

    picture = painted([[20, 90, 60, 130]])
    found = Slicer(blackening, (120, 500), whole=False)(picture)
    assert found.boxes.tolist() == [[20, 90, 60, 130]]
    assert picture.any()


def test_a_mirror_image_doubles_no_class_that_a_recipe_leaves_out():
    recipe = Recipe([HardNMS()], classes=[99], baseline=[])
    slicer = Slicer(see_boxes, None, mirror=True, recipe=recipe)
    assert len(slicer(painted([[20, 90, 60, 130]]))) == 1


def test_a_tuned_tile_is_scaled_only_beyond_the_sizes_of_tuning():
    views = Views(100, tuned_sides=(400, 600))
    sides = [views.of(side // 2, side)[0].x2 for side in (200, 400, 500, 600, 1800)]
    assert sides == [50, 100, 100, 100, 300]
    in_pixels = Views(100, 50, tuned_sides=(400, 400))
    assert len(in_pixels.of(100, 100)) == len(in_pixels.of(400, 400))
