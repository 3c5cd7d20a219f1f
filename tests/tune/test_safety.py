"""A tuned recipe on input unlike that which it was tuned on."""

import json
from dataclasses import replace

import numpy as np
import pytest
from tune import scenes

from boxsieve import HardNMS, Recipe
from boxsieve.evaluate import average_precision, match_boxes
from boxsieve.recipe.provenance import describe_input, input_notes
from boxsieve.tune import tune

PLAIN = Recipe([HardNMS(0.5)])


@pytest.fixture(scope="module")
def recipe():
    return tune(
        *scenes.shifted(0, pictures=40), trials=8, choose="Soft-NMS, refined and rescored"
    ).recipe


@pytest.fixture(scope="module")
def new():
    return scenes.shifted(1, pictures=150)


def gain(recipe, candidates, truth):
    ours, plain = (average_precision(r.apply(candidates)[0], truth).ap for r in (recipe, PLAIN))
    return ours - plain


def first_picture(candidates):
    rows = candidates.rows(0)
    return candidates.boxes[rows], candidates.scores[rows], candidates.labels[rows]


@pytest.mark.parametrize("factor", [1 / 640, 1 / 3, 2, 50])
def test_the_scale_of_the_coordinates_changes_nothing(recipe, new, factor):
    boxes, scores, labels = first_picture(new[0])
    usual, scaled = (recipe(each, scores, labels) for each in (boxes, boxes * factor))
    np.testing.assert_array_equal(scaled.indices, usual.indices)
    np.testing.assert_allclose(scaled.boxes / factor, usual.boxes, rtol=1e-6)
    np.testing.assert_allclose(scaled.scores, usual.scores, rtol=1e-6)


@pytest.mark.parametrize("floor", [0, 0.25, 0.5, 0.8])
@pytest.mark.parametrize("earlier_nms", [1, 0.7, 0.45])
def test_thinned_input_does_no_worse_than_plain_nms(recipe, new, floor, earlier_nms):
    thinned = Recipe([HardNMS(earlier_nms)]).apply(new[0])[0]
    assert gain(recipe, thinned.select(thinned.scores > floor), new[1]) > -0.005


def test_boxes_of_a_scene_with_other_shapes_are_not_moved(recipe, new):
    boxes, scores, labels = first_picture(new[0])
    tall = boxes * [1, 3, 1, 3]
    found = recipe(tall, scores, labels)
    np.testing.assert_array_equal(found.boxes, tall[found.indices])


def test_the_cut_recipe_skips_faint_boxes_early(recipe):
    assert recipe.cut().plan.steps[0].settings[-1] == recipe.stages[-1].faint >= 0.05


def test_other_classes_get_plain_nms_and_keep_their_boxes_and_scores(recipe, new):
    boxes, scores, labels = first_picture(new[0])
    ours, plain = (each(boxes, scores, labels + 5) for each in (recipe, PLAIN))
    for column in ("boxes", "scores", "indices"):
        np.testing.assert_array_equal(getattr(ours, column), getattr(plain, column))


def test_a_recipe_for_one_class_applies_in_full_without_labels(recipe, new):
    boxes, scores, labels = first_picture(new[0])
    labelled, bare = recipe(boxes, scores, labels), recipe(boxes, scores)
    assert not np.isin(bare.boxes[:, 0], boxes[:, 0]).any()
    np.testing.assert_array_equal(bare.boxes, labelled.boxes)
    np.testing.assert_array_equal(bare.scores, labelled.scores)


def test_new_scores_are_probabilities():
    result = tune(*scenes.nothing_to_gain(0, 150), trials=4, choose="Soft-NMS, rescored")
    candidates, truth = scenes.nothing_to_gain(1, 600)
    detections = result.recipe.apply(candidates)[0]
    hit = match_boxes(detections, truth).hit
    for low, high in ((0, 0.25), (0.25, 0.5), (0.5, 0.75), (0.75, 1)):
        rows = (low <= detections.scores) & (detections.scores < high)
        assert hit[rows].mean() == pytest.approx(detections.scores[rows].mean(), abs=0.08)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda c: c, None),
        (lambda c: c.select(c.scores > 0.5), "their lowest score is 0.5, not 0.15"),
        (lambda c: Recipe([HardNMS(0.7)]).apply(c)[0], "been through an NMS"),
        (lambda c: replace(c, boxes=c.boxes / 3), "pixels across"),
        (lambda c: replace(c, boxes=c.boxes * [1, 0.5, 1, 0.5]), "as wide as high"),
    ],
)
def test_apply_says_how_a_file_differs(cli, recipe, new, tmp_path, change, words):
    recipe.save(tmp_path / "recipe.json")
    path = scenes.write_files(tmp_path, change(new[0]), new[1])[0]
    done = cli("apply", path, "--recipe", tmp_path / "recipe.json", "-o", tmp_path / "out.json")
    assert done.code == 0
    assert words in done.err if words else "differ" not in done.err


def test_a_few_pictures_may_be_like_any_of_those_tuned_on():
    candidates = scenes.shifted(0)[0]
    zoom = np.where(candidates.picture_of_row() < 5, 3.0, 1.0)[:, None]
    mixed = replace(candidates, boxes=candidates.boxes * zoom)
    recipe, near = Recipe([], tuned_on=describe_input(mixed)), mixed.select_pictures(range(5))
    assert not input_notes(recipe, near)
    assert "pixels across" in input_notes(recipe, replace(near, boxes=near.boxes * 2))[0]
    assert "pixels across" in input_notes(recipe, replace(mixed, boxes=candidates.boxes * 3))[0]


@pytest.mark.parametrize("factor", [1 / 3, 1, 2])
def test_a_recipe_fitted_to_pixels_is_refused_at_another_scale(cli, tmp_path, factor):
    model = {"low": [0, -7, -1, 3.4], "high": [1, 2, 1, 4.1]}
    model |= {axis: [0, 0, 0, 0, 0, 0, 0.01] for axis in ("x", "y", "width", "height")}
    stages = [{"stage": "hard"}, {"stage": "refine", "models": {"default": model}}]
    (tmp_path / "recipe.json").write_text(json.dumps({"version": 1, "stages": stages}))
    candidates, truth = scenes.shifted(0)
    path = scenes.write_files(tmp_path, replace(candidates, boxes=candidates.boxes * factor), truth)
    done = cli("apply", path[0], "--recipe", tmp_path / "recipe.json", "-o", tmp_path / "out.json")
    refused = factor != 1
    assert (done.code, "Tune again" in done.err) == (int(refused), refused)
    assert (tmp_path / "out.json").exists() != refused
