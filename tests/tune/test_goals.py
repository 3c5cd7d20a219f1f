"""Goals on counts, the thresholds that they set, and what the gain is measured against."""

from dataclasses import replace

import numpy as np
import pytest
from tune import scenes

from boxsieve import HardNMS, Recipe, ScoreFilter, SoftNMS, TopK
from boxsieve.errors import InputError
from boxsieve.evaluate import evaluate
from boxsieve.report import write_report
from boxsieve.tune import tune
from boxsieve.tune.tuner import sample_pictures


def at_its_thresholds(recipe, sets):
    return evaluate(recipe.cut().apply(sets[0])[0], sets[1], score_threshold=0)


def with_a_faint_class(seed, pictures):
    """The second class's scores all lie below those of the first one's false boxes."""
    candidates, truth = scenes.shifted(seed, pictures, classes=2)
    scores = np.where(candidates.labels == 2, candidates.scores / 8, candidates.scores)
    return replace(candidates, scores=scores), truth


@pytest.mark.parametrize("miss_cost", [0.25, 1, 4])
def test_the_threshold_follows_the_cost_of_a_miss(miss_cost):
    """The scores are probabilities, so the best threshold is 1 / (1 + cost)."""
    result = tune(*scenes.nothing_to_gain(0, 200), miss_cost=miss_cost, trials=4)
    new = scenes.nothing_to_gain(1, 1000)
    ideal = Recipe([HardNMS(0.5), ScoreFilter(1 / (1 + miss_cost))])
    ours, least = (
        (miss_cost * each.misses + each.false_boxes) / 1000
        for each in (
            at_its_thresholds(r.replace(thresholds=0.0), new) for r in (result.recipe, ideal)
        )
    )
    assert ours < 1.06 * least
    assert result.chosen.score == pytest.approx(ours, rel=0.15)


def test_the_counting_error_is_what_it_reports():
    result = tune(*scenes.haunted(0), goal="count", trials=8)
    candidates, truth = scenes.haunted(1, pictures=200)
    counts = np.diff(result.recipe.apply(candidates)[0].offsets)
    assert "counting error" in result.verdict
    assert np.abs(counts - np.diff(truth.offsets)).mean() < 0.2 < result.baseline.score
    assert result.chosen.score == pytest.approx(result.evaluation_after.count_error)


def test_f1_gives_up_no_class():
    result = tune(*with_a_faint_class(0, 40), goal="f1", trials=8, choose="Plain NMS")
    found = at_its_thresholds(result.recipe, with_a_faint_class(1, 100))
    assert min(each.recall for each in found.classes) > 0.85


def test_each_class_gets_its_own_recall():
    wanted = {"class 1": 0.9, "default": 0.4}
    sets = scenes.shifted(0, 80, classes=2)
    result = tune(*sets, min_recall=wanted, trials=4, choose="Plain NMS")
    found = at_its_thresholds(result.recipe, scenes.shifted(1, 300, classes=2))
    assert [each.recall for each in found.classes] == pytest.approx([0.9, 0.4], abs=0.1)
    assert len(result.recalls) == 2


def test_a_recipe_for_ap_gives_the_whole_ranking_until_it_is_cut():
    recipe = tune(*scenes.shifted(0), trials=8).recipe
    new = scenes.shifted(1, pictures=100)
    plain = evaluate(Recipe([HardNMS(0.5)]).apply(new[0])[0], new[1], score_threshold=0.25)
    assert len(recipe.apply(new[0])[0].scores) > 1.2 * len(recipe.cut().apply(new[0])[0].scores)
    assert at_its_thresholds(recipe, new).f1 > plain.f1


@pytest.mark.parametrize(
    ("baseline", "stages", "name"),
    [
        (0.7, [HardNMS(0.7)], "Hard NMS at 0.7"),
        ("none", [], "No NMS"),
        (Recipe([SoftNMS(sigma=0.2)]), [SoftNMS(sigma=0.2)], "Your recipe"),
        (Recipe([SoftNMS()], thresholds=0.6).cut(), [SoftNMS()], "Your recipe"),
        (Recipe([], classes=[99], baseline=[HardNMS(0.7)]), [HardNMS(0.7)], "Hard NMS at 0.7"),
    ],
)
def test_the_gain_is_over_what_the_user_runs_today(baseline, stages, name):
    candidates, truth = scenes.shifted(0, pictures=15)
    result = tune(candidates, truth, baseline=baseline, trials=4)
    assert result.baseline.name == name
    expected = evaluate(Recipe(stages).apply(candidates)[0], truth).ap
    assert result.baseline.score == pytest.approx(expected)
    assert result.best_hard.name == "Hard NMS at its best threshold"


@pytest.mark.parametrize(
    "stages",
    [[HardNMS(0.5, across_classes=True)], [ScoreFilter(0.05), HardNMS(0.8), TopK(3)], [SoftNMS()]],
)
def test_the_baseline_meets_the_classes_without_targets_as_it_does_in_use(tmp_path, stages):
    candidates, truth = scenes.shifted(0, pictures=15)
    twins = np.arange(len(candidates.labels)) % 3 == 0
    candidates = replace(candidates, labels=np.where(twins, 9, candidates.labels))
    today = Recipe(stages).apply(candidates)[0]
    result = tune(candidates, truth, baseline=Recipe(stages), trials=4, choose="Your recipe")
    assert result.baseline.score == pytest.approx(evaluate(today, truth).ap)
    np.testing.assert_array_equal(result.recipe.apply(candidates)[0].scores, today.scores)
    write_report(result, tmp_path / "report.html")

    result = tune(candidates, truth, baseline=Recipe(stages), trials=4)
    found = result.recipe.apply(candidates)[0]
    alone = result.recipe.apply(candidates.select(~twins))[0]
    assert result.improved
    np.testing.assert_array_equal(found.scores[found.labels != 9], alone.scores)
    write_report(result, tmp_path / "other.html")


def test_a_sample_keeps_a_rare_class_that_has_a_recall_of_its_own():
    _, truth = scenes.shifted(0, pictures=400)
    truth = replace(truth, labels=np.where(np.isin(truth.picture_of_row(), (1, 2)), 7, 1))
    assert not {1, 2} & {*sample_pictures(10**9, truth, 1000)[0]}
    assert {1, 2} <= {*sample_pictures(10**9, truth, 1000, {7: 0.9, "default": 0.8})[0]}


@pytest.mark.parametrize(
    ("baseline", "cause"),
    [(Recipe([], classes=[1]), "only some of the classes"), (Recipe([], geometry="mask"), "mask")],
)
def test_a_baseline_that_cannot_be_measured_is_refused(baseline, cause):
    with pytest.raises(InputError, match=cause):
        tune(*scenes.shifted(0, pictures=15, classes=2), baseline=baseline, trials=4)


def test_any_row_can_be_chosen(cli, tmp_path):
    files = scenes.write_files(tmp_path, *scenes.shifted(0, pictures=15))
    command = ("tune", *files, "-o", tmp_path / "out", "--trials", 8, "--choose")
    assert cli(*command, "matrix nms").code == 0
    assert [s.name for s in Recipe.load(tmp_path / "out" / "recipe.json").stages] == ["matrix"]
    assert "The rows are: Plain NMS; " in cli(*command, "Magic").err


def test_classes_that_duplicate_each_other_are_grouped():
    """Cars also get a truck's box. People sit on bicycles, and both are real."""
    rng = np.random.default_rng(0)
    candidates, targets = [], []
    for _ in range(40):
        car, truck, person = np.split(scenes.apart_targets(rng, 3), 3)
        known = np.vstack([car, truck, person, person])
        known[:, 4] = 1, 2, 3, 4
        found = scenes.detect(rng, known, copies=2)
        twins = found[:4] * [1, 1, 1, 1, -1, 0.95] + [0, 0, 0, 0, 3, 0]
        candidates.append(np.vstack([found, twins]))
        targets.append(known)
    result = tune(*scenes.as_sets(candidates, targets), trials=8)
    (row,) = [each for each in result.methods if "class groups" in each.name]
    assert row.recipe.stages[0].class_groups == ((1, 2),)
    assert row.gain.value > 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"miss_cost": -1}, "miss_cost"),
        ({"goal": "cost"}, "miss_cost"),
        ({"min_recall": {"zebra": 0.9}}, "zebra"),
        ({"baseline": 50}, "baseline"),
        ({"baseline": "soft"}, "baseline"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        tune(*scenes.shifted(0), **options)
