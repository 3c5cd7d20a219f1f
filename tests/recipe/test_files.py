import copy
import json
from pathlib import Path

import numpy as np
import pytest
import scenes

import boxsieve
from boxsieve import Calibrate, HardNMS, Recipe, ScoreFilter, SoftNMS, TopK

VERSION_1 = Path(__file__).with_name("version-1.json")


def test_version_1_opens_whole(tmp_path):
    recipe = Recipe.load(VERSION_1)
    assert recipe.to_dict() == json.loads(VERSION_1.read_text())
    recipe.save(tmp_path / "again.json")
    assert Recipe.load(tmp_path / "again.json") == recipe == copy.deepcopy(recipe)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_saved(tmp_path, encoding):
    (tmp_path / "r.json").write_text(VERSION_1.read_text(), encoding, newline="\r\n")
    assert Recipe.load(tmp_path / "r.json") == Recipe.load(VERSION_1)


def with_stage(text):
    return f'{{"version": 1, "stages": [{{"stage": "top_k"}}, {text}]}}'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            with_stage('{"stage": "soft", "sigm": 1}'),
            "stage 2: unknown key 'sigm'; did you mean 'sigma'",
        ),
        (with_stage('{"stage": "sof"}'), "no stage 'sof'"),
        (with_stage('{"stage": "soft", "sigma": "0,5"}'), "stage 2: sigma must be a number"),
        (with_stage('{"stage": "soft", "sigma": NaN}'), "sigma must be"),
        (with_stage('{"stage": "soft", "sigma": 1, "sigma": 2}'), "appears twice"),
        (with_stage('{"stage": "hard", "iou_threshold": {"cat": 0.5}}'), "class ids"),
        (with_stage('{"stage": "hard", "across_classes": "no"}'), "true or false"),
        (with_stage('{"stage": "anisotropic", "angle": 1}'), "fixed"),
        (with_stage("7"), "stage 2: each stage is an object"),
        ('{"version": 1, "stages": [], "note": 1}', "unknown key 'note'"),
        ('{"version": 3, "stages": []}', "upgrade boxsieve"),
        ('{"version": 2, "stages": [], "baseline": []}', '"classes", which is missing'),
        ('{"version": 1}', "must be a list"),
        ('[{"image_id": 1}]', "not a recipe"),
        ('{"version": 1,\n"stages": [', "line 2: not valid JSON"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(" " * 2**25, "at most 16 MB", id="large"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, content, message):
    (tmp_path / "bad.json").write_text(content)
    with pytest.raises(ValueError, match=f"bad.json: .*{message}"):
        Recipe.load(tmp_path / "bad.json")


def test_stages_run_in_order():
    boxes, scores, labels = scenes.make(ties=True)
    found = Recipe([HardNMS(0.7), SoftNMS(), ScoreFilter(0.2), TopK(50)])(boxes, scores, labels)
    rows = np.sort(boxsieve.nms(boxes, scores, 0.7, labels=labels))
    keep, decayed = boxsieve.soft_nms(boxes[rows], scores[rows], labels=labels[rows])
    expected = rows[keep][decayed > np.float32(0.2)][:50]
    np.testing.assert_equal(found.indices, expected)
    np.testing.assert_equal((found.boxes, found.labels), (boxes[expected], labels[expected]))


def test_calibration_moves_and_scales_about_the_centre():
    recipe = Recipe([Calibrate(shift_x={1: 0.1, "default": 0}, scale_y={1: 0.5, "default": 1})])
    found = recipe([[0, 0, 10, 20]] * 2, [0.9, 0.8], [1, 2])
    assert found.boxes.tolist() == [[1, 5, 11, 15], [0, 0, 10, 20]]


def test_settings_follow_class_names_to_other_ids():
    recipe = Recipe([HardNMS({1: 0.3, 2: 0.7, "default": 0.5})], {1: "bolt", 2: "nut"})
    moved = recipe.for_classes(["Nut", "washer", "bolt"])
    assert moved.stages == (HardNMS({0: 0.7, 2: 0.3, "default": 0.5}),)
    with pytest.raises(ValueError, match=r"'bolt', 'nut'.*'cat'"):
        recipe.for_classes(["cat"])
