"""Files laid out as Roboflow, CVAT, LabelImg, LabelMe and ultralytics write them."""

import json

import label_files as scene
import pytest
from label_files import BOXES, CLASSES, PLAIN, coco, listed, results, write

from boxsieve.errors import InputError
from boxsieve.evaluate import evaluate
from boxsieve.formats import read_candidates, read_pair, read_truth, write_boxes
from boxsieve.formats.detect import has_scores
from boxsieve.formats.options import Request


def roboflow(heading):
    document = coco()
    classes = [category | {"supercategory": heading} for category in document["categories"]]
    return document | {
        "categories": [{"id": 0, "name": heading, "supercategory": "none"}, *classes]
    }


@pytest.mark.parametrize("heading", ["things", "cat"])
@pytest.mark.parametrize("names", [False, True])
def test_roboflows_heading_is_no_class(tmp_path, heading, names):
    truth = write(tmp_path / "_annotations.coco.json", roboflow(heading))
    for found in (
        scene.yolo(tmp_path / "found", True, names),
        write(tmp_path / "f.json", results()),
    ):
        assert evaluate(*read_pair(found, truth)).ap == pytest.approx(1)


def test_a_heading_that_has_boxes_is_a_class(tmp_path):
    document = roboflow("things")
    document["annotations"][0]["category_id"] = 0
    assert listed(read_truth(write(tmp_path / "t.json", document)))[0][1] == "things"


def test_ultralytics_results_meet_by_their_file_names_after_a_write(tmp_path):
    truth = coco()
    for image, name in zip(truth["images"], ("2.jpg", "1.jpg", "3.jpg"), strict=True):
        image["file_name"] = name
    rows = [
        row | {"image_id": 3 - row["image_id"], "file_name": f"{3 - row['image_id']}.jpg"}
        for row in results()
    ]
    write_boxes(tmp_path / "out.json", read_candidates(write(tmp_path / "predictions.json", rows)))
    assert json.loads((tmp_path / "out.json").read_text()) == rows
    pair = read_pair(tmp_path / "out.json", write(tmp_path / "truth.json", truth))
    assert evaluate(*pair).ap == pytest.approx(1)
    rows[1]["file_name"] = "2.png"
    with pytest.raises(InputError, match=r"result 2: image_id '2' is '2\.png' here"):
        read_candidates(write(tmp_path / "predictions.json", rows))


def test_ultralytics_ids_are_numbers_for_some_files_and_text_for_others(tmp_path):
    truth = coco()
    truth["images"][0]["file_name"] = "007.jpg"
    rows = [row | {"image_id": key} for row, key in zip(results(), (7, 7, "b"), strict=True)]
    pair = read_pair(write(tmp_path / "found.json", rows), write(tmp_path / "truth.json", truth))
    assert evaluate(*pair).ap == pytest.approx(1)


@pytest.mark.parametrize("with_pictures", [False, True])
@pytest.mark.parametrize(
    ("split", "entry"),
    [
        ("train", "train: train.txt\npath: ."),
        ("Validation", "Validation: Validation.txt\npath: ."),
        ("val", "val: /content/cats/images/val"),
        ("val", "val: D:\\sets\\cats\\images\\val"),
        ("val", "val: images/val"),
    ],
    ids=["CVAT", "CVAT subset", "moved", "moved from Windows", "plain"],
)
def test_a_data_yaml_made_elsewhere(tmp_path, split, entry, with_pictures):
    scene.yolo(tmp_path / "labels" / split, names=False)
    write(tmp_path / "labels" / "test" / "z.txt", "0 0.5 0.5 0.2 0.2\n")
    if with_pictures:
        scene.pictures(tmp_path / "images" / split)
    write(tmp_path / f"{split}.txt", "".join(f"data/images/{split}/{n}\n" for n in scene.SIZES))
    write(tmp_path / "data.yaml", f"{entry}\nnames: {CLASSES}\n")
    truth = read_truth(tmp_path, allow_relative=True)
    assert [box[:2] for box in listed(truth)] == [box[:2] for box in PLAIN]
    assert (truth.relative, len(truth.pictures)) == (not with_pictures, 2 + with_pictures)


def test_a_data_yaml_named_after_its_data_set(tmp_path):
    scene.pictures(tmp_path / "images" / "val")
    scene.yolo(tmp_path / "labels" / "val", names=False)
    write(tmp_path / "cats.yaml", f"val: images/val\nnames: {CLASSES}\n")
    write(tmp_path / "hyp.yaml", "lr0: 0.01\n")
    assert listed(read_truth(tmp_path)) == listed(read_truth(tmp_path / "labels" / "val")) == PLAIN


@pytest.mark.parametrize("writer", [scene.voc, scene.labelme])
def test_lists_and_notes_beside_labels_are_no_second_format(tmp_path, writer):
    writer(tmp_path / "Annotations")
    write(tmp_path / "labelmap.txt", "# label:color_rgb:parts:actions\ncat:250,50,83::\n")
    write(tmp_path / "to do.txt", "Bild 2 prüfen\n".encode("cp1252"))
    assert [box[1:] for box in listed(read_truth(tmp_path))] == [box[1:] for box in PLAIN]


@pytest.mark.parametrize(
    ("name", "content", "scored"),
    [
        ("a.txt", "0 0.1 0.1 0.5 0.1 0.3 0.4 0.9", True),
        ("a.txt", "0 0.1 0.1 0.5 0.1 0.3 0.4", False),
        ("a.txt", "0 0.5 0.5 0.2 0.2 0.5 0.5 2.000000", False),
        ("a.txt", "0 0.5 0.5 0.2 0.2 0.9 7", True),
        ("a.json", json.dumps(coco(scored=True), sort_keys=True), True),
        ("a.json", coco(), False),
    ],
)
def test_candidates_are_told_from_truth(tmp_path, name, content, scored):
    assert has_scores(write(tmp_path / name, content), Request(scored=True)) == scored


def test_createml_says_what_to_export(cli, tmp_path):
    content = [{"image": "a.jpg", "annotations": [{"label": BOXES[0][1]}]}]
    path, found = write(tmp_path / "t.json", content), write(tmp_path / "found.json", results())
    for outcome in (cli("inspect", path), cli("eval", found, "--truth", path)):
        assert "export COCO, YOLO or Pascal VOC" in outcome.err


@pytest.mark.parametrize("label", ["__ignore__", "_background_"])
def test_labelmes_own_labels_are_no_classes(tmp_path, label):
    path = scene.labelme(tmp_path / "truth") / "b.json"
    content = json.loads(path.read_text())
    content["shapes"].append({"label": label, "points": [[0, 0], [90, 0], [90, 90], [0, 90]]})
    write(path, content)
    stray = [("b.jpg", name, (5, 5, 50, 50), 0.95) for name in CLASSES if label == "__ignore__"]
    found = write(tmp_path / "found.json", coco(scene.BOXES + stray, scored=True))
    found, truth = read_pair(found, path.parent)
    assert (evaluate(found, truth).ap, [*truth.class_names.values()]) == (pytest.approx(1), CLASSES)


def test_pictures_beside_their_labels_in_subfolders_and_ids_as_labels(tmp_path):
    for day in ("mon", "tue"):
        scene.pictures(tmp_path / day)
        shape = {"label": "1", "shape_type": "rectangle", "points": [[1, 1], [9, 9]]}
        write(tmp_path / day / "a.json", {"shapes": [shape]})
    truth = read_truth(tmp_path, names=["cat", "dog"])
    assert [picture.path.parent.name for picture in truth.pictures] == ["mon", "tue"]
    assert list(map(truth.class_name, truth.labels)) == ["dog", "dog"]
