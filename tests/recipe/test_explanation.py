from dataclasses import astuple

import numpy as np
import oracles
import scenes
from hypothesis import given, settings
from hypothesis.strategies import lists, sampled_from
from numpy.testing import assert_allclose, assert_array_equal

import boxsieve
from boxsieve import HardNMS, Recipe, ScoreFilter, SoftNMS
from boxsieve.recipe import FATES

STAGES = [
    ScoreFilter(0.3),
    boxsieve.TopK(40),
    boxsieve.Calibrate(scale_x=1.2),
    HardNMS(0.6),
    boxsieve.DiouNMS(-0.1),
    SoftNMS(score_threshold=0.1),
    boxsieve.HybridNMS(),
    boxsieve.AnisotropicNMS(),
    boxsieve.WeightedNMS(),
    boxsieve.MatrixNMS("linear"),
    boxsieve.ClusterNMS(weighted=True),
    boxsieve.ClusterNMS(distance=True),
    boxsieve.FuseBoxes(),
]


@settings(max_examples=200)
@given(scenes.drawn(641), lists(sampled_from(STAGES), max_size=4))
def test_a_replay_is_exactly_the_recipes_output(scene, stages):
    recipe = Recipe(stages)
    told = recipe.explain(*scene)
    np.testing.assert_equal(astuple(told.replay()), astuple(recipe(*scene)))
    assert (told.stage[told.fate != FATES.index("kept")] >= 0).all()
    assert_array_equal(told.by >= 0, np.isfinite(told.overlap))
    assert (told.by != np.arange(len(told))).all()


CUTS = [ScoreFilter(0.6), ScoreFilter({1: 0.8, "default": 0.2}), boxsieve.TopK(5), boxsieve.TopK(0)]
LABELLED = scenes.drawn(200).filter(lambda scene: scene[2] is not None)
SOME_STAGES = lists(
    sampled_from(
        [
            *STAGES,
            *CUTS * 2,
            HardNMS(across_classes=True),
            SoftNMS("linear", across_classes=True),
            SoftNMS(score_threshold={0: 0.7, "default": 0.01}),
            boxsieve.Rescore(0, {"covers": {"at": (0, 1), "adds": (-1, 3)}}),
        ]
    ),
    max_size=2,
)


@settings(max_examples=400)
@given(LABELLED, SOME_STAGES, SOME_STAGES, SOME_STAGES, sampled_from([None, *CUTS]))
def test_skipping_what_a_later_stage_drops_changes_nothing(scene, first, ours, others, last):
    """An explanation runs the stages as they are written."""
    recipe = Recipe(ours, classes=[0, 1], baseline=others).between(first, [last] if last else [])
    np.testing.assert_equal(astuple(recipe(*scene)), astuple(recipe.explain(*scene).detections))


def test_a_cut_raises_the_floor_of_soft_nms():
    recipe = Recipe([SoftNMS(), boxsieve.Calibrate(), ScoreFilter(0.4), boxsieve.TopK(7)])
    soft = recipe.plan.steps[0]
    assert (soft.settings[-1], soft.limit) == (0.4, 7)


@settings(max_examples=40)
@given(scenes.drawn(641), sampled_from(["iou", "diou"]))
def test_a_dropped_box_names_the_first_keeper_that_reached_it(scene, kind):
    told = Recipe([HardNMS(0.4, kind)]).explain(*scene)
    overlaps = oracles.overlaps(scene[0], scene[0], kind)
    for keeper, dropped in oracles.groups(*scene, 0.4, kind).items():
        assert told.describe(keeper) == "kept"
        assert (told.by[dropped] == keeper).all()
        assert_array_equal(told.overlap[dropped], overlaps[keeper, dropped])


def test_each_fate_in_words():
    boxes = [[0, 0, 10, 10], [0, 0, 10, 9], [0, 0, 10, 5], [0, 4, 10, 10], [50, 50, 60, 60]]
    recipe = Recipe([ScoreFilter(0.1), HardNMS(0.7), SoftNMS(), ScoreFilter(0.3)])
    told = recipe.explain(boxes, [0.9, 0.85, 0.8, 0.4, 0.05])
    assert [told.describe(row) for row in range(5)] == [
        "kept",
        "dropped at hard, because of row 0 (overlap 0.90)",
        "decayed at soft, because of row 0 (overlap 0.50)",
        "dropped at score_filter, after a decay by row 0 (overlap 0.60)",
        "dropped at score_filter",
    ]
    assert told.stage.tolist() == [-1, 1, 2, 3, 0]
    assert_allclose(told.scores[3], 0.4 * np.exp(-(0.6**2 + 0.1**2) / 0.5))
