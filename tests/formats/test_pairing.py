"""Pairings that look right and aren't. Every refusal must advise options that work."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from label_files import write
from PIL import Image

from boxsieve import HardNMS, Recipe
from boxsieve.errors import InputError
from boxsieve.evaluate import evaluate
from boxsieve.formats import align, read_candidates, read_pair, read_truth

NAMES = ["ant", "bee", "fly"]
COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})


def scene(ids, files, categories, used=None, a_picture=3, seed=0):
    """COCO truth with random boxes."""
    rng = np.random.default_rng(seed)
    used = used or list(categories)
    boxes = [
        {"image_id": id, "bbox": [*rng.integers(0, 150, 2).tolist(), 30, 25]}
        for id in ids
        for _ in range(a_picture)
    ]
    return {
        "images": [
            {"id": id, "file_name": file, "width": 400, "height": 200}
            for id, file in zip(ids, files, strict=True)
        ],
        "categories": [{"id": id, "name": name} for id, name in categories.items()],
        "annotations": [
            box | {"id": n + 1, "category_id": used[n % len(used)]} for n, box in enumerate(boxes)
        ],
    }


def perfect(truth, picture=lambda id: id, label=lambda id: id):
    return [
        {
            "image_id": picture(row["image_id"]),
            "category_id": label(row["category_id"]),
            "bbox": row["bbox"],
            "score": 0.9,
        }
        for row in truth["annotations"]
    ]


def ap_by_advice(cli, root, found, truth, *options):
    """The AP from eval, after following its first advice if it refuses."""
    command = ["eval", write(root / "found.json", found), "--truth", truth, "--json", *options]
    if (result := cli(*command)).code:
        advice = re.search(r"give (?:the detector's .*?or )?(--.*?)(,? or |\. If|$)", result.err)
        assert advice, result.err
        result = cli(*command, *advice[1].split())
    assert result.code == 0, result.err
    return round(100 * json.loads(result.out)["ap"])


@pytest.mark.parametrize(
    ("ids", "files", "picture"),
    [
        ([1, 2], ["0002.jpg", "0001.jpg"], lambda id: 3 - id),
        ([1, 2, 3, 4], ["3.jpg", "2.jpg", "4.jpg", "1.jpg"], lambda id: [0, 3, 2, 4, 1][id]),
        (range(1, 9), list("abcdefgh"), lambda id: id - 1),
        (range(8), list("abcdefgh"), lambda id: id + 1),
        (range(8), list("hgfedcba"), lambda id: 7 - id),
    ],
)
@pytest.mark.parametrize("a_picture", [1, 3])
def test_image_ids_that_mean_something_else(cli, tmp_path, ids, files, picture, a_picture):
    truth = scene(ids, files, {1: "ant"}, a_picture=a_picture)
    path = write(tmp_path / "truth.json", truth)
    assert ap_by_advice(cli, tmp_path, perfect(truth, picture), path) == 100


@pytest.mark.parametrize(
    ("categories", "used", "label"),
    [
        (dict(enumerate(NAMES)), [0, 1], lambda id: id + 1),
        (dict(enumerate(NAMES)), [0], lambda id: id + 1),
        (dict(enumerate(NAMES, 1)), [2, 3], lambda id: id - 1),
        (dict(enumerate(NAMES, 1)), None, lambda id: id - 1),
        (dict(enumerate(["fly", "ant", "bee"])), None, lambda id: (id + 2) % 3),
        (dict(enumerate(NAMES)), None, lambda id: [1, 0, 2][id]),
        ({id: f"c{id}" for id in COCO_IDS}, [13, 27, 44], COCO_IDS.index),
    ],
)
def test_class_ids_that_mean_something_else(cli, tmp_path, categories, used, label):
    truth = scene([1, 2], "ab", categories, used)
    path = write(tmp_path / "truth.json", truth)
    assert ap_by_advice(cli, tmp_path, perfect(truth, label=label), path) == 100


def test_results_that_count_from_one_meet_yolo_names(cli, tmp_path):
    names = write(tmp_path / "data.yaml", "val: images\nnames: [ant, bee, fly]\n")
    write(tmp_path / "labels/a.txt", "0 .25 .5 .1 .2\n1 .75 .5 .1 .2\n")
    (tmp_path / "images").mkdir()
    Image.new("RGB", (400, 200)).save(tmp_path / "images/a.jpg")
    found = [
        {"image_id": "a", "category_id": label, "bbox": [x, 80, 40, 40], "score": 0.9}
        for label, x in ((1, 80), (2, 280))
    ]
    assert ap_by_advice(cli, tmp_path, found, names, "--names", names) == 100


def test_the_user_can_insist_on_the_pairing_that_finds_nothing(tmp_path):
    truth = scene([1, 2], ["2.jpg", "1.jpg"], {1: "ant"})
    found = write(tmp_path / "found.json", perfect(truth, lambda id: 3 - id))
    truth = write(tmp_path / "truth.json", truth)
    with pytest.raises(InputError, match="paired right, give --pair-pictures id"):
        read_pair(found, truth)
    assert evaluate(*read_pair(found, truth, pair_pictures="id")).ap < 0.05
    with pytest.raises(InputError, match="must be one of"):
        read_pair(found, truth, pair_pictures="stem")


@pytest.mark.parametrize("seed", range(8))
def test_a_poor_detector_is_scored_and_not_refused(tmp_path, seed):
    ids, categories = range(1, 21), dict(enumerate(NAMES, 1))
    truth = scene(ids, [f"{id}.jpg" for id in ids], categories, seed=seed)
    found = perfect(scene(ids, ids, categories, a_picture=30, seed=seed + 100))
    rng = np.random.default_rng(seed)
    found += perfect(truth, label=lambda id: int(rng.integers(1, 4)))[:: 1 + seed]
    pair = read_pair(write(tmp_path / "found.json", found), write(tmp_path / "truth.json", truth))
    assert evaluate(*pair).ap < 0.3


@pytest.mark.parametrize("name", ["pedestrians", "cells", "vehicles", "everyday"])
def test_real_sets_pass_as_they_are_and_not_when_shifted(shared, name):
    truth = read_truth(shared / name / "test.truth.json")
    found = read_candidates(shared / name / "test.candidates.json.gz")
    assert len(align(found, truth, skip_unmatched_classes=True)[0].scores)
    if len(truth.class_names) > 1:
        with pytest.raises(InputError, match=r"--pair-classes (order|id\+1)"):
            align(replace(found, labels=found.labels - 1), truth, skip_unmatched_classes=True)


PEOPLE_AND_LIGHTS = Recipe([HardNMS({1: 0.9, 2: 0.1})], {1: "person", 2: "traffic light"})


def kept_by_class(cli, root, source, *options):
    PEOPLE_AND_LIGHTS.save(root / "recipe.json")
    out = root / "out.csv"
    result = cli("apply", source, "--recipe", root / "recipe.json", "-o", out, *options)
    return result.err if result.code else np.bincount(read_candidates(out).labels).tolist()


def test_a_recipe_meets_nameless_ids_as_eval_would(cli, tmp_path):
    pairs = "{0} .5 .5 .2 .2 .9\n{0} .52 .5 .2 .2 .8\n"
    folder = write(tmp_path / "found/a.txt", pairs.format(0) + pairs.format(1)).parent
    Image.new("RGB", (400, 200)).save(folder / "a.jpg")
    assert kept_by_class(cli, tmp_path, folder) == [2, 1]
    write(folder / "a.txt", pairs.format(1))
    assert "from 0 or from 1" in kept_by_class(cli, tmp_path, folder, "--score-column=last")
    options = "--score-column=last", "--pair-classes=order"
    assert kept_by_class(cli, tmp_path, folder, *options) == [0, 1]


def test_python_and_the_command_pair_a_recipe_by_name_unless_told(cli, tmp_path):
    rows, truth = [], {"images": [{"id": 1, "file_name": "a.jpg"}]}
    for label, x in (1, 0), (1, 5), (2, 0), (2, 5):
        rows.append({"image_id": 1, "category_id": label, "bbox": [x, 0, 50, 50], "score": 0.9})
    swapped = [{"id": 1, "name": "traffic light"}, {"id": 2, "name": "person"}]
    source = write(tmp_path / "in.json", truth | {"annotations": rows, "categories": swapped})
    found = read_candidates(source)

    assert PEOPLE_AND_LIGHTS.apply(found)[0].labels.tolist() == [1, 2, 2]
    assert PEOPLE_AND_LIGHTS.explain_picture(found, 0).replay().labels.tolist() == [1, 2, 2]
    assert kept_by_class(cli, tmp_path, source) == [0, 1, 2]

    by_id = PEOPLE_AND_LIGHTS.replace(class_names=None)
    assert by_id.apply(found)[0].labels.tolist() == [1, 1, 2]
    assert kept_by_class(cli, tmp_path, source, "--pair-classes=id") == [0, 2, 1]

    with pytest.raises(InputError, match="'person', 'traffic light', and the boxes have 'cat'"):
        PEOPLE_AND_LIGHTS.apply(replace(found, class_names={1: "cat", 2: "dog"}))


def test_a_recipe_meets_another_spelling_of_its_class(cli, tmp_path):
    rows = "".join(
        f"a.jpg,{name},{x},0,{x + 50},50,0.9\n"
        for name in ("Person", "traffic_light")
        for x in (0, 5)
    )
    source = write(tmp_path / "in.csv", "filename,class,xmin,ymin,xmax,ymax,score\n" + rows)
    assert [n for n in kept_by_class(cli, tmp_path, source) if n] == [2, 1]


def test_settings_that_meet_no_class_are_named(cli, tmp_path):
    recipe = Recipe([HardNMS({"default": 0.5, 2: 0.1})], {1: "person", 2: "bus"})
    recipe.save(tmp_path / "recipe.json")
    rows = "filename,class,x1,y1,x2,y2,score\na,person,0,0,9,9,.9\na,buses,0,0,9,9,.9"
    source, output = write(tmp_path / "in.csv", rows), tmp_path / "o.csv"
    result = cli("apply", source, "--recipe", tmp_path / "recipe.json", "-o", output)
    assert "settings for 2 'bus' meet no class, and it has none for 0 'buses'" in result.err


@pytest.mark.parametrize(("tuned", "other"), [(1, 0), (0, 1), (2, 0), (1, 7)])
def test_classes_that_a_recipe_was_not_tuned_on_get_its_baseline(cli, tmp_path, tuned, other):
    recipe = Recipe([HardNMS(0.9)], {tuned: "person"}, classes=[tuned], thresholds=0.85)
    recipe.save(tmp_path / "recipe.json")
    rows = [
        {"image_id": 1, "category_id": label, "bbox": [x, 0, 50, 50], "score": 0.9 - x / 50}
        for label in (tuned, other)
        for x in (0, 5)
    ]
    command = ["apply", write(tmp_path / "in.json", rows), "--recipe", tmp_path / "recipe.json"]
    for options, kept in (([], 2), (["--cut"], 1)):
        assert "wasn't tuned on 1 class" in cli(*command, "-o", tmp_path / "o.json", *options).err
        labels = read_candidates(tmp_path / "o.json").labels.tolist()
        assert (labels.count(tuned), labels.count(other)) == (kept, 1)


def test_the_chance_hits_of_a_crowd_from_another_split_are_no_pairing(tmp_path):
    val, test = (
        scene(range(1, 41), [f"{split}{n}x.jpg" for n in range(40)], {1: "ant"}, None, 30, seed)
        for seed, split in enumerate(["val", "test"])
    )
    test["annotations"] = [row | {"score": 0.9} for row in test["annotations"]]
    with pytest.raises(InputError, match="another split"):
        read_pair(write(tmp_path / "found.json", test), write(tmp_path / "val.json", val))
