import numpy as np
import pytest
import supervision as sv
from scipy import ndimage

import boxsieve
from boxsieve import HardNMS, Recipe, SoftNMS, WeightedNMS
from boxsieve.errors import InputError


def sieved(recipe, candidates, geometry="upright"):
    given = boxsieve.from_supervision(candidates, geometry)
    shapes = given.boxes if given.shapes is None else given.shapes
    found = recipe(shapes, given.scores, given.labels, geometry=geometry)
    return boxsieve.to_supervision(found, source=candidates)


def test_everything_follows_its_row():
    candidates = sv.Detections(
        xyxy=np.array([[0.0, 0, 10, 9], [0, 0, 10, 10], [0, 0, 10, 5]]),
        mask=np.eye(3, dtype=bool).reshape(3, 1, 3),
        confidence=np.array([0.85, 0.9, 0.8]),
        tracker_id=np.array([7, 8, 9]),
        data={"class_name": np.array(["a", "b", "c"]), "note": ["x", "y", "z"]},
    )
    found = sieved(Recipe([SoftNMS(score_threshold=0.3)]), candidates)
    assert found.tracker_id.tolist() == [8, 9]
    assert (found["class_name"].tolist(), list(found["note"])) == (["b", "c"], ["y", "z"])
    assert np.array_equal(found.mask, candidates.mask[1:])
    np.testing.assert_allclose(found.confidence, [0.9, 0.4852], atol=1e-4)
    assert candidates.confidence.tolist() == [0.85, 0.9, 0.8]
    again = boxsieve.to_supervision(boxsieve.from_supervision(found, "mask")[[1]])
    assert (again.class_id.tolist(), again["class_name"].tolist()) == ([0], ["c"])
    assert np.array_equal(again.mask, candidates.mask[2:])


@pytest.mark.parametrize("geometry", ["upright", "rotated", "mask"])
def test_no_detections(geometry):
    assert len(sieved(Recipe([HardNMS()]), sv.Detections.empty(), geometry)) == 0


def test_oriented_boxes_are_suppressed_and_moved_as_such():
    slash = np.array([[0.0, 2], [2, 0], [12, 10], [10, 12]])
    corners = np.stack([slash, slash * [-1, 1] + [12, 0], slash + 0.5])
    candidates = sv.Detections(
        xyxy=np.hstack([corners.min(axis=1), corners.max(axis=1)]),
        confidence=np.array([0.9, 0.8, 0.7]),
        data={"xyxyxyxy": corners},
    )
    assert len(sieved(Recipe([HardNMS()]), candidates)) == 1
    found = sieved(Recipe([WeightedNMS()]), candidates, "rotated")
    assert np.array_equal(found["xyxyxyxy"][1], corners[1])
    assert 0.1 < (found["xyxyxyxy"][0] - slash).min() < 0.25
    np.testing.assert_allclose(found.xyxy[:, :2], found["xyxyxyxy"].min(axis=1), atol=1e-9)
    with pytest.raises(InputError, match="needs masks"):
        boxsieve.from_supervision(candidates, "mask")


def blobs(tile, shapes=None):
    """A perfect detector of what is bright, which sees only a part of what the tile cuts."""
    regions, count = ndimage.label(np.asarray(tile)[..., 0])
    if not count:
        return sv.Detections.empty()
    boxes = np.float32(
        [[x.start, y.start, x.stop, y.stop] for y, x in ndimage.find_objects(regions)]
    )
    found = sv.Detections(boxes, confidence=np.full(count, 0.9), class_id=np.zeros(count, int))
    found["class_name"] = np.array(["blob"] * count)
    if shapes == "mask":
        found.mask = regions == np.arange(1, count + 1)[:, None, None]
    elif shapes == "rotated":
        found["xyxyxyxy"] = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
    return found


@pytest.mark.filterwarnings("ignore:InferenceSlicer detected oriented")
@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        (None, {"thread_workers": 2}),
        (None, {"batch_size": 3}),
        ("rotated", {}),
        ("mask", {}),
        ("mask", {"compact_masks": True}),
    ],
)
def test_the_slicer_gives_each_object_once_and_whole(shapes, options):
    picture = np.zeros((250, 330, 3), np.uint8)
    for x1, y1, x2, y2 in (
        (10, 10, 40, 40),
        (60, 20, 150, 60),
        (170, 70, 290, 200),
        (85, 120, 95, 240),
    ):
        picture[y1:y2, x1:x2] = 255

    def detect(tiles):
        return [blobs(each) for each in tiles] if type(tiles) is list else blobs(tiles, shapes)

    slicer = sv.InferenceSlicer(detect, slice_wh=100, overlap_wh=20, **options)
    expected = blobs(picture, shapes)
    assert len(slicer(picture)) > len(expected)
    found = boxsieve.use_recipe(slicer, Recipe([boxsieve.Stitch()]))(picture)
    found = found[np.argsort(found.xyxy[:, 1].round())]
    np.testing.assert_allclose(found.xyxy, expected.xyxy, atol=1e-3)
    assert found.data.keys() == expected.data.keys()
    if shapes == "mask":
        assert np.array_equal(found.mask, expected.mask)
        assert isinstance(found.mask, np.ndarray) != bool(options)
    assert len(slicer(picture * 0)) == 0
    tuned = Recipe([boxsieve.Stitch()], tuned_on={"pictures": 1})
    by_boxes = boxsieve.use_recipe(slicer, tuned)(picture)
    np.testing.assert_allclose(np.sort(by_boxes.area), np.sort(found.area), rtol=1e-3)


def test_the_slicer_finds_a_tuned_class_by_its_name():
    def detect(tile):
        found = blobs(tile)
        found.class_id, found["class_name"] = np.zeros(len(found), int), ["part"] * len(found)
        return found

    picture = np.zeros((100, 250, 3), np.uint8)
    picture[20:60, 30:200] = 255
    slicer = sv.InferenceSlicer(detect, slice_wh=100, overlap_wh=20)
    recipe = Recipe([boxsieve.Stitch()], {1: "part"}, classes=[1])
    assert boxsieve.use_recipe(slicer, recipe)(picture).xyxy.tolist() == [[30, 20, 200, 60]]
