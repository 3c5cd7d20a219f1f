import json
from typing import get_args

import label_files as scene
from label_files import BOXES, coco, results, write

from boxsieve import choices
from boxsieve.cli import reading

SHIFTED = [
    *BOXES[:2],
    ("b.jpg", "cat", (320, 100, 400, 190), 0.7),
    ("c.jpg", "cat", (0, 0, 9, 9), 0.1),
]


def files(root, truth=None):
    found = write(root / "found.json", results(SHIFTED))
    return "eval", found, "--truth", write(root / "truth.json", truth or coco())


def test_the_table_shows_each_class_and_what_was_assumed(cli, tmp_path):
    truth = coco()
    truth["categories"][0]["name"] = "[bold]cat\x1b[2J"
    truth["annotations"].append({"image_id": 1, "category_id": 1, "bbox": [1, 1, 0, 0]})
    report = cli(*files(tmp_path, truth))
    rows = [line.split() for line in report.out.splitlines()]
    assert ["traffic", "light", "1", *["100.00"] * 3, "1.000", "1.000", "0", "0"] in rows
    for text in ("[bold]cat\\x1b[2J", "1 empty box left out", "best 100 detections"):
        assert text in report.out


def test_thresholds_move_the_counts_and_not_ap(cli, tmp_path):
    usual, strict = (
        json.loads(cli(*files(tmp_path), "--json", *more).out)
        for more in ((), ("--match-iou", 0.7, "--score-threshold", 0.05))
    )
    assert (usual["misses"], usual["false_boxes"]) == (0, 0)
    assert (strict["misses"], strict["false_boxes"]) == (1, 2)
    assert 0 < usual["ap"] == strict["ap"] < usual["ap50"] == 1


def test_thresholds_can_differ_by_class(cli, tmp_path):
    options = ("--score-threshold", "0.99,cat=0.05")
    result = json.loads(cli(*files(tmp_path), "--json", *options).out)
    assert [(c["name"], c["found"], c["false_boxes"]) for c in result["classes"]] == [
        ("cat", 2, 1),
        ("traffic light", 0, 0),
    ]
    assert "each class's threshold" in cli(*files(tmp_path), *options).out
    assert "'cta'" in cli(*files(tmp_path), "--score-threshold", "cta=0.5").err


def test_details_add_the_kinds_the_matrix_and_reliability(cli, tmp_path):
    report = cli(*files(tmp_path), "--details", "--match-iou", 0.7, "--score-threshold", 0.05)
    rows = [line.split() for line in report.out.splitlines()]
    assert ["cat", "0", "1", "0", "1", "1", "0.33", "+0.33"] in rows
    assert ["(nothing)", "2", "0", "0"] in rows
    assert ["0.0", "to", "0.1", "1", "0.100", "0.000"] in rows


def test_of_many_classes_only_the_worst_are_shown(cli, tmp_path):
    rows = [{"image_id": 1, "category_id": n, "bbox": [10 * n, 0, 9, 9]} for n in range(1, 301)]
    classes = [{"id": n, "name": f"kind{n}"} for n in range(1, 301)]
    truth = {"images": [{"id": 1}], "categories": classes, "annotations": rows}
    found = [row | {"score": 0.9} for row in rows]
    found[249]["category_id"] = 7
    command = ["eval", write(tmp_path / "found.json", found)]
    command += ["--truth", write(tmp_path / "truth.json", truth)]
    short, long = cli(*command).out, cli(*command, "--details").out
    assert "kind250" in short and "kind300" not in short and short.count("\n") < 40
    assert "kind300" in long
    assert ["kind250", "kind7", "1"] in [line.split() for line in long.splitlines()]


def test_matching_and_suppression_thresholds_have_two_names(cli, tmp_path):
    assert cli(*files(tmp_path), "--iou-threshold", 0.5).code != 0
    source = tmp_path / "found.json"
    assert (
        cli("apply", source, "-o", tmp_path / "o.json", "--method", "hard", "--match-iou", 1).code
        != 0
    )


def test_options_named_by_errors_lead_to_a_result(cli, tmp_path):
    write(tmp_path / "found" / "a.txt", "7 0.9 10 20 50 60.5\n8 0.8 100 10 120 90\n")
    command = ["eval", tmp_path / "found", "--truth", scene.voc(tmp_path / "voc"), "--json"]
    for option in (("--box-format", "xyxy"), ("--class-map", "7=cat,8=traffic light")):
        refusal = cli(*command)
        assert (refusal.code, refusal.out, refusal.err.count("\n")) == (1, "", 1)
        assert option[0] in refusal.err
        command += option
    report = cli(*command)
    assert json.loads(report.out)["found"] == 2
    assert "'b.jpg'" in report.err


def test_the_commands_offer_every_format():
    offered = {*get_args(reading.TruthFormat), *get_args(reading.CandidatesFormat)}
    assert offered == set(get_args(choices.Format))
