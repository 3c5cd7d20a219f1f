"""Inputs too large for an oracle's matrix, whose answers are known from small ones."""

import numpy as np
import pytest
import scenes
from numpy.testing import assert_array_equal

import boxsieve
from boxsieve import Recipe

STAGES = [
    boxsieve.HardNMS(),
    boxsieve.DiouNMS(-0.1),
    boxsieve.SoftNMS(),
    boxsieve.AnisotropicNMS(along=3),
    boxsieve.MatrixNMS(),
    boxsieve.ClusterNMS(distance=True),
]


@pytest.mark.parametrize("stage", STAGES, ids=lambda stage: stage.name)
def test_a_tall_tree_gives_each_tile_its_own_result(on_each_build, stage):
    tiles = [
        scenes.make(count=60, dtype=np.float64, ties=seed % 2, seed=seed) for seed in range(1200)
    ]
    shifts = 2000.0 * np.array([[tile % 40, tile // 40] * 2 for tile in range(len(tiles))])
    boxes = [tile[0] + shift for tile, shift in zip(tiles, shifts, strict=True)]
    scores = [tile[1] for tile in tiles]
    alone = Recipe([stage]).batch(boxes, scores)
    rows = np.concatenate([found.indices + 60 * tile for tile, found in enumerate(alone)])
    decayed = np.concatenate([found.scores for found in alone])
    order = np.lexsort([rows, -decayed])
    together = on_each_build(Recipe([stage]), np.concatenate(boxes), np.concatenate(scores))
    assert_array_equal(together.indices, rows[order])
    assert_array_equal(together.scores, decayed[order])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [3, 64, 65, 500, 2048, 2049, 4096, 4097, 70_000])
def test_order_is_exact_for_any_spread_of_scores(on_each_build, dtype, count):
    random = np.random.default_rng(count)
    near_one = 1 + np.finfo(dtype).eps * random.integers(0, 50, count)
    wild = random.normal(size=count) * 10.0 ** random.integers(-30, 30, count)
    scores = np.choose(random.integers(0, 4, count), [near_one, wild, 0.0, -0.0]).astype(dtype)
    keep = on_each_build(boxsieve.nms, np.zeros((count, 4), dtype), scores)
    assert_array_equal(keep, np.argsort(-scores, kind="stable"))


@pytest.mark.parametrize("stage", [*STAGES, boxsieve.WeightedNMS(), boxsieve.FuseBoxes()], ids=str)
def test_no_hidden_cap_even_when_all_scores_tie(stage):
    corners = 100 * np.indices((500, 400), np.float32).reshape(2, -1).T
    found = Recipe([stage])(np.hstack([corners, corners + 5]), np.full(200_000, 0.5, np.float32))
    assert_array_equal(found.indices, np.arange(200_000))


def test_every_box_in_a_class_of_its_own():
    labels = np.random.default_rng(0).permutation(50_000) * 10**12
    boxes = np.tile([0.0, 0, 10, 10], (50_000, 1))
    assert len(boxsieve.nms(boxes, np.ones(50_000), labels=labels)) == 50_000


@pytest.mark.parametrize("shape", scenes.SHAPES)
@pytest.mark.parametrize(
    ("count", "kind", "threshold", "dtype", "classes", "ties"),
    [
        (8192, "iou", 0.5, np.float32, 0, True),
        (8193, "iou", 0.5, np.float32, 0, True),
        (8193, "iou", 0.0, np.float64, 3, False),
        (8193, "diou", 0.3, np.float32, 3, True),
        (8193, "ios", 0.8, np.float32, 0, False),
    ],
)
def test_around_the_switch_to_peaks(
    on_each_build, shape, count, kind, threshold, dtype, classes, ties
):
    boxes, scores, labels = scenes.make(shape, count, dtype, classes, ties)
    keep = on_each_build(boxsieve.nms, boxes, scores, threshold, labels=labels, overlap=kind)
    # The explanation comes from the plain greedy loop, which the oracles check.
    greedy = Recipe([boxsieve.HardNMS(threshold, kind)]).explain(boxes, scores, labels)
    assert_array_equal(keep, greedy.detections.indices)


def test_a_chain_in_which_each_box_waits_for_the_next(on_each_build):
    left = np.arange(100_001.0)
    boxes = np.stack([left, 0 * left, left + 4, 0 * left + 1], axis=1)  # neighbours' IoU is 0.6
    assert_array_equal(on_each_build(boxsieve.nms, boxes, left), np.arange(100_000, -1, -2))
