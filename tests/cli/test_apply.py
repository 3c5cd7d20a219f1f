import csv
import json
from collections import Counter

import label_files as scene
import numpy as np
import pytest
from label_files import coco, results, write
from PIL import Image

from boxsieve.recipe import STAGES, AnisotropicNMS, HardNMS, Recipe, settings_of

A, HALF, FAR = (0, 0, 10, 10), (0, 0, 10, 5), (50, 50, 60, 60)
PAIRS = [("a.jpg", name, *box) for name in scene.CLASSES for box in ((A, 0.9), (HALF, 0.8))]
METHODS = {
    "hard": ("--method", "hard", "--iou-threshold", 0.5),
    "diou": ("--method", "diou", "--threshold", 0.5),
    "soft": ("--method", "soft", "--sigma", 0.5),
    "hybrid": ("--method", "hybrid", "--diou-threshold", 0.7, "--sigma", 0.8),
}
# AP and AP50 of plain NumPy suppression under pycocotools, for the methods above.
REFERENCE = {
    "pedestrians": [(34.42, 63.72), (34.52, 64.00), (37.60, 71.19), (35.60, 66.18)],
    "cells": [(56.00, 89.31), (56.05, 89.31), (56.62, 89.28), (56.36, 89.32)],
    "insulators": [(37.32, 86.00), (37.32, 85.98), (37.87, 85.92), (37.72, 86.05)],
    "ballscrew": [(42.95, 81.34), (42.95, 81.33), (43.66, 81.12), (42.97, 81.39)],
    "everyday": [(26.75, 41.35), (26.77, 41.36), (27.05, 40.80), (27.03, 41.32)],
}


@pytest.fixture
def apply(cli, tmp_path):
    """Runs on boxes as COCO results, and gives the output's rows or the error."""

    def run(boxes, *options):
        source, output = write(tmp_path / "in.json", results(boxes)), tmp_path / "out.json"
        outcome = cli("apply", source, *options, "-o", output)
        if outcome.code == 0:
            return json.loads(output.read_text())
        assert outcome.err.count("\n") == 1
        return outcome.err

    return run


@pytest.mark.parametrize("name", REFERENCE)
def test_apply_then_eval_gives_the_reference_table(cli, shared, tmp_path, name):
    for options, expected in zip(METHODS.values(), REFERENCE[name], strict=True):
        output = tmp_path / "out.json"
        assert (
            cli("apply", shared / name / "test.candidates.json.gz", "-o", output, *options).code
            == 0
        )
        found = json.loads(
            cli("eval", output, "--truth", shared / name / "test.truth.json", "--json").out
        )
        assert (100 * found["ap"], 100 * found["ap50"]) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("method", [n for n, s in STAGES.items() if s.is_method and n != "stitch"])
def test_every_method_runs_and_has_an_option_for_each_setting(cli, apply, method):
    rows = apply([("a.jpg", "cat", A, 0.9), ("a.jpg", "cat", FAR, 0.8)], "--method", method)
    assert [row["bbox"] for row in rows] == [[0, 0, 10, 10], [50, 50, 10, 10]]
    refusal = apply(PAIRS, "--method", method, "--beta" if method == "fuse" else "--weights", 1)
    for setting in settings_of(STAGES[method]):
        assert "--" + setting.name.replace("_", "-") in refusal


@pytest.mark.parametrize(
    "values",
    [["1=0.4,2=0.6"], ["0.6", "Cat=0.4"], ["default=0.4, traffic light=0.6"], ["cat=0.4"]],
)
def test_values_by_class(apply, tmp_path, values):
    options = [word for value in values for word in ("--iou-threshold", value)]
    rows = apply(PAIRS, "--method", "hard", *options, "--index", write(tmp_path / "t.json", coco()))
    assert Counter(row["category_id"] for row in rows) == {1: 1, 2: 2}


@pytest.mark.parametrize(
    ("options", "scores"),
    [
        (("--method", "soft"), [0.9, 0.9, 0.4852, 0.4852]),
        (("--method", "soft", "--score-threshold", 0.5), [0.9, 0.9]),
        (("--method", "soft", "--decay", "linear", "--max-output", 3), [0.9, 0.9, 0.4]),
        (("--method", "hard", "--score-threshold", "1=0.85"), [0.9, 0.9, 0.8]),
        (("--method", "hard", "--across-classes"), [0.9, 0.8]),
        (("--method", "hard", "--overlap", "ios", "--threads", 2), [0.9, 0.9]),
        (("--method", "diou", "--threshold", -0.1), [0.9, 0.9]),
        (("--recipe", "article", "--top-k", 3), [0.9, 0.9, 0.5853]),
    ],
)
def test_options_reach_the_method(apply, options, scores):
    assert [row["score"] for row in apply(PAIRS, *options)] == pytest.approx(scores, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "either --method"),
        (("--method", "hard", "--recipe", "article"), "either --method"),
        (("--method", "hard", "--sigma", 1), "hard has no --sigma"),
        (("--recipe", "article", "--sigma", 1), "--sigma goes with --method"),
        (("--recipe", "articel"), "the presets are: article"),
        (("--method", "hard", "--iou-threshold", 50), "--iou-threshold must be"),
        (("--method", "hard", "--iou-threshold", "0,5"), "decimal point"),
        (("--method", "hard", "--iou-threshold", "half"), "'half' is not a number"),
        (("--method", "hard", "--iou-threshold", "cat=0.4"), "--names or --index"),
        (("--method", "fuse", "--weights", "2,1"), "one weight for each"),
        (("--method", "hard", "--explain", "why.txt"), ".csv"),
    ],
)
def test_wrong_options_are_named_and_nothing_is_written(apply, tmp_path, options, cause):
    assert cause in apply(PAIRS, *options)
    assert not (tmp_path / "out.json").exists()


def test_the_input_is_never_the_output(cli, tmp_path):
    source = write(tmp_path / "in.json", results())
    assert cli("apply", source, "-o", source, "--method", "hard").code == 1
    assert json.loads(source.read_text()) == results()


def test_logits_are_refused_with_file_and_picture(apply):
    refusal = apply([("b.jpg", "cat", A, -2.0)], "--method", "soft")
    assert "in.json" in refusal
    assert "picture 2" in refusal


def test_a_recipe_finds_its_classes_by_name(apply, tmp_path):
    recipe = Recipe([HardNMS({5: 0.6, 6: 0.4})], {5: "traffic light", 6: "cat"})
    recipe.save(tmp_path / "recipe.json")
    index = write(tmp_path / "t.json", coco())
    rows = apply(PAIRS, "--recipe", tmp_path / "recipe.json", "--index", index)
    assert Counter(row["category_id"] for row in rows) == {1: 1, 2: 2}


def test_the_ellipse_follows_the_picture_if_there_is_one(apply, tmp_path):
    upright_bar = np.zeros((200, 400), np.uint8)
    upright_bar[:, 95:105] = 255
    Image.fromarray(upright_bar).save(tmp_path / "b.jpg")
    target, beside, below = (90, 45, 110, 55), (190, 45, 210, 55), (90, 145, 110, 155)
    boxes = [("b.jpg", "cat", *box) for box in ((target, 0.9), (beside, 0.1), (below, 0.2))]
    pictures = ("--images", tmp_path, "--index", write(tmp_path / "t.json", coco()))
    method = ("--method", "anisotropic", "--along", 8, "--across", 2)
    assert [row["score"] for row in apply(boxes, *method)] == [0.9, 0.2]
    assert [row["score"] for row in apply(boxes, *method, *pictures)] == [0.9, 0.1]
    assert "--index" in apply(boxes, *method, *pictures[:2])
    Recipe([AnisotropicNMS(direction="tensor")]).save(tmp_path / "recipe.json")
    assert "--images" in apply(boxes, "--recipe", tmp_path / "recipe.json")


def test_fusion_across_formats(cli, tmp_path):
    first = write(tmp_path / "first.json", coco([("a.jpg", "traffic light", A, 0.9)], scored=True))
    header = "filename,class,x1,y1,x2,y2,score\n"
    second = write(tmp_path / "second.csv", header + "A.png,traffic light,0,0,10,14,0.9\n")
    silent = write(tmp_path / "silent.csv", header)
    for files, score in (((first, second), 0.9), ((first, second, silent), 0.6)):
        assert cli("apply", *files, "-o", tmp_path / "out.json", "--method", "fuse").code == 0
        (fused,) = json.loads((tmp_path / "out.json").read_text())["annotations"]
        assert (fused["image_id"], fused["category_id"]) == (1, 2)
        assert [*fused["bbox"], fused["score"]] == pytest.approx([0, 0, 10, 12, score])
    other = write(tmp_path / "other.csv", header + "z.png,cat,0,0,10,14,0.9\n")
    assert (
        "are not those"
        in cli("apply", first, other, "-o", tmp_path / "x.json", "--method", "fuse").err
    )


def test_the_explanation_gives_a_reason_for_every_box(apply, tmp_path):
    boxes = [("a.jpg", "cat", FAR, 0.9)]
    boxes += [("b.jpg", "cat", *box) for box in ((A, 0.9), (A, 0.7), (HALF, 0.8), (FAR, 0.05))]
    rows = apply(boxes, "--recipe", "article", "--explain", tmp_path / "why.csv")
    table = list(csv.DictReader((tmp_path / "why.csv").read_text().splitlines()))
    assert [
        [line[key] for key in ("row", "fate", "stage", "by_row", "overlap")] for line in table
    ] == [
        ["0", "kept", "", "", ""],
        ["0", "kept", "", "", ""],
        ["1", "dropped", "2 diou", "0", "1.0"],
        ["2", "decayed", "3 soft", "0", "0.5"],
        ["3", "dropped", "1 score_filter", "", ""],
    ]
    survivors = [float(line["final_score"]) for line in table if line["fate"] != "dropped"]
    assert survivors == [row["score"] for row in rows]


@pytest.mark.parametrize("output", ["out", "out.csv", "out.json.gz", "out.npz"])
def test_any_output_can_be_scored(cli, tmp_path, output):
    scene.pictures(tmp_path / "images")
    source = scene.yolo(tmp_path / "found", scored=True)
    assert cli("apply", source, "-o", tmp_path / output, "--method", "diou").code == 0
    report = cli("eval", tmp_path / output, "--truth", scene.voc(tmp_path / "voc"), "--json")
    assert json.loads(report.out)["ap"] == pytest.approx(1)


def test_fractions_need_no_pictures_unless_distances_count(cli, tmp_path):
    source = scene.yolo(tmp_path / "found", scored=True)
    assert cli("apply", source, "-o", tmp_path / "out", "--method", "hard").code == 0
    assert (tmp_path / "out" / "b.txt").read_text() == (source / "b.txt").read_text()
    assert "--images" in cli("apply", source, "-o", tmp_path / "out", "--method", "diou").err


@pytest.mark.parametrize("form", ["ids", "names"])
def test_results_for_an_index_take_its_category_ids(cli, tmp_path, form):
    source = scene.yolo(tmp_path / "found", scored=True, names=False)
    if form == "names":
        source = write(tmp_path / "found.csv", scene.csv_text(scored=True))
    options = ("--index", write(tmp_path / "t.json", coco()), "--output-format", "coco-results")
    assert cli("apply", source, "-o", tmp_path / "out.json", "--method", "hard", *options).code == 0
    rows = json.loads((tmp_path / "out.json").read_text())
    assert [(row["image_id"], row["category_id"]) for row in rows] == [(1, 1), (1, 2), (2, 1)]


def test_a_refused_output_leaves_nothing_among_the_users_labels(cli, tmp_path):
    source, truth = scene.yolo(tmp_path / "found", scored=True), scene.yolo(tmp_path / "truth")
    before = sorted(tmp_path.rglob("*"))
    assert "did not write" in cli("apply", source, "-o", truth, "--method", "hard").err
    assert sorted(tmp_path.rglob("*")) == before


def test_an_output_around_its_input_reads_back_as_the_output(cli, tmp_path):
    source = scene.yolo(tmp_path / "labels", scored=True)
    assert cli("apply", source, "-o", tmp_path, "--method", "hard", "--max-output", 1).code == 0
    assert json.loads(cli("inspect", tmp_path, "--json").out)["boxes"] == 2


def test_ultralytics_saved_pictures_give_the_sizes(cli, tmp_path):
    source = scene.yolo(scene.pictures(tmp_path / "predict") / "labels", scored=True)
    assert cli("apply", source, "-o", tmp_path / "out.json", "--method", "hard").code == 0
    rows = json.loads((tmp_path / "out.json").read_text())["annotations"]
    assert rows[0]["bbox"] == pytest.approx([10, 20, 40, 40.5])


def applied(cli, root, rows, *options):
    rows = [
        {"image_id": 1, "category_id": 1, "score": 0.9 - n / 10} | r for n, r in enumerate(rows)
    ]
    result = cli("apply", write(root / "in.json", rows), "-o", root / "out.json", *options)
    return result.err if result.code else json.loads((root / "out.json").read_text())


def test_stitching_joins_an_object_across_a_seam(cli, tmp_path):
    rows = [
        {"bbox": [440, 100, 60, 40], "tile": [0, 0, 500, 500]},
        {"bbox": [480, 100, 80, 40], "tile": [480, 0, 980, 500]},
    ]
    (joined,) = applied(cli, tmp_path, rows, "--method=stitch")
    assert joined["bbox"] == [440, 100, 120, 40]
    assert "needs the tile" in applied(cli, tmp_path, [{"bbox": [0, 0, 9, 9]}], "--method=stitch")


def test_the_geometry_is_named_or_the_recipes_and_columns_follow(cli, tmp_path):
    rows = [
        {"bbox": [0, 0, 78, 78], "rbox": [39, 39, 100, 10, angle], "keypoints": [n, n, 2], "lot": n}
        for n, angle in enumerate([0.7854, 0.7854, -0.7854])
    ]
    Recipe([HardNMS()], geometry="rotated").save(tmp_path / "recipe.json")
    for options, kept in (
        (["--method=hard"], [0]),
        (["--method=hard", "--geometry=rotated"], [0, 2]),
        (["--recipe", tmp_path / "recipe.json"], [0, 2]),
    ):
        found = applied(cli, tmp_path, rows, *options)
        assert [(r["lot"], r["keypoints"], r["rbox"]) for r in found] == [
            (n, rows[n]["keypoints"], rows[n]["rbox"]) for n in kept
        ]
