import label_files as scene
import pytest
from label_files import BOXES, CLASSES, coco, listed, results, write

from boxsieve.errors import InputError
from boxsieve.evaluate import evaluate
from boxsieve.formats import read_pair

TRUTH = {
    "coco": lambda root: write(root / "truth.json", coco()),
    "yolo": lambda root: scene.yolo(root / "labels"),
    "voc": lambda root: scene.voc(root / "voc"),
    "labelme": lambda root: scene.labelme(root / "labelme"),
    "csv": lambda root: write(root / "truth.csv", scene.csv_text()),
}
CANDIDATES = {
    "results": lambda root: write(root / "found.json", results()),
    "coco": lambda root: write(root / "found.json", coco(scored=True)),
    "yolo": lambda root: scene.yolo(root / "found", scored=True),
    "csv": lambda root: write(root / "found.csv", scene.csv_text(scored=True)),
}


@pytest.mark.parametrize("truth", TRUTH)
@pytest.mark.parametrize("candidates", CANDIDATES)
def test_every_format_meets_every_other(tmp_path, candidates, truth):
    scene.pictures(tmp_path / "images")
    index = write(tmp_path / "index.json", coco()) if candidates == "results" else None
    found, known = read_pair(CANDIDATES[candidates](tmp_path), TRUTH[truth](tmp_path), index=index)
    assert listed(found) == listed(known)
    assert evaluate(found, known).ap == pytest.approx(1)
    assert found.notes == ()


def pair(root, rows, truth=None, **options):
    return read_pair(
        write(root / "found.json", rows), write(root / "truth.json", truth or coco()), **options
    )


def test_names_win_over_ids_and_the_detector_keeps_its_own(tmp_path):
    document = coco(scored=True)
    document["categories"] = [{"id": 2, "name": "Cat"}, {"id": 1, "name": "traffic_light"}]
    for image in document["images"]:
        image.update(id=4 - image["id"], file_name=f"C:\\data\\{image['file_name'][0].upper()}.PNG")
    for row in document["annotations"]:
        row.update(image_id=4 - row["image_id"], category_id=3 - row["category_id"])
    found, truth = pair(tmp_path, document)
    assert listed(found) == listed(truth)
    assert found.labels.tolist() == truth.labels.tolist() == [2, 1, 2]


def test_equal_file_names_in_different_folders(tmp_path):
    truth, found = coco(), coco(scored=True)
    for document, root in ((truth, ""), (found, "/data/")):
        for image in document["images"]:
            image["file_name"] = f"{root}{image['file_name'][0]}/000001.jpg"
    found["images"].reverse()
    assert evaluate(*pair(tmp_path, found, truth)).ap == pytest.approx(1)


def test_image_ids_can_be_file_names_or_their_numbers(tmp_path):
    truth = coco()
    for image in truth["images"]:
        image["file_name"] = f"0000{image['id'] + 40}.jpg"
    for spell in (lambda i: f"0000{i + 40}", lambda i: i + 40, str):
        rows = [row | {"image_id": spell(row["image_id"])} for row in results()]
        assert evaluate(*pair(tmp_path, rows, truth)).ap == pytest.approx(1)


def test_a_picture_that_the_truth_lacks_is_named(tmp_path):
    rows = [*results(), results()[0] | {"image_id": 77}]
    with pytest.raises(InputError, match=r"lacks 1 picture \(77\).*--unmatched-pictures"):
        pair(tmp_path, rows)
    for policy, false_boxes in (("count", 1), ("skip", 0)):
        found, truth = pair(tmp_path, rows, unmatched_pictures=policy)
        assert evaluate(found, truth).false_boxes == false_boxes
        assert "(77)" in found.notes[0]


def test_pictures_and_classes_without_candidates_are_named(tmp_path):
    found, truth = pair(tmp_path, results()[:1])
    assert evaluate(found, truth).misses == 2
    assert "'b.jpg'" in found.notes[0]
    assert "'traffic light'" in found.notes[1]


def test_a_detector_that_never_saw_a_picture_is_not_blamed_in_silence(tmp_path):
    document = coco(BOXES[:2], scored=True)
    del document["images"][1]
    with pytest.raises(InputError, match=r"lacks 1 picture \('b.jpg'\) of the truth"):
        pair(tmp_path, document)
    assert evaluate(*pair(tmp_path, document, unmatched_pictures="skip")).recall == 1


def test_ids_without_names_cannot_meet_names_without_ids(tmp_path):
    with pytest.raises(InputError, match=r"none of its pictures.*--index"):
        read_pair(write(tmp_path / "found.json", results()), scene.voc(tmp_path / "voc"))


@pytest.mark.parametrize("with_pictures", [False, True])
def test_a_picture_without_a_label_file_is_a_background(tmp_path, with_pictures):
    if with_pictures:
        scene.pictures(tmp_path / "images")
    found = scene.yolo(tmp_path / "found", scored=True)
    write(found / "c.txt", "0 0.5 0.5 0.2 0.2 0.95\n")
    result = evaluate(*read_pair(found, scene.yolo(tmp_path / "labels"), allow_relative=True))
    assert (result.pictures, result.found, result.false_boxes) == (3, 3, 1)
    assert result.ap == pytest.approx((2 / 3 + 1) / 2)


def test_classes_counted_from_another_start(tmp_path):
    rows = [row | {"category_id": row["category_id"] - 1} for row in results()]
    with pytest.raises(InputError, match=r"lacks 1 class of the candidates \(0\).*--class-map"):
        pair(tmp_path, rows)
    for options in ({"names": CLASSES}, {"class_map": {0: "cat", "1": 2}}):
        assert evaluate(*pair(tmp_path, rows, **options)).ap == pytest.approx(1)


def test_yolo_ids_are_positions_among_coco_categories_if_nothing_else_fits(tmp_path):
    files = scene.yolo(tmp_path / "found", True, False), write(tmp_path / "truth.json", coco())
    found, truth = read_pair(*files)
    assert listed(found) == listed(truth)
    assert "0 is 'cat'" in found.notes[0]
    for file in files[0].iterdir():
        file.write_text("1 0.5 0.5 0.2 0.2 0.9\n")
    with pytest.raises(InputError, match="could count from 0 or from 1"):
        read_pair(*files, score_column="last")


def test_a_misspelt_class_stops_and_an_extra_one_is_named(tmp_path):
    document = coco(scored=True)
    document["categories"][0]["name"] = "kitten"
    with pytest.raises(InputError, match="'kitten'"):
        pair(tmp_path, document)
    assert evaluate(*pair(tmp_path, document, class_map={"kitten": "cat"})).ap == pytest.approx(1)
    document = coco(scored=True)
    document["categories"].append({"id": 9, "name": "dog"})
    document["annotations"].append(results()[0] | {"category_id": 9})
    for skip in (False, True):
        found, truth = pair(tmp_path, document, skip_unmatched_classes=skip)
        assert evaluate(found, truth).false_boxes == (not skip)
        assert "'dog'" in found.notes[0]


def test_names_for_the_detector_leave_the_truths_own_alone(tmp_path):
    scene.pictures(tmp_path / "images")
    rows = [row | {"category_id": 2 - row["category_id"]} for row in results()]
    rows = [row | {"image_id": box[0]} for row, box in zip(rows, BOXES, strict=True)]
    found = write(tmp_path / "found.json", rows)
    for truth in (scene.yolo(tmp_path / "labels"), scene.voc(tmp_path / "voc")):
        assert evaluate(*read_pair(found, truth, names=CLASSES[::-1])).ap == pytest.approx(1)
        with pytest.raises(InputError, match="'kitten'"):
            read_pair(found, truth, names=["traffic light", "kitten"])


def test_two_classes_can_be_mapped_to_one(tmp_path):
    rows = [row | {"category_id": i} for row, i in zip(results(), (7, 8, 9), strict=True)]
    found, truth = pair(tmp_path, rows, class_map={7: "cat", 8: "traffic light", 9: "cat"})
    assert listed(found) == listed(truth)
