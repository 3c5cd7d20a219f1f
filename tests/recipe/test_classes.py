"""Tuned classes and the baseline, thresholds, class groups and the file's version 2."""

import pickle

import numpy as np
import pytest
import scenes

import boxsieve
from boxsieve import Calibrate, HardNMS, Recipe, ScoreFilter, SoftNMS, TopK
from boxsieve.recipe import STAGES

TUNED = Recipe(
    [Calibrate(shift_x={1: 0.1}), SoftNMS(sigma={1: 0.2})],
    {0: "bolt", 1: "nut"},
    classes=[1],
    baseline=[HardNMS(0.6, class_groups=[[0, 2]])],
    thresholds={1: 0.6, "default": 0.25},
    tuned_on={"pictures": 3},
)
METHODS = [stage for name, stage in STAGES.items() if stage.is_method and name != "stitch"]


def scene(**options):
    boxes, scores, labels = scenes.make(classes=3, **options)
    return boxes, scores, np.unique(labels, return_inverse=True)[1]


def columns(found):
    return found.boxes, found.scores, found.indices


def test_other_classes_get_the_baseline():
    boxes, scores, labels = scene(ties=True)
    found = TUNED(boxes, scores, labels)
    for part, stages in ((labels == 1, TUNED.stages), (labels != 1, TUNED.baseline)):
        alone = Recipe(stages)(boxes[part], scores[part], labels[part])
        expected = alone.boxes, alone.scores, np.flatnonzero(part)[alone.indices]
        assert len(alone) > 1
        np.testing.assert_equal(columns(found[part[found.indices]]), expected)
    np.testing.assert_equal(columns(TUNED.explain(boxes, scores, labels).replay()), columns(found))


def test_stages_at_the_ends_count_all_classes():
    boxes, scores, labels = scene()
    best = np.sort(np.argsort(-scores, kind="stable")[:50])
    found = TUNED.between([TopK(50)], [TopK(7)])(boxes, scores, labels)
    expected = TUNED(boxes[best], scores[best], labels[best])[:7]
    np.testing.assert_equal(found.indices, best[expected.indices])


@pytest.mark.parametrize("cut", [False, True])
def test_one_class_applies_in_full_without_labels(cut):
    boxes, scores, _ = scene()
    expected = TUNED(boxes, scores, np.ones(len(scores), int), cut=cut)
    np.testing.assert_equal(columns(TUNED(boxes, scores, cut=cut)), columns(expected))
    np.testing.assert_equal(columns(TUNED.batch([boxes], [scores], cut=cut)[0]), columns(expected))


def test_cut_keeps_what_is_above_the_thresholds():
    boxes, scores, labels = scene()
    whole = TUNED(boxes, scores, labels)
    expected = whole[whole.scores > np.where(whole.labels == 1, 0.6, 0.25)]
    assert 0 < len(expected) < len(whole)
    np.testing.assert_equal(columns(TUNED(boxes, scores, labels, cut=True)), columns(expected))
    assert TUNED.cut().cut() == TUNED.cut() != TUNED
    with pytest.raises(ValueError, match="no thresholds"):
        Recipe([HardNMS()])(boxes, scores, cut=True)


@pytest.mark.parametrize("last", [0.6, {1: 0.6, "default": 0.25}])
def test_other_thresholds_replace_a_last_filter_that_holds_the_old_ones(last):
    floored = [SoftNMS(), ScoreFilter(0.03)]
    whole = Recipe(floored, classes=[1], thresholds={1: 0.6, "default": 0.25})
    counting = whole.replace(stages=[*floored, ScoreFilter(last)])
    assert counting.uncut() == counting.cut().uncut() == whole.uncut() == whole
    assert counting.cut(0.1) == whole.cut(0.1)
    assert Recipe(floored).cut(0.01).stages == (*floored, ScoreFilter(0.01))


def test_version_2_is_saved_whole_and_renumbered_whole(tmp_path):
    TUNED.save(tmp_path / "r.json")
    loaded = Recipe.load(tmp_path / "r.json")
    assert loaded.to_dict()["version"] == 2
    assert loaded == TUNED == pickle.loads(pickle.dumps(TUNED))
    assert {loaded.stages, pickle.loads(pickle.dumps(TUNED.stages))} == {TUNED.stages}
    moved = loaded.renumbered({5: 1, 6: 0, 7: 2}, None)
    assert (moved.classes, moved.thresholds) == ((5,), {5: 0.6, "default": 0.25})
    assert moved.baseline[0].class_groups == ((6, 7),)
    assert moved.tuned_on == {"pictures": 3}
    assert Recipe([HardNMS(class_groups=[[1, 2]])]).to_dict()["version"] == 2
    assert Recipe([HardNMS(), ScoreFilter()]).to_dict()["version"] == 1


@pytest.mark.parametrize("method", METHODS)
def test_a_group_acts_as_one_class(method):
    boxes, scores, labels = scene(ties=True)
    found = Recipe([method(class_groups=[[2, 0]])])(boxes, scores, labels)
    expected = Recipe([method()])(boxes, scores, np.where(labels == 2, 0, labels))
    np.testing.assert_equal(columns(found), columns(expected))
    np.testing.assert_equal(found.labels, labels[found.indices])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_groups": [1, 2]}, "list of class ids"),
        ({"class_groups": [["car", "bus"]]}, "list of class ids"),
        ({"class_groups": [[1, 2], [2, 3]]}, "class 2 in two groups"),
        ({"class_groups": [[1, 2]], "iou_threshold": {1: 0.3, "default": 0.5}}, "one group"),
    ],
)
def test_bad_groups(options, message):
    with pytest.raises(ValueError, match=message):
        boxsieve.nms([[0, 0, 1, 1]], [1], labels=[1], **options)


@pytest.mark.parametrize(
    ("good", "bad"), [(1, True), ([1], [True]), ((1,), (True,)), ({0: 1}, {0: True})]
)
def test_an_earlier_call_excuses_nothing(good, bad):
    boxsieve.nms([[0, 0, 1, 1]], [1], good, labels=[0])
    with pytest.raises(ValueError, match="must be a number"):
        boxsieve.nms([[0, 0, 1, 1]], [1], bad, labels=[0])


@pytest.mark.parametrize("size", [(480, 640, 3), (0, 5), 640, (np.nan, 1)])
def test_bad_picture_sizes(size):
    with pytest.raises(ValueError, match=r"image_size must be \(height, width\)"):
        TUNED([[0, 0, 1, 1]], [1], image_size=size)


def test_names_meet_without_their_spaces_but_numbers_do_not():
    recipe = Recipe([HardNMS()], ["traffic light", "size 1 2"], classes=[0, 1])
    assert recipe.for_classes(["size 12", "bus", "TrafficLight"]).classes == (2,)


def test_a_cut_before_a_top_k_moves_in_its_place():
    table = {0: 0.9, "default": 0.1}
    whole = Recipe([HardNMS()], classes=[0], thresholds=table)
    limited = whole.cut().between(after=[TopK(1)])
    assert limited.cut() == limited.cut(0.5).cut(table) == limited
    assert limited.uncut() == whole.between(after=[TopK(1)])
    assert limited.between(after=[TopK(2)]).uncut() == whole.between(after=[TopK(1), TopK(2)])
    other = Recipe([ScoreFilter(0.01), TopK(1)], thresholds=table)
    assert other.cut().stages[-1] == ScoreFilter(table)


def test_merged_classes_keep_their_first_and_its_name():
    names = {1: "car", 2: "bus", 3: "van"}
    recipe = Recipe([HardNMS()], names, classes=[1], tuned_on={"merged_classes": [[1, 2, 3]]})
    assert recipe.for_classes(["van", "car", "bus"]).merged_classes == [(1, 2, 0)]
    without_cars = recipe.for_classes(["van", "dog"])
    assert (without_cars.classes, without_cars.class_names) == ((0,), {0: "car", 1: "dog"})


@pytest.mark.parametrize("names", [["van", "dog"], ["van", "bus"]])
def test_pairing_twice_keeps_a_class_that_took_its_groups_name(names):
    merged = {"merged_classes": [[1, 2, 3]]}
    recipe = Recipe([HardNMS()], {1: "car", 2: "bus", 3: "van"}, classes=[1], tuned_on=merged)
    once = recipe.for_classes(names)
    assert Recipe.from_dict(once.to_dict()).for_classes(names) == once
    assert once.for_classes(["cat", "car"]).for_classes(["car", "cat"]).classes == (0,)
