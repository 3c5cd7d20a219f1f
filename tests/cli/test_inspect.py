import json

import label_files as scene
import numpy as np
import pytest
from label_files import coco, results, write
from PIL import Image

from boxsieve.pictures import class_colour

FILES = {
    "truth coco": lambda root: write(root / "x.json", coco()),
    "truth yolo": lambda root: scene.yolo(root / "labels"),
    "truth voc": lambda root: scene.voc(root / "voc"),
    "truth labelme": lambda root: scene.labelme(root / "labelme"),
    "truth csv": lambda root: write(root / "x.csv", scene.csv_text()),
    "candidates coco": lambda root: write(root / "x.json", coco(scored=True)),
    "candidates coco-results": lambda root: write(root / "x.json", results()),
    "candidates yolo": lambda root: scene.yolo(root / "labels", scored=True),
    "candidates csv": lambda root: write(root / "x.csv", scene.csv_text(scored=True)),
}


@pytest.mark.parametrize("kind", FILES)
def test_every_file_is_recognised_and_measured(cli, tmp_path, kind):
    scene.pictures(tmp_path / "images")
    facts = json.loads(cli("inspect", FILES[kind](tmp_path), "--json").out)
    assert f"{facts['kind']} {facts['format']}" == kind
    assert [each["boxes"] for each in facts["classes"]] == [2, 1]
    assert facts["side_ratio"][-1] == pytest.approx(4)
    assert facts["size"][0] == pytest.approx(40)


def test_crowding_counts_only_neighbours_of_one_class_and_picture(cli, tmp_path):
    whole, most = (0, 0, 10, 10), (0, 0, 10, 6)
    boxes = [("a.jpg", "cat", whole, 1), ("a.jpg", "cat", most, 1)]
    boxes += [("a.jpg", "traffic light", whole, 1), ("b.jpg", "cat", whole, 1)]
    path = write(tmp_path / "x.json", coco(boxes))
    facts = json.loads(cli("inspect", path, "--json").out)
    assert facts["overlapping"] == {"0.1": 0.5, "0.3": 0.5, "0.5": 0.5, "0.7": 0}
    assert "Crowded" in cli("inspect", path).out


def test_suppressed_candidates_are_told_from_raw_ones(cli, tmp_path):
    raw = write(tmp_path / "raw.json", results(scene.BOXES * 2))
    cli("apply", raw, "-o", tmp_path / "final.json", "--method", "hard")
    assert "raw candidates" in cli("inspect", raw).out
    assert "already suppressed" in cli("inspect", tmp_path / "final.json").out


@pytest.mark.parametrize("with_pictures", [False, True])
def test_the_sheet_has_the_boxes_of_each_class(cli, tmp_path, with_pictures):
    if with_pictures:
        scene.pictures(tmp_path / "images")
    assert cli("inspect", scene.yolo(tmp_path / "labels"), "-o", tmp_path / "sheet.png").code == 0
    pixels = np.array(Image.open(tmp_path / "sheet.png"))
    assert all((pixels == class_colour(label)).all(axis=2).sum() > 100 for label in (0, 1))
    assert ((pixels == 128).all(axis=2).mean() > 0.3) == with_pictures


def test_the_sheet_never_replaces_a_picture(cli, tmp_path):
    scene.pictures(tmp_path / "images")
    assert (
        cli("inspect", scene.voc(tmp_path / "voc"), "-o", tmp_path / "images" / "a.jpg").code == 1
    )


def test_the_sheet_never_joins_a_yolo_set(cli, tmp_path, monkeypatch):
    scene.pictures(scene.yolo(tmp_path / "flat"))
    monkeypatch.chdir(tmp_path / "flat")
    assert "would count as one without objects" in cli("inspect", ".", "-o", "sheet.jpg").err
    assert cli("inspect", ".", "-o", "../sheet.jpg").code == 0
    assert "3 pictures" in cli("inspect", ".").out


def test_a_file_without_boxes(cli, tmp_path):
    assert "0 boxes" in cli("inspect", write(tmp_path / "x.json", [])).out


@pytest.mark.parametrize("option", ["--box-format", "--truth-box-format"])
@pytest.mark.parametrize("scored", [False, True])
def test_either_option_says_the_form_of_the_boxes(cli, tmp_path, option, scored):
    document = coco(scene.BOXES[:1], scored=scored)
    document["annotations"][0]["bbox"] = [10, 10, 90, 30]
    shown = cli("inspect", write(tmp_path / "x.json", document), "--json", option, "xyxy")
    assert json.loads(shown.out)["side_ratio"][-1] == pytest.approx(4)
