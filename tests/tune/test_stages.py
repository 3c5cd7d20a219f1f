"""Refine and Rescore against their definition, and their place in recipe files."""

import json
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest
from tune import oracle

from boxsieve import HardNMS, Recipe, Refine, Rescore, SoftNMS, TopK, WeightedNMS
from boxsieve.errors import InputError
from boxsieve.suppress.rescore import (
    BOX_FEATURES,
    PICTURE_FEATURES,
    SCORE_FEATURES,
    SIZED_FEATURES,
    BoxModel,
    Curve,
)

SIZE = (380, 420)
UNSIZED = [name for name in SCORE_FEATURES if name not in SIZED_FEATURES]
SPANS = (
    dict.fromkeys(SCORE_FEATURES, (0, 1))
    | dict.fromkeys(("score", "relative_score", "support", "wide_spread", "narrow_spread"), (-6, 0))
    | dict.fromkeys(("aspect", "relative_size", "size_in_layout"), (-1, 1))
    | {"size": (3, 4.5), "size_in_picture": (-3, -1.5), "edge": (0, 0.1)}
)


def crowd(rng, count, dtype=np.float64):
    """Clusters of boxes in three classes, with a copy, a box without area and a huge one."""
    centres = rng.uniform(0, 400, (count // 8 + 1, 2))[rng.integers(count // 8 + 1, size=count)]
    centres, sides = centres + rng.normal(0, 6, (count, 2)), rng.uniform(20, 70, (count, 2))
    boxes = np.hstack([centres - sides / 2, centres + sides / 2])
    if count > 4:
        boxes[1], boxes[2], boxes[3] = boxes[0], [50, 50, 50, 90], [-1e5, -1e5, 1e5, 1e5]
    return boxes.astype(dtype), rng.random(count).astype(dtype) ** 3, rng.choice([-4, 0, 7], count)


def box_model(rng, names=("peak", "support", "aspect", "size")):
    weights = rng.normal(0, [0.1, 0.5, 0.5, *[0.03] * len(names)], (4, 3 + len(names)))
    return BoxModel(*zip(*(SPANS[name] for name in names), strict=True), *map(tuple, weights))


def curves(rng, names=UNSIZED):
    return {
        name: Curve(tuple(np.sort(rng.uniform(*SPANS[name], 4))), tuple(rng.normal(0, 0.5, 4)))
        for name in names
    }


def columns(detections):
    return detections.boxes, detections.scores, detections.labels


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("count", "faint"), [*product([1, 2, 16, 17, 50, 150, 700], [0]), (150, 0.25), (17, 1)]
)
def test_both_stages_equal_the_oracle(count, faint, dtype, on_each_build):
    rng = np.random.default_rng(count)
    candidates = crowd(rng, count, dtype)
    models = {7: box_model(rng, BOX_FEATURES), "default": box_model(rng, BOX_FEATURES)}
    bias, lines = {-4: 1.0, "default": -0.5}, curves(rng, SCORE_FEATURES)
    tolerance = {"rtol": 1e-6, "atol": 1e-6} if dtype == np.float32 else {"rtol": 1e-9}
    stages = [
        SoftNMS(score_threshold=0),
        Refine(models, BOX_FEATURES, faint=faint),
        Rescore(bias, lines, faint=faint),
    ]

    soft, moved, final = (
        on_each_build(partial(Recipe(stages[:end]), image_size=SIZE), *candidates)
        for end in (1, 2, 3)
    )

    assert moved.indices.tolist() == soft.indices.tolist()
    assert moved.scores.tolist() == soft.scores.tolist()
    np.testing.assert_allclose(
        moved.boxes,
        oracle.refine(columns(soft), candidates, models, BOX_FEATURES, SIZE, faint),
        **tolerance,
    )
    expected = oracle.rescore(columns(moved), candidates, bias, lines, SIZE, faint)
    np.testing.assert_allclose(
        final.scores[np.argsort(final.indices)], expected[np.argsort(moved.indices)], **tolerance
    )
    assert (np.diff(final.scores) <= 0).all()
    assert final.boxes.dtype == dtype


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "first", [[SoftNMS()], [SoftNMS(), TopK(60)], [HardNMS()], [WeightedNMS()], []]
)
@pytest.mark.parametrize("faints", [(0.1, 0.1), (0.1, 0.3), (0.3, 0.1), (0, 0.1), (0.1, 0.7)])
def test_a_cut_that_skips_faint_boxes_gives_the_same_bits(first, faints, dtype):
    rng = np.random.default_rng(0)
    moved = Refine({"default": box_model(rng, BOX_FEATURES)}, BOX_FEATURES, faint=faints[0])
    scored = Rescore(1, curves(rng, SCORE_FEATURES), faint=faints[1])
    recipe = Recipe([*first, moved, scored], thresholds={7: 0.5, "default": 0.3})
    for count, power in product([1, 30, 300], [1, 8]):
        boxes, scores, labels = crowd(rng, count, dtype)
        scores **= power
        scores[::7], scores[3::20] = 0.1, 0.3
        whole = recipe(boxes, scores, labels, image_size=SIZE)
        whole = whole[whole.scores > np.where(whole.labels == 7, 0.5, 0.3).astype(dtype)]
        cut = recipe(boxes, scores, labels, image_size=SIZE, cut=True)
        np.testing.assert_equal(columns(cut), columns(whole))


def test_a_cut_reaches_soft_nms_through_the_fitted_stages():
    recipe = Recipe([SoftNMS(), Refine(faint=0.1), Rescore(faint=0.1)])
    floors = [recipe.cut(at).plan.steps[0].settings[-1] for at in (0.05, 0.4)]
    assert floors == [0.001, 0.1]


@pytest.mark.parametrize("name", PICTURE_FEATURES)
def test_a_picture_outside_the_ranges_gets_the_next_case(name):
    rng = np.random.default_rng(0)
    candidates = crowd(rng, 90)
    value = oracle.features(candidates, candidates, SIZE)[0][name]
    inside, outside = {name: (value - 1e-9, value + 1e-9)}, {name: (value + 1e-9, 9)}

    def run(*stages):
        return Recipe(stages)(*candidates, image_size=SIZE)

    second = Rescore(-1, when=inside, otherwise=Rescore(2))
    assert run(Rescore(0, when=inside, otherwise=second)).scores == pytest.approx(0.5)
    assert run(Rescore(0, when=outside, otherwise=second)).scores == pytest.approx(1 / (1 + np.e))
    aside = run(Refine({"default": box_model(rng)}, when=outside), Rescore(0, when=outside))
    np.testing.assert_equal(columns(aside), [column[aside.indices] for column in candidates])


def test_a_model_that_reads_the_size_stands_aside_without_it():
    rng = np.random.default_rng(0)
    recipe = Recipe([Rescore(3, curves(rng, ["edge"]), otherwise=Rescore(0))])
    candidates = crowd(rng, 20)
    assert recipe.uses_size
    assert recipe(*candidates).scores == pytest.approx(0.5)
    assert (recipe(*candidates, image_size=SIZE).scores > 0.6).all()


@pytest.mark.parametrize(("count", "faint"), [(0, 0.1), (1, 0), (3, 1), (40, 0), (200, 0.1)])
def test_an_export_takes_the_same_cases(count, faint):
    pytest.importorskip("onnxruntime")
    from export.models import assert_same, runner

    from boxsieve.export.alone import recipe_model

    rng = np.random.default_rng(count)
    when = {"closest_pair": (0.9, 1), "lowest_score": (0, 0.01), "usual_size_in_picture": (-3, 0)}
    moved = Refine({"default": box_model(rng, BOX_FEATURES)}, BOX_FEATURES, when=when)
    scored = Rescore(0, curves(rng, SCORE_FEATURES), when=when, otherwise=Rescore(1, curves(rng)))
    recipe = Recipe([HardNMS(), replace(moved, faint=faint), replace(scored, faint=faint)])
    boxes, scores, labels = crowd(rng, count, np.float32)
    boxes[3:4] = [0, 0, 300, 300]
    model = runner(recipe_model(recipe))
    for size, floor in ((SIZE, 0), ((9000, 9000), 0), (SIZE, 0.1)):
        given = {"boxes": boxes, "scores": scores.clip(floor), "labels": labels}
        found = model(**given, image_size=np.array(size))
        assert_same(found, recipe(**given, image_size=size))


def test_a_picture_of_many_far_apart_copies_gives_each_copy_the_same_scores():
    rng = np.random.default_rng(0)
    boxes, scores, labels = (column[4:] for column in crowd(rng, 44))
    local = curves(rng, [name for name in UNSIZED if name != "size_in_layout"])
    recipe = Recipe([HardNMS(), Refine({"default": box_model(rng)}), Rescore(0, local)])
    shifts = np.repeat(np.arange(3000) * 1024.0, 40)[:, None]
    many = recipe(np.tile(boxes, (3000, 1)) + shifts, np.tile(scores, 3000), np.tile(labels, 3000))
    one = recipe(boxes, scores, labels)
    np.testing.assert_allclose(many.scores, np.repeat(one.scores, 3000), atol=1e-7)


def test_empty_in_empty_out_and_inputs_stay_as_they_were():
    rng = np.random.default_rng(0)
    recipe = Recipe([Refine({"default": box_model(rng)}), Rescore(0, curves(rng))])
    assert len(recipe(np.empty((0, 4)), np.empty(0))) == 0
    boxes, scores, _ = crowd(rng, 20)
    before = boxes.copy(), scores.copy()
    assert len(recipe(boxes, scores)) == 20
    np.testing.assert_equal((boxes, scores), before)


def test_extreme_boxes_and_negative_scores_give_finite_results():
    rng = np.random.default_rng(0)
    recipe = Recipe([Refine({"default": box_model(rng)}), Rescore(0, curves(rng))])
    boxes = [[0, 0, 1e-150, 1e-150], [-1e149, -1e149, 1e149, 1e149], [0, 0, 0, 0], [0, 0, 1e140, 1]]
    result = recipe(boxes, [0.5, -2, 0, 30])
    assert np.isfinite(result.boxes).all()
    assert ((result.scores >= 0) & (result.scores <= 1)).all()


def test_a_saved_recipe_gives_the_same_detections_and_follows_class_names(tmp_path):
    rng = np.random.default_rng(1)
    second = Rescore({7: 1, "default": 0}, curves(rng))
    first = Rescore(when={"closest_pair": (0, 0.1)}, otherwise=second)
    stages = [HardNMS(), Refine({7: box_model(rng, ["peak"])}, ["peak"]), first]
    Recipe(stages, {7: "cat", 0: "dog"}).save(tmp_path / "recipe.json")
    loaded = Recipe.load(tmp_path / "recipe.json")
    boxes, scores, labels = crowd(rng, 60)
    expected = Recipe(stages)(boxes, scores, labels)

    np.testing.assert_equal(columns(loaded(boxes, scores, labels)), columns(expected))
    renumbered = loaded.for_classes({3: "cat", 0: "dog"})(
        boxes, scores, np.where(labels == 7, 3, labels)
    )
    np.testing.assert_allclose(renumbered.scores, expected.scores)
    np.testing.assert_allclose(renumbered.boxes, expected.boxes)
    others = expected.labels != 7
    np.testing.assert_equal(expected.boxes[others], boxes[expected.indices[others]])


MODEL = json.loads(json.dumps(box_model(np.random.default_rng(0))._asdict()))


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"stage": "refine", "models": [1]}, "models must be an object"),
        ({"stage": "refine", "models": {"cat": MODEL}}, "class ids"),
        ({"stage": "refine", "models": {"1": {**MODEL, "z": []}}}, "exactly the keys"),
        ({"stage": "refine", "models": {"1": {**MODEL, "x": [0]}}}, "7 numbers, not 1"),
        ({"stage": "refine", "models": {"1": {**MODEL, "low": [9] * 4}}}, "low is above high"),
        ({"stage": "refine", "models": {"1": {**MODEL, "y": ["a"] * 7}}}, "must be a number"),
        ({"stage": "refine", "features": ["rival"]}, "unknown key 'rival'"),
        ({"stage": "refine", "when": {"lowest_score": [1, 0]}}, "the lower first"),
        ({"stage": "refine", "otherwise": {"stage": "rescore"}}, "must be a refine stage"),
        ({"stage": "rescore", "otherwise": {"stage": "rescore", "faint": 0.1}}, "whole stage"),
        ({"stage": "rescore", "curves": {"colour": {}}}, "unknown key 'colour'"),
        ({"stage": "rescore", "curves": {"size": {"at": [], "adds": []}}}, "one length"),
        ({"stage": "rescore", "curves": {"size": {"at": [1, 1], "adds": [0, 1]}}}, "must rise"),
        (
            {"stage": "rescore", "curves": {"size": {"at": [1], "adds": [1e400]}}},
            "must be a number",
        ),
    ],
)
def test_a_damaged_model_is_named(stage, message, tmp_path):
    (tmp_path / "recipe.json").write_text(json.dumps({"version": 2, "stages": [stage]}))
    with pytest.raises(InputError, match=f"recipe.json: stage 1: .*{message}"):
        Recipe.load(tmp_path / "recipe.json")
