"""Rotated boxes and masks through every interface. The core's own tests check the arithmetic."""

import numpy as np
import pytest
import scenes
import torch
from numpy.testing import assert_allclose, assert_equal

import boxsieve as bs
from boxsieve.boxes.masks import Masks
from boxsieve.boxes.sets import Picture, ScoredBoxes
from boxsieve.recipe import STAGES

METHODS = [stage() for stage in STAGES.values() if stage.is_method and stage.name != "stitch"]
FORMS = {
    "dense": lambda masks: masks,
    "tensor": torch.from_numpy,
    "rle": lambda masks: Masks.from_dense(masks).to_rle(),
    "runs": Masks.from_dense,
}


def rotated(count=60):
    boxes, scores, labels = scenes.make(count=count, dtype=np.float64)
    angles = np.random.default_rng(0).normal(0.5, 0.1, count)
    return np.column_stack([bs.box_convert(boxes, "xyxy", "cxcywh"), angles]), scores, labels


def rectangles():
    """Boxes of whole pixels, and the same as masks."""
    random = np.random.default_rng(0)
    corners = random.integers(0, 14, (40, 2))
    boxes = np.hstack([corners, corners + random.integers(6, 12, (40, 2))])
    y, x = np.indices((26, 30))
    masks = np.array([(x >= a) & (x < c) & (y >= b) & (y < d) for a, b, c, d in boxes])
    return boxes.astype(float), masks, random.random(40), random.integers(0, 2, 40)


def as_set(boxes, shapes, scores, labels):
    """The rows in the second of three pictures."""
    return ScoredBoxes(
        pictures=[Picture(number) for number in range(3)],
        offsets=np.array([0, 0, len(scores), len(scores)]),
        boxes=boxes,
        shapes=shapes,
        scores=scores,
        labels=labels,
        class_names={},
        columns={"keypoints": np.arange(len(scores))},
    )


@pytest.mark.parametrize("stage", METHODS, ids=str)
def test_rotated_boxes_through_every_interface(stage):
    boxes, scores, labels = given = rotated()
    recipe = bs.Recipe([stage], geometry="rotated")
    found = recipe(*given)
    assert found.shapes.shape == (len(found), 5)
    assert_allclose(found.boxes, bs.box_convert(found.shapes, "rotated", "xyxy"), atol=1e-9)
    whole, rows = recipe.apply(as_set(bs.box_convert(boxes, "rotated", "xyxy"), *given))
    assert_equal((rows, whole.columns["keypoints"]), (found.indices, found.indices))
    for other in (
        whole,
        bs.Recipe([stage])(boxes.tolist(), scores, labels, geometry="rotated"),
        recipe(*map(torch.from_numpy, given)),
        recipe.batch(*(torch.from_numpy(each[None]) for each in given))[0],
        recipe.explain(*given).replay(),
    ):
        for name in ("shapes", "boxes", "scores"):
            assert_equal(np.asarray(getattr(other, name)), getattr(found, name))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("stage", [each for each in METHODS if "mask" in each.geometries], ids=str)
def test_masks_that_are_boxes_give_the_boxes_result(stage, form):
    boxes, dense, scores, labels = rectangles()
    masks, recipe = FORMS[form](dense), bs.Recipe([stage], geometry="mask")
    expected = bs.Recipe([stage])(boxes, scores, labels)
    for found in (
        recipe(masks, scores, labels),
        recipe.batch([masks], [scores], [labels], counts=[40])[0],
        recipe.explain(masks, scores, labels).replay(),
    ):
        assert_equal(np.asarray(found.indices), expected.indices)
        assert_equal(np.asarray(found.boxes), expected.boxes)
        assert_allclose(found.scores, expected.scores)
        assert_equal(
            np.asarray(bs.mask_iou(found.shapes, dense)), bs.box_iou(expected.boxes, boxes)
        )


def test_masks_in_functions_and_sets():
    boxes, masks, scores, labels = rectangles()
    kept = bs.nms(boxes, scores, 0.4, labels=labels, overlap="ios")
    assert_equal(bs.mask_nms(masks, scores, 0.4, labels, "ios"), kept)
    assert_equal(bs.soft_nms(masks, scores, geometry="mask"), bs.soft_nms(boxes, scores))
    assert bs.mask_nms([], []).tolist() == []
    given = as_set(boxes, Masks.from_dense(masks), scores, labels)
    found, _ = bs.Recipe([bs.HardNMS(0.4, "ios")]).apply(given)
    assert_equal((found.shapes.to_dense(), found.offsets[1:3]), (masks[kept], [0, len(kept)]))
    assert bs.Recipe([bs.TopK(0)]).apply(given)[0].geometry == "mask"


def test_fusion_of_rotated_boxes():
    models = [[[0, 0, 20, 10, 0.1]], [[0, 0, 10, 20, 0.3 + np.pi / 2]]]
    fused = bs.fuse_boxes(models, [[0.5], [0.5]], geometry="rotated")
    assert_allclose(fused.shapes, [[0, 0, 20, 10, 0.2]], atol=1e-12)


ONE, MASK = [[0, 0, 4, 2, 0.5]], np.ones((1, 3, 20), bool)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bs.nms(ONE, [1]), 'geometry="rotated"'),
        (lambda: bs.nms(np.zeros((2, 4, 2)), [1, 1]), "corners"),
        (lambda: bs.nms(MASK, [1]), "mask_nms"),
        (lambda: bs.nms([[0, 0, 1, 1]], [1], geometry="rotated"), r"\(N, 5\)"),
        (lambda: bs.nms([*ONE, [0, 0, -1, 1, 0]], [1, 1], geometry="rotated"), "row 1.*negative"),
        (lambda: bs.box_iou(ONE, [[0, 0, 1, 1, 1e5]], geometry="rotated"), "b row 0.*angle"),
        (lambda: bs.nms(ONE, [1], geometry="obb"), "upright, rotated, mask"),
        (lambda: bs.mask_nms(MASK, [1, 1]), r"scores must have shape \(1,\)"),
        (lambda: bs.mask_nms(MASK, [np.nan]), "scores row 0"),
        (lambda: bs.weighted_nms(MASK, [1], geometry="mask"), 'weighted.*"mask"'),
        (lambda: bs.Recipe([bs.ClusterNMS(weighted=True)], geometry="mask"), 'cluster.*"mask"'),
        (lambda: bs.Recipe([], tuned_on={"a": 1})(ONE, [1], geometry="rotated"), '"upright"'),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
