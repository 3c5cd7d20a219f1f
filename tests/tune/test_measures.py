"""The tuner's own quick measures against pycocotools and plain counting, and its groups."""

from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from tune import scenes

from boxsieve import HardNMS, SoftNMS
from boxsieve.formats import read_pair
from boxsieve.tune.counting import F1
from boxsieve.tune.goals import AveragePrecision
from boxsieve.tune.groups import FOLDS, deal_folds, find_groups
from boxsieve.tune.ranking import interleave
from boxsieve.tune.recall import FewestFalseBoxes
from boxsieve.tune.tuning_set import TuningSet


def coco_precisions(detections, truth):
    """AP and AP50."""
    results, content = scenes.as_coco(detections, truth)
    known = COCO()
    known.dataset = content | {"info": {}}
    known.createIndex()
    evaluator = COCOeval(known, known.loadRes(results), "bbox")
    evaluator.params.areaRng, evaluator.params.areaRngLbl = [[0, 1e10]], ["all"]
    evaluator.params.maxDets = [100]
    evaluator.evaluate()
    evaluator.accumulate()
    table = evaluator.eval["precision"]
    return table[table > -1].mean(), table[0][table[0] > -1].mean()


def messy_scene(seed):
    """Overlapping targets, ignore regions, tied scores, a class without targets, and pictures
    with nothing, with many targets and with over 100 boxes of a class."""
    rng = np.random.default_rng(seed)
    targets = []
    for count in [0, 90, *rng.integers(1, 9, 10)]:
        boxes = scenes.boxes_at(rng.uniform(0, 200, (count, 2)), rng.uniform(30, 60, (count, 2)))
        targets.append(np.column_stack([boxes, rng.integers(1, 3, count)]))
    candidates = [scenes.detect(rng, each, noise=0.1, copies=4) for each in targets]
    candidates[0], candidates[3] = candidates[2] * [1, 1, 1, 1, 3, 1], candidates[3][:0]
    for each in candidates:
        each[:, 5] = each[:, 5].round(2)
    ignore = rng.random(sum(map(len, targets))) < 0.1
    return TuningSet(*scenes.as_sets(candidates, targets, ignore=ignore), np.arange(12))


def value(goal, detections, weights=None):
    weights = goal.data.weights() if weights is None else weights
    return goal.score(goal.utility(goal.rank(detections), weights))[0]


@pytest.mark.parametrize("seed", range(4))
def test_ap_equals_pycocotools(seed):
    scene = messy_scene(seed)
    ours = [value(AveragePrecision(scene, count), scene.candidates) for count in (10, 1)]
    assert ours == pytest.approx(coco_precisions(scene.candidates, scene.truth), abs=1e-12)


def test_ap_equals_pycocotools_on_a_real_detector(shared):
    folder = shared / "ballscrew"
    candidates, truth = read_pair(folder / "tune.candidates.json.gz", folder / "tune.truth.json")
    scene = TuningSet(candidates, truth, find_groups(truth).numbers)
    detections = scene.run((SoftNMS(score_threshold=0.02),))
    expected = coco_precisions(detections, truth)[0]
    assert value(AveragePrecision(scene), detections) == pytest.approx(expected, abs=1e-6)


def test_weights_are_the_same_as_repeating_and_leaving_out_pictures():
    candidates, truth = scenes.shifted(0, pictures=12, classes=2)
    scene = TuningSet(candidates, truth, np.arange(12))
    times = np.array([0, 3, 1, 0, 2, 1, 1, 0, 0, 2, 1, 1])
    drawn = np.repeat(np.arange(12), times)
    pictures = truth.pictures[: len(drawn)]
    found, known = (
        replace(s.select_pictures(drawn), pictures=pictures) for s in (candidates, truth)
    )
    weighted = value(AveragePrecision(scene), candidates, times[None] * 1.0)
    assert weighted == pytest.approx(coco_precisions(found, known)[0], abs=1e-12)


def test_interleaving_the_folds_of_one_recipe_changes_nothing():
    scene = messy_scene(0)
    goal = AveragePrecision(scene)
    whole = goal.rank(scene.run((HardNMS(),)))
    joined = interleave([whole.within(scene.fold_of_group == fold) for fold in range(FOLDS)])
    np.testing.assert_equal(joined.columns(), whole.columns())


@pytest.fixture
def ladder():
    """Ten pictures with a target each; by falling score the boxes go: 8 hits, 5 false, 1 hit."""
    target = np.array([[0.0, 0, 10, 10, 1]])
    candidates = [np.array([[0, 0, 10, 10, 1, 0.9 - i / 100]]) for i in range(8)]
    candidates.append(np.array([[20.0 * i, 50, 20 * i + 9, 60, 1, 0.5] for i in range(5)]))
    candidates.append(np.array([[0, 0, 10, 10, 1, 0.2]]))
    return TuningSet(*scenes.as_sets(candidates, [target] * 10), np.arange(10))


def threshold(goal):
    (only,) = goal.score_thresholds(goal.rank(goal.data.candidates), goal.data.weights(), False)
    return only


def test_f1_and_its_threshold(ladder):
    goal = F1(ladder)
    assert value(goal, ladder.candidates) == pytest.approx(16 / 18)
    assert 0.5 <= threshold(goal) < 0.83


def test_false_boxes_at_a_recall(ladder):
    easy, hard = FewestFalseBoxes(ladder, 0.8), FewestFalseBoxes(ladder, 0.9)
    assert value(easy, ladder.candidates) == pytest.approx(0)
    assert 0 < value(hard, ladder.candidates) <= 0.5
    assert hard.ceiling.tolist() == [0.9]
    assert threshold(hard) < 0.2
    strict = hard.rank(ladder.candidates.select(ladder.candidates.scores > 0.6))
    assert hard.shortfall(strict, ladder.weights()) == pytest.approx(0.1)


@pytest.mark.parametrize("names", ["frames", "shuffled"])
def test_frames_of_one_scene_share_a_group(names):
    _, truth = scenes.nothing_to_gain(1, scenes=12, frames=6)
    scene_of_picture = np.repeat(np.arange(12), 6)
    if names == "shuffled":
        order = np.random.default_rng(0).permutation(72)
        truth = replace(truth.select_pictures(order), pictures=truth.pictures)
        scene_of_picture = scene_of_picture[order]
    groups = find_groups(truth).numbers
    assert all(len(set(groups[scene_of_picture == scene])) == 1 for scene in range(12))
    assert len(set(groups)) == 12


def test_one_long_video_is_cut_into_runs_of_frames_in_their_numeric_order():
    _, truth = scenes.nothing_to_gain(0, scenes=1, frames=120)
    groups = find_groups(truth).numbers
    assert (np.diff(groups) >= 0).all()
    assert np.bincount(deal_folds(groups)[groups]).tolist() == [24] * FOLDS


@pytest.mark.parametrize("sizes", [[1] * 5, [90, 1, 1, 1, 1], [1, 1, 1, 1, 1, 1, 90]])
def test_every_fold_gets_a_group(sizes):
    assert set(deal_folds(np.repeat(np.arange(len(sizes)), sizes))) == set(range(FOLDS))
