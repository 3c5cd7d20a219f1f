import gzip
import json

import pytest
from label_files import PLAIN, coco, listed, pictures, results, write

from boxsieve.errors import InputError
from boxsieve.formats import read_candidates, read_pair, read_truth, write_boxes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_truth_in_any_unicode_form(tmp_path, encoding):
    text = json.dumps(coco(), indent=2).replace("\n", "\r\n")
    truth = read_truth(write(tmp_path / "Truth.JSON", text.encode(encoding)))
    assert listed(truth) == PLAIN
    assert [picture.name for picture in truth.pictures] == ["a.jpg", "b.jpg", "c.jpg"]


def test_local_code_page_is_named_and_can_be_given(tmp_path):
    text = json.dumps(coco()).replace('"cat"', '"凹槽"')
    path = write(tmp_path / "truth.json", text.encode("gbk"))
    with pytest.raises(InputError, match=r"line 1: the text is not utf-8.*--encoding"):
        read_truth(path)
    assert read_truth(path, encoding="gbk").class_names[1] == "凹槽"


def test_crowds_polygons_and_empty_boxes(tmp_path):
    document = coco()
    first, second, _ = document["annotations"]
    first["iscrowd"] = 1
    second.update(bbox=[], segmentation=[[100, 10, 120, 50, 110, 90]])
    document["annotations"].append({"image_id": 3, "category_id": 1, "bbox": [5, 5, 0, 9]})
    truth = read_truth(write(tmp_path / "truth.json", document))
    assert listed(truth) == PLAIN
    assert truth.ignore.tolist() == [True, False, False]
    assert truth.empty_boxes == 1
    assert "annotation 4" in truth.notes[0]


def test_results_with_loose_numbers_and_an_index(tmp_path):
    rows = results()[::-1]
    rows[0].update(category_id=1.0, score="0.75")
    rows[1].update(category_id="2", image_id=1.0)
    path = write(tmp_path / "found.json.gz", gzip.compress(json.dumps(rows).encode()))
    index = write(tmp_path / "truth.json", coco())
    found = read_candidates(path, index=index, images=pictures(tmp_path / "photos"))
    assert sorted(listed(found)) == PLAIN
    assert found.scores.tolist() == [0.8, 0.9, 0.75]
    assert found.pictures[1].path == tmp_path / "photos" / "b.jpg"


def test_string_ids_stay_as_written(tmp_path):
    rows = [row | {"image_id": key} for row, key in zip(results(), ["0001", "1", 1], strict=True)]
    write_boxes(tmp_path / "out.json", read_candidates(write(tmp_path / "in.json", rows)))
    assert json.loads((tmp_path / "out.json").read_text()) == rows


@pytest.mark.parametrize("indent", [None, 1])
def test_long_lists_are_cut_only_between_records(tmp_path, indent):
    decoys = {"note": "}, {" * 5, "parts": [{"x": 1}, {"x": 2}]}
    rows = [results()[0] | {"image_id": i // 7, "score": i} | decoys for i in range(12_000)]
    found = read_candidates(write(tmp_path / "long.json", json.dumps(rows, indent=indent)))
    assert found.scores.tolist() == list(range(12_000))
    assert found.picture_of_row().tolist() == [i // 7 for i in range(12_000)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bbox": [1, 2, 3]}, "'bbox' must be four numbers"),
        ({"bbox": [1, 2, -3, 4]}, "negative"),
        ({"bbox": [1, 2, float("inf"), 4]}, "finite"),
        ({"score": float("nan")}, "finite"),
        ({"score": "nan"}, "finite"),
        ({"score": None}, "score"),
        ({"category_id": 1.5}, "category_id"),
    ],
)
def test_a_wrong_row_far_into_the_file_is_named(tmp_path, change, cause):
    rows = results()[:1] * 9_000
    rows[7_776] = rows[0] | change
    with pytest.raises(InputError, match=rf"found\.json, result 7,777: .*{cause}"):
        read_candidates(write(tmp_path / "found.json", rows))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d["annotations"][1].update(image_id=9), "annotation 2: image_id '9' is not"),
        (lambda d: d["annotations"][2].update(category_id=9), "annotation 3: category_id 9 is not"),
        (lambda d: d["annotations"][0].pop("bbox"), "annotation 1: 'bbox' must be four numbers"),
        (lambda d: d["images"][2].update(id=1), "image 3: another image has the id 1"),
        (lambda d: d.pop("images"), "not a COCO file"),
    ],
)
def test_inconsistent_truth_is_refused(tmp_path, change, cause):
    document = coco()
    change(document)
    with pytest.raises(InputError, match=cause):
        read_truth(write(tmp_path / "truth.json", document))


def test_swapped_files_are_recognised(tmp_path):
    with pytest.raises(InputError, match="other way round"):
        read_truth(write(tmp_path / "found.json", results()))
    with pytest.raises(InputError, match=r"annotation 1: .*'score'"):
        read_candidates(write(tmp_path / "truth.json", coco()))


def test_corners_in_bbox_are_noticed(tmp_path):
    rows = [results()[0] | {"bbox": [120 + i, 50, 170 + i, 90]} for i in range(12)]
    files = write(tmp_path / "found.json", rows), write(tmp_path / "truth.json", coco())
    with pytest.raises(InputError, match="--box-format xyxy"):
        read_pair(*files)
    assert read_pair(*files, box_format="xyxy")[0].boxes[0].tolist() == [120, 50, 170, 90]


def test_fractions_in_bbox_are_scaled_by_the_picture(tmp_path):
    rows = [results()[0] | {"bbox": [0.1, 0.2, 0.5, 0.5]}]
    found, _ = read_pair(write(tmp_path / "found.json", rows), write(tmp_path / "t.json", coco()))
    assert found.boxes.tolist() == [[20, 20, 120, 70]]
    write_boxes(
        tmp_path / "out.json", read_candidates(tmp_path / "found.json", allow_relative=True)
    )
    assert json.loads((tmp_path / "out.json").read_text()) == rows
    one_pixel = write(tmp_path / "found.json", [rows[0] | {"bbox": [0, 0, 1, 1]}])
    assert not read_candidates(one_pixel).relative


def test_pixels_beside_fractions_are_not_scaled(tmp_path):
    document = coco(scored=True)
    for row in document["annotations"]:
        row |= {"bbox": [0.1, 0.1, 0.5, 0.5], "keypoints": [50, 60, 2]}
    found = read_candidates(write(tmp_path / "found.json", document))
    assert found.columns["keypoints_in_pixels"][0].tolist() == [[50, 60, 2]]


@pytest.mark.parametrize(
    "change",
    [{"iscrowd": value} for value in (0.0, "0", "false", None, "")]
    + [{"area": float("nan")}, {"area": ""}, {"segmentation": [[]]}, {"segmentation": "none"}],
    ids=str,
)
def test_one_odd_value_refuses_no_file(tmp_path, change):
    document = coco()
    document["annotations"][0] |= change
    document["annotations"][1]["iscrowd"] = 1.0
    document["images"][0] |= {"width": "", "height": -1, "file_name": "a.jpg", "note": "NaN"}
    truth = read_truth(write(tmp_path / "t.json", document))
    assert (listed(truth), truth.ignore.tolist()) == (PLAIN, [False, True, False])


def test_an_annotation_with_an_empty_bbox_is_counted(tmp_path):
    document = coco()
    document["annotations"].append(document["annotations"][0] | {"bbox": []})
    truth = read_truth(write(tmp_path / "t.json", document))
    assert (listed(truth), truth.empty_boxes) == (PLAIN, 1)


def test_a_folder_without_the_truths_pictures_is_named(tmp_path):
    truth = read_truth(write(tmp_path / "t.json", coco()), images=tmp_path)
    assert "has none of the truth's pictures" in truth.notes[0]
