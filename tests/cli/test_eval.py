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


def table(path, *rows):
    titles = "filename,class,xmin,ymin,xmax,ymax" + ",score" * (rows[0].count(",") == 6)
    return write(path, "\n".join([titles, *rows]))


def test_a_merged_class_answers_to_each_of_its_names(cli, tmp_path):
    found = table(tmp_path / "d.csv", "a.jpg,car,0,0,9,9,0.9", "a.jpg,truck,20,0,29,9,0.6")
    truth = table(tmp_path / "t.csv", "a.jpg,vehicle,0,0,9,9", "a.jpg,vehicle,20,0,29,9")
    command = "eval", found, "--truth", truth, "--class-map", "car=vehicle,truck=vehicle", "--json"
    for name in "vehicle", "car", "truck":
        assert json.loads(cli(*command, "--score-threshold", f"{name}=0.7").out)["misses"] == 1


def test_a_region_for_every_class_counts_once(cli, tmp_path):
    rows = "a.jpg,car,0,0,9,9", "a.jpg,bus,20,0,29,9", "a.jpg,DontCare,40,0,90,50"
    found = table(tmp_path / "d.csv", "a.jpg,car,0,0,9,9,0.9")
    assert (
        "1 ignore region\n" in cli("eval", found, "--truth", table(tmp_path / "t.csv", *rows)).out
    )


def test_a_region_for_every_class_covers_those_that_only_the_detector_has(cli, tmp_path):
    rows = "a.jpg,car,0,0,9,9,0", "a.jpg,bus,0,60,50,99,1", "a.jpg,DontCare,40,0,90,50,0"
    truth = write(tmp_path / "t.csv", "\n".join(["image,class,x1,y1,x2,y2,ignore", *rows]))
    inside = [f"a.jpg,{name},50,10,60,20,0.9" for name in ("car", "bus", "dog", "cat")]
    found = table(tmp_path / "d.csv", "a.jpg,car,0,0,9,9,0.9", *inside, "a.jpg,dog,5,70,15,80,0.9")
    scores = json.loads(cli("eval", found, "--truth", truth, "--json").out)
    assert (scores["ap"], scores["false_boxes"]) == (1, 1)


def test_corrected_labels_beside_others_are_truth(cli, tmp_path):
    labels, line = tmp_path / "labels", "0 0.25 0.5 0.1 0.2\n"
    write(labels / "monday" / "a.txt", line)
    found = table(tmp_path / "d.csv", "b.jpg,0,80,80,120,120,0.9")
    pictures = scene.pictures(tmp_path / "shots")
    cli("apply", found, "--method", "hard", "--images", pictures, "-o", labels / "tuesday")
    before = cli("inspect", labels, "--json")
    assert json.loads(before.out)["boxes"] == 1
    assert "left out" in before.err
    write(labels / "tuesday" / "b.txt", line)
    assert json.loads(cli("inspect", labels, "--json").out)["boxes"] == 2
    write(labels / "classes.txt", "cat\ndog\n")
    write(labels / "tuesday" / "data.yaml", "names: [dog, cat]\n")
    assert "class 0 is 'dog' here, and 'cat' in the rest" in cli("inspect", labels).err
    assert cli("inspect", labels).code == 1
    write(labels / "tuesday" / "data.yaml", "names: [Katze, Hund]\n")
    assert cli("inspect", labels).code == 0


def test_a_label_file_added_to_a_written_folder_is_read(cli, tmp_path):
    found = write(tmp_path / "found.json", coco(scored=True) | {"images": in_folders(coco())})
    assert cli("apply", found, "--method", "hard", "-o", tmp_path / "out").code == 0
    write(tmp_path / "out" / "a" / "added.txt", (tmp_path / "out" / "a" / "a.txt").read_text())
    assert json.loads(cli("inspect", tmp_path / "out", "--json").out)["boxes"] == 5


def in_folders(document):
    return [
        each | {"file_name": "{0[0]}/{0}".format(each["file_name"])} for each in document["images"]
    ]
