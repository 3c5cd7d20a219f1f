import copy

import numpy as np
import pytest
from label_files import coco, write
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from boxsieve.errors import InputError
from boxsieve.evaluate import evaluate, match_boxes
from boxsieve.formats import read_pair


def random_scene(seed):
    """Boxes on a coarse grid and scores in tenths, so that overlaps and scores tie."""
    rng = np.random.default_rng(seed)
    image_ids = rng.permutation(50)[:6].tolist()
    annotations, found = [], []
    for number in range(1, 61):
        box = np.append(rng.integers(0, 12, 2), rng.integers(3, 9, 2)) * 8.0
        row = {"image_id": image_ids[number % 5], "category_id": int(rng.choice([1, 4, 9]))}
        crowd = int(rng.random() < 0.1)
        annotations.append(row | {"id": number, "bbox": box.tolist(), "area": 9, "iscrowd": crowd})
        for _ in range(rng.integers(0, 4)):
            near = (box + 4 * rng.integers(-1, 2, 4)).tolist()
            stray = {"image_id": image_ids[5]} if rng.random() < 0.1 else {}
            found.append(row | stray | {"bbox": near, "score": rng.integers(1, 10) / 10})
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


@pytest.mark.parametrize("seed", range(8))
def test_ap_equals_pycocotools(tmp_path, seed):
    found, truth = random_scene(seed)
    oracle = pycocotools_run(found, truth)
    oracle.accumulate()
    oracle.summarize()
    result = evaluate(*pair(tmp_path, found, truth))
    assert [result.ap, result.ap50, result.ap75] == pytest.approx(oracle.stats[:3], abs=1e-12)
    per_class = oracle.eval["precision"][:, :, :3, 0, -1].mean(axis=(0, 1))
    assert [each.ap for each in result.classes[:3]] == pytest.approx(per_class, abs=1e-12)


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
