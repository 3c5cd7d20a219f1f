"""What a search finds, and what it claims, on scenes whose answer is known."""

import os
from dataclasses import replace

import numpy as np
import pytest
from tune import scenes

from boxsieve import HardNMS, Recipe, ScoreFilter
from boxsieve.boxes.rotated import rotated_bounds, unrotated
from boxsieve.errors import InputError
from boxsieve.evaluate import evaluate
from boxsieve.tune import tune
from boxsieve.tune.ghosts import Ghosts
from boxsieve.tune.groups import find_groups, number_groups
from boxsieve.tune.strategies import RecipeMaker
from boxsieve.tune.study import Search
from boxsieve.tune.tuner import make_goal, sample_pictures
from boxsieve.tune.tuning_set import PLAIN, TuningSet

SEEDS = int(os.environ.get("BOXSIEVE_TEST_SEEDS", "8"))


def scored(recipe, sets, **options):
    return evaluate(recipe.apply(sets[0])[0], sets[1], **options)


@pytest.fixture(scope="module")
def result():
    return tune(*scenes.shifted(0, classes=2), trials=24)


def test_the_claimed_gain_holds_on_new_pictures(result):
    new = scenes.shifted(1, pictures=200, classes=2)
    gain = scored(result.recipe, new).ap - scored(Recipe(PLAIN), new).ap
    assert result.improved
    assert gain > 0.2
    assert result.chosen.gain.low < gain < result.chosen.gain.high
    assert f"{100 * result.chosen.gain.value:+.1f}" in result.verdict


def test_the_baseline_is_what_eval_gives(result):
    assert result.baseline.score == pytest.approx(
        scored(Recipe(PLAIN), (result.candidates, result.truth)).ap
    )


def test_the_result_holds_what_the_report_draws(result):
    names = {entry.name for entry in result.methods}
    assert {"Hard NMS", "Soft-NMS", "Matrix NMS", "Best method, set per class"} <= names
    assert all(e.gain.low <= e.gain.value <= e.gain.high for e in result.methods)
    assert [curve.name for curve in result.curves[:2]] == ["Plain NMS", result.chosen.name]
    assert all(sweep.best in sweep.values for sweep in result.sensitivity)
    assert len(result.trials) == 24
    assert result.overlaps[0].duplicates.sum() > 300
    assert result.after.overlap.sum() > result.before.overlap.sum()
    assert len(result.changed) > 0


@pytest.mark.parametrize("seed", range(SEEDS))
def test_where_there_is_nothing_to_gain_it_claims_nothing(seed):
    """Every other seed is a video, whose repeated frames make noise look like a pattern."""
    sets = scenes.nothing_to_gain(seed, *((12, 5) if seed % 2 else (30, 1)))
    result = tune(*sets, trials=16, seed=seed)
    assert not result.proven
    assert result.improved or result.verdict.startswith("No gain")
    assert result.improved or result.recipe.stages == (HardNMS(0.5),)


def test_no_choice_depends_on_the_labels_of_the_fold_that_tests_it():
    candidates, truth = scenes.shifted(0, pictures=20, classes=2)
    groups = np.arange(20)
    moved = truth.boxes + 9 * (truth.picture_of_row() < 4)[:, None]  # all of fold 0

    def recipes(labels):
        scene = TuningSet(candidates, labels, groups)
        goal = make_goal(scene, "ap50", None)
        search = Search(goal, "ap50", None, 0)
        search.run(184, lambda done: None, lambda: False)
        maker = RecipeMaker(goal, search.attempts(), Ghosts(scene))
        return [[maker.make(plan, h) for plan in maker.strategies()] for h in ((0,), ())]

    first, second = recipes(truth), recipes(replace(truth, boxes=moved))
    assert first[0] == second[0]
    assert first[1] != second[1]


def test_the_recall_goal_removes_ghosts_and_keeps_the_recall():
    result = tune(*scenes.haunted(0), min_recall=0.9, trials=16)
    new = scored(result.recipe, scenes.haunted(1, pictures=300), score_threshold=0)
    assert result.recipe.stages[-1] == ScoreFilter(result.recall.score_threshold)
    assert result.recall.lower_bound < result.recall.recall
    assert new.recall >= result.recall.lower_bound
    assert new.false_boxes_per_picture < 0.1 * result.baseline.score
    assert result.recall.false_boxes < 0.1 * result.recall.plain_false_boxes
    assert result.recall.plain_false_boxes == pytest.approx(result.before.false_boxes.mean(), 0.2)
    ellipse = result.ghosts.ellipse
    assert ellipse.along >= 4
    assert ellipse.across <= 1


def test_the_ellipse_of_rotated_boxes_turns_with_them():
    def turned(boxes, angle):
        shapes = unrotated(boxes.boxes)
        centres = shapes[:, :2] @ [1, 1j] * np.exp(1j * angle[boxes.picture_of_row()])
        shapes[:, 0], shapes[:, 1] = centres.real, centres.imag
        shapes[:, 4] = angle[boxes.picture_of_row()]
        return replace(boxes, boxes=rotated_bounds(shapes), shapes=shapes)

    def ellipse(angles):
        candidates, truth = (turned(each, angles) for each in scenes.haunted(0))
        return Ghosts(TuningSet(candidates, truth, np.arange(40))).fit()

    assert ellipse(np.linspace(0, 3, 40)) == ellipse(np.zeros(40)) is not None


def test_a_recall_out_of_reach_and_too_few_targets_are_both_named():
    candidates, truth = scenes.haunted(0, pictures=20)
    blind = candidates.select(candidates.picture_of_row() % 5 > 0)
    result = tune(blind, truth, min_recall=0.99, trials=8)
    notes = " ".join(result.notes)
    assert "can't reach recall 0.99" in notes
    assert "only 0.800" in notes
    assert "at least 299 targets" in notes
    assert result.recall.lower_bound < 0.8


def test_the_f1_goal_ends_with_its_threshold():
    result = tune(*scenes.haunted(0), goal="f1", trials=8)
    new = scored(result.recipe, scenes.haunted(1, pictures=100), score_threshold=0)
    assert isinstance(result.recipe.stages[-1], ScoreFilter)
    assert min(new.precision, new.recall) > 0.9


def test_a_time_budget_rules_out_slow_recipes(monkeypatch):
    def cost(scene, stages):
        return 1 + sum(1 if stage.is_method else 10 for stage in stages)

    monkeypatch.setattr(TuningSet, "microseconds", cost)
    sets = scenes.shifted(0, pictures=15)
    result = tune(*sets, trials=8, max_microseconds=5)
    assert all(entry.microseconds <= 5 for entry in (result.chosen, *result.methods))
    with pytest.raises(InputError, match=r"no recipe runs within 0\.5 µs"):
        tune(*sets, trials=8, max_microseconds=0.5)


def test_many_candidates_are_sampled_and_own_groups_are_kept():
    candidates, truth = scenes.shifted(0, pictures=60)
    cameras = [f"camera {number % 7}" for number in range(60)]
    result = tune(candidates, truth, trials=8, max_candidates=600, groups=cameras)
    assert len(result.truth.pictures) == 20
    assert "20 of the 60 pictures" in result.notes[0]
    pairs = {
        (cameras[p.id - 1], g) for p, g in zip(result.truth.pictures, result.groups, strict=True)
    }
    assert len(pairs) == len(set(result.groups)) == 7


@pytest.mark.parametrize("own_groups", [False, True])
@pytest.mark.parametrize("others", ["backgrounds", "another class"])
def test_pictures_that_are_sorted_by_kind_are_spread_over_the_folds(others, own_groups):
    candidates, truth = scenes.shifted(0, pictures=120)
    is_first = truth.picture_of_row() < 20
    truth = (
        truth.select(is_first) if others == "backgrounds" else replace(truth, labels=1 + is_first)
    )
    grouping = number_groups(range(120), truth) if own_groups else find_groups(truth)
    folds = TuningSet(candidates, truth, grouping.numbers).fold_of_picture
    assert (np.diff(folds[:20]) >= 0).all()  # near frames stay together
    assert np.bincount(folds[:20]) == pytest.approx([4] * 5, abs=1)
    assert grouping.scenes <= (20 if others == "backgrounds" else 120)


def test_a_recall_bound_holds_where_one_fold_has_all_targets():
    candidates, truth = scenes.haunted(0, pictures=200)
    truth = truth.select(truth.picture_of_row() < 40)
    cameras = [number // 40 for number in range(200)]
    result = tune(candidates, truth, min_recall=0.8, groups=cameras, trials=8)
    assert result.recall.lower_bound < 0.8


def test_a_sample_keeps_the_share_of_backgrounds():
    truth = scenes.shifted(0, pictures=400)[1]
    truth = truth.select(truth.picture_of_row() % 10 == 0)
    sample = sample_pictures(10**9, truth, 1000)[0]
    assert (len(sample), sum(position % 10 == 0 for position in sample)) == (200, 20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_recall": 95}, "such as 0.95"),
        ({"min_recall": 0.9, "goal": "f1"}, "a goal of its own"),
        ({"goal": "map"}, "one of ap, ap50"),
        ({"trials": 0}, "trials must be"),
        ({"seed": -1}, "seed must be"),
        ({"max_microseconds": 0}, "above 0"),
        ({"groups": [1, 2]}, "groups has 2 entries"),
        ({"groups": [1, 2] * 15}, "at least 5 groups"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        tune(*scenes.shifted(0), **options)
