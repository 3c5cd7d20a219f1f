import copy
from dataclasses import astuple, replace

import hotcoco
import numpy as np
import pytest
from label_files import coco, write
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from boxsieve.errors import InputError
from boxsieve.evaluate import evaluate, match_boxes
from boxsieve.formats import read_pair


def random_scene(seed, unit=8.0, blur=0.0):
    """Boxes on a coarse grid and scores in tenths, so that overlaps and scores tie."""
    rng = np.random.default_rng(seed)
    image_ids = rng.permutation(50)[:6].tolist()
    annotations, found = [], []
    for number in range(1, 61):
        box = np.append(rng.integers(0, 12, 2), rng.integers(3, 9, 2))
        row = {"image_id": image_ids[number % 5], "category_id": int(rng.choice([1, 4, 9]))}
        crowd = int(rng.random() < 0.1)
        bbox = (box * unit).round(3).tolist()
        annotations.append(
            row | {"id": number, "bbox": bbox, "area": bbox[2] * bbox[3], "iscrowd": crowd}
        )
        for _ in range(rng.integers(0, 4)):
            near = ((box + rng.integers(-1, 2, 4) / 2) * unit).round(3).tolist()
            stray = {"image_id": image_ids[5]} if rng.random() < 0.1 else {}
            score = rng.integers(1, 10) / 10 + blur * rng.integers(-2, 3)
            found.append(row | stray | {"bbox": near, "score": score})
    found += [found[0] | {"category_id": 12}, *[found[1] | {"score": 0.5}] * 120]
    return found, {
        "info": {},
        "images": [{"id": image_id} for image_id in image_ids],
        "categories": [{"id": label, "name": f"c{label}"} for label in (1, 4, 9, 12)],
        "annotations": annotations,
    }


def pycocotools_run(found, truth, **parameters):
    known = COCO()
    known.dataset = copy.deepcopy(truth)
    known.createIndex()
    oracle = COCOeval(known, known.loadRes(copy.deepcopy(found)), "bbox")
    vars(oracle.params).update(parameters)
    oracle.evaluate()
    return oracle


def pair(root, found, truth):
    return read_pair(write(root / "found.json", found), write(root / "truth.json", truth))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("unit", "blur"),
    [(8.0, 0), (16.0, 0), (7.7, 0), (17.3, 0), (8.0, 1e-11), (8.0, 1.0)],
    ids=["whole", "large", "decimals", "large decimals", "scores beyond float32", "logits"],
)
def test_ap_equals_pycocotools(tmp_path, seed, unit, blur):
    found, truth = random_scene(seed, unit, blur)
    oracle = pycocotools_run(found, truth)
    oracle.accumulate()
    oracle.summarize()
    result = evaluate(*pair(tmp_path, found, truth))
    assert [result.ap, result.ap50, result.ap75] == pytest.approx(oracle.stats[:3], abs=1e-12)
    per_class = oracle.eval["precision"][:, :, :3, 0, -1].mean(axis=(0, 1))
    assert [each.ap for each in result.classes[:3]] == pytest.approx(per_class, abs=1e-12)
    by_size = [-1 if each.ap is None else each.ap for each in result.sizes]
    assert by_size == pytest.approx(oracle.stats[3:6], abs=1e-12)


def test_sizes_go_by_the_area_that_the_truth_states(tmp_path):
    found, truth = random_scene(0, 16.0)
    for row in truth["annotations"]:
        row["area"] *= 0.3
    oracle = pycocotools_run(found, truth)
    oracle.accumulate()
    oracle.summarize()
    by_size = [each.ap for each in evaluate(*pair(tmp_path, found, truth)).sizes]
    assert by_size == [*(pytest.approx(ap, abs=1e-12) for ap in oracle.stats[3:5]), None]


@pytest.mark.parametrize("match_iou", [0.01, 0.5, 1])
def test_a_crowd_of_all_widths_is_matched_as_by_pycocotools(tmp_path, match_iou):
    rng = np.random.default_rng(0)
    boxes = np.hstack([rng.uniform(0, 300, (120, 2)), np.exp(rng.uniform(1, 5, (120, 2)))])
    row = {"image_id": 1, "category_id": 1}
    annotations = [
        row | {"id": number, "bbox": box, "area": 1, "iscrowd": int(number % 3 == 0)}
        for number, box in enumerate(boxes.tolist(), 1)
    ]
    near = np.vstack([boxes[::2], boxes * rng.uniform(0.9, 1.1, boxes.shape)])
    found = [row | {"bbox": box, "score": 1 - i / 999} for i, box in enumerate(near.tolist())]
    truth = {"info": {}, "images": [{"id": 1}], "categories": [{"id": 1, "name": "a"}]}
    truth["annotations"] = annotations
    oracle = pycocotools_run(found, truth, iouThrs=[match_iou], maxDets=[999]).evalImgs[0]
    matches = match_boxes(*pair(tmp_path, found, truth), match_iou)
    assert matches.ignored.tolist() == oracle["dtIgnore"][0].tolist()
    assert (matches.truth_row + 1).tolist() == (oracle["dtMatches"][0] * ~matches.ignored).tolist()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("match_iou", [0.3, 0.6])
def test_counts_equal_pycocotools(tmp_path, seed, match_iou):
    found, truth = random_scene(seed)
    confident = [row for row in found if row["score"] > 0.3]
    oracle = pycocotools_run(
        confident, truth, iouThrs=[match_iou], maxDets=[999], areaRng=[[0, 1e9]]
    )
    groups = [group for group in oracle.evalImgs if group]
    hits = sum(((g["dtMatches"] > 0) & ~g["dtIgnore"].astype(bool)).sum() for g in groups)
    false_boxes = sum(((g["dtMatches"] == 0) & ~g["dtIgnore"].astype(bool)).sum() for g in groups)
    targets = sum(not row["iscrowd"] for row in truth["annotations"])
    result = evaluate(*pair(tmp_path, found, truth), score_threshold=0.3, match_iou=match_iou)
    assert (result.found, result.false_boxes, result.misses) == (hits, false_boxes, targets - hits)
    assert result.false_boxes_per_picture == false_boxes / 6


def perfect(boxes):
    document = coco([("a.jpg", "cat", (3 * i, 0, 3 * i + 2, 9), 0.9) for i in range(boxes)], True)
    return document["annotations"], document


def test_no_detections_score_zero(tmp_path):
    result = evaluate(*pair(tmp_path, [], coco()))
    assert (result.ap, result.recall, result.misses) == (0, 0, 3)


def test_annotation_id_zero_is_a_match(tmp_path):
    found, truth = perfect(1)
    assert truth["annotations"][0]["id"] == 0
    assert evaluate(*pair(tmp_path, found, truth)).ap == pytest.approx(1)


def test_ignore_marks_a_region_though_pycocotools_overwrites_it(tmp_path):
    found, truth = perfect(2)
    truth["annotations"][1] = truth["annotations"][1] | {"ignore": 1, "iscrowd": 0}
    result = evaluate(*pair(tmp_path, found[:1], truth))
    assert (result.targets, result.ap) == (1, pytest.approx(1))


def test_ap_of_a_crowd_beyond_cocos_limit_equals_hotcoco(tmp_path):
    rng = np.random.default_rng(0)
    boxes = rng.uniform([0, 0, 10, 10], [500, 500, 60, 60], (900, 4))
    rows = [
        {"image_id": 1 + n % 2, "category_id": 1, "bbox": b} for n, b in enumerate(boxes.tolist())
    ]
    found = [
        row | {"bbox": (row["bbox"] + rng.normal(0, 1.5, 4)).tolist(), "score": rng.random()}
        for row in rows * 3
    ]
    truth = {"images": [{"id": n, "width": 600, "height": 600} for n in (1, 2)]}
    truth["categories"] = [{"id": 1, "name": "a"}]
    truth["annotations"] = [
        row | {"id": n, "area": 1, "iscrowd": 0} for n, row in enumerate(rows, 1)
    ]
    result = evaluate(*pair(tmp_path, found, truth))
    known = hotcoco.COCO(str(tmp_path / "truth.json"))
    oracle = hotcoco.COCOeval(known, known.loadRes(str(tmp_path / "found.json")), "bbox")
    oracle.params.maxDets = [1, 10, result.max_detections]
    oracle.evaluate()
    oracle.accumulate()
    expected = np.asarray(oracle.eval["precision"])[:, :, 0, 0, -1].mean()
    assert (result.max_detections, result.ap) == (900, pytest.approx(expected, abs=1e-12))


def test_the_limit_rises_for_crowded_truth(tmp_path):
    crowded = pair(tmp_path, *perfect(150))
    assert evaluate(*crowded).ap == pytest.approx(1)
    assert evaluate(*crowded).max_detections == 300
    assert evaluate(*crowded, max_detections=100).ap == pytest.approx(67 / 101)
    assert evaluate(*pair(tmp_path, *perfect(100))).max_detections == 100


def test_each_detection_names_its_target(tmp_path):
    found, truth = perfect(3)
    matches = match_boxes(*pair(tmp_path, [found[2], found[0], found[2] | {"score": 1}], truth))
    assert matches.truth_row.tolist() == [-1, 0, 2]
    assert matches.missed.tolist() == [False, True, False]


def test_what_has_no_answer_is_refused(tmp_path):
    with pytest.raises(InputError, match="no targets"):
        evaluate(*pair(tmp_path, perfect(1)[0], coco([])))
    found, truth = pair(tmp_path, *perfect(1))
    with pytest.raises(InputError, match="align"):
        evaluate(found.select_pictures([0]), truth)
    with pytest.raises(InputError, match="match_iou"):
        evaluate(found, truth, match_iou=50)
    with pytest.raises(InputError, match="scores: row 0"):
        evaluate(replace(found, scores=found.scores * np.nan), truth)
    for threshold in (np.nan, {"dgo": 0.5}, {1: "high"}):
        with pytest.raises(InputError, match="score_threshold"):
            evaluate(found, truth, score_threshold=threshold)


@pytest.fixture
def mistakes(tmp_path):
    """Pictures 1 and 2 hold targets, and 3 and 4 none. Class 1 is cat, and 2 is dog."""

    def rows(*table):
        return [
            {"image_id": picture, "category_id": label, "bbox": [x, 0, 10, 10]} | more
            for picture, label, x, more in table
        ]

    targets = rows((1, 1, 0, {}), (1, 1, 20, {}), (1, 2, 40, {}), (2, 2, 0, {}))
    found = rows(
        (1, 1, 0, {"score": 0.95}),
        (1, 1, 1, {"score": 0.92}),  # a duplicate
        (1, 1, 26, {"score": 0.6}),  # misplaced
        (1, 1, 40, {"score": 0.55}),  # on the dog
        (2, 2, 0, {"score": 0.2}),  # right, but weak
        (3, 2, 0, {"score": 0.3}),  # on nothing
        (4, 1, 0, {"score": 0.9}),  # on the crowd
    )
    truth = {
        "images": [{"id": number} for number in range(1, 5)],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": targets + rows((4, 1, 0, {"iscrowd": 1})),
    }
    return pair(tmp_path, found, truth)


def test_each_error_has_one_kind_and_one_cell_of_the_matrix(mistakes):
    result = evaluate(*mistakes)
    assert astuple(result.errors) == (1, 1, 1, 1, 3)
    assert [astuple(each.errors) for each in result.classes] == [(1, 1, 1, 0, 1), (0, 0, 0, 1, 2)]
    assert {(cell.truth, cell.detected): cell.count for cell in result.confusion} == {
        (1, 1): 1,
        (1, None): 1,
        (2, 1): 1,
        (2, None): 1,
        (None, 1): 2,
        (None, 2): 1,
    }


def test_counting_and_pass_or_fail(mistakes):
    result = evaluate(*mistakes)
    assert [each.count_error for each in result.classes] == [2 / 4, 3 / 4]
    assert (result.count_error, result.count_bias) == (5 / 4, 1 / 4)
    assert (result.missed_bad_pictures, result.bad_pictures) == (1, 2)
    assert (result.rejected_good_pictures, result.good_pictures) == (1, 2)


def test_reliability_takes_every_score_off_the_ignore_regions(mistakes):
    bins = [
        (each.high, each.detections, each.precision) for each in evaluate(*mistakes).reliability
    ]
    assert bins == [(0.2, 1, 1), (0.3, 1, 0), (0.6, 2, 0), (1, 2, 0.5)]


@pytest.mark.parametrize("threshold", [{"default": 0.93, 2: 0.1}, {"cat": 0.93, "default": 0.1}])
def test_each_class_can_have_its_own_threshold(mistakes, threshold):
    result = evaluate(*mistakes, score_threshold=threshold)
    assert [each.score_threshold for each in result.classes] == [0.93, 0.1]
    assert (result.found, result.false_boxes, result.missed_bad_pictures) == (2, 1, 0)


def test_a_class_that_is_not_named_keeps_the_usual_threshold(mistakes):
    result = evaluate(*mistakes, score_threshold={"cat": 0.93})
    assert [each.score_threshold for each in result.classes] == [0.93, 0.25]
