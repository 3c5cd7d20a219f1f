"""Shapes and further columns follow their rows."""

from dataclasses import replace

import numpy as np
import pytest

from boxsieve import Detections, HardNMS, Recipe
from boxsieve.boxes.masks import Masks
from boxsieve.boxes.sets import Picture, ScoredBoxes


def three_boxes(**more):
    return ScoredBoxes(
        pictures=[Picture(1), Picture(2)],
        offsets=np.array([0, 2, 3]),
        boxes=np.array([[0.0, 0, 10, 10], [0, 0, 10, 9], [5, 5, 9, 9]]),
        scores=np.array([0.5, 0.9, 0.7]),
        labels=np.zeros(3, np.int64),
        class_names={},
        **more,
    )


def test_columns_follow_their_rows_through_a_recipe():
    found, _ = Recipe([HardNMS()]).apply(three_boxes(columns={"track": np.array([7, 8, 9])}))
    assert found.columns["track"].tolist() == [8, 9]


def test_masks_follow_pictures_and_joins():
    masks = Masks.from_runs([[0, 6], [1, 2, 3], [4, 1, 1]], (2, 3))
    swapped = three_boxes(shapes=masks).select_pictures([1, 0])
    both = ScoredBoxes.concat([swapped, swapped.select([2])])
    assert both.geometry == "mask"
    assert both.offsets.tolist() == [0, 1, 3, 3, 4]
    assert [both.shapes.dense(row).sum() for row in range(4)] == [1, 6, 2, 2]
    assert masks[1:].dense(0).tolist() == [[False, True, False], [True, False, False]]


def test_a_column_that_one_part_lacks_has_none_there():
    plain = three_boxes()
    both = ScoredBoxes.concat([plain, replace(plain, columns={"points": np.ones((3, 2))})])
    assert both.columns["points"].tolist() == [None] * 3 + [[1, 1]] * 3


def test_geometries_do_not_mix():
    with pytest.raises(ValueError, match="rotated and upright"):
        ScoredBoxes.concat([three_boxes(), three_boxes(shapes=np.ones((3, 5)))])


def test_detections_slice_and_join_every_column():
    boxes = three_boxes()
    found = Detections(
        boxes.boxes, boxes.scores, boxes.labels, np.arange(3), np.eye(3, 5), {"name": list("abc")}
    )
    both = Detections.concat([found[found.scores > 0.6], found[0]])
    assert both.geometry == "rotated"
    assert both.columns["name"] == ["b", "c", "a"]
    assert both.shapes.argmax(axis=1).tolist() == [1, 2, 0]
