"""AP of rotated boxes and masks, against pycocotools."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import shapely
from label_files import write
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from shapely import affinity

from boxsieve.errors import InputError
from boxsieve.evaluate import evaluate
from boxsieve.formats import read_pair

SIDE = 300


def polygon(rbox):
    x, y, width, height, angle = rbox
    upright = shapely.box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return affinity.rotate(upright, angle, use_radians=True)


def as_rotated(rbox):
    return {"rbox": rbox.tolist(), "area": polygon(rbox).area, "segmentation": rbox.tolist()}


def as_mask(rbox):
    outline = np.ravel(polygon(rbox).exterior.coords[:4]).tolist()
    (rle,) = coco_mask.frPyObjects([outline], SIDE, SIDE)
    rle["counts"] = rle["counts"].decode()
    return {"segmentation": rle, "area": int(coco_mask.area(rle))}


def random_scene(seed, shaped):
    """Crowds of long shapes at all angles, some of them ignore regions."""
    rng = np.random.default_rng(seed)
    annotations, found = [], []
    for number in range(1, 151):
        rbox = rng.uniform([60, 60, 10, 6, -4], [240, 240, 190, 90, 4])
        row = {"image_id": 1 + number % 7 // 5, "category_id": 1 + number % 5 // 4}
        annotations.append(row | shaped(rbox) | {"id": number, "iscrowd": int(number % 17 == 0)})
        for _ in range(rng.integers(0, 3)):
            near = rbox + rng.normal(0, [3, 3, 1, 1, 0.08])
            found.append(row | shaped(near) | {"score": rng.integers(1, 20) / 20})
    images = [{"id": number, "width": SIDE, "height": SIDE} for number in (1, 2, 3)]
    classes = [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]
    return found, {"images": images, "categories": classes, "annotations": annotations}


class PolygonEval(COCOeval):
    """pycocotools' matching and AP, on shapely's overlaps."""

    def computeIoU(self, image, label):
        found = sorted(self._dts[image, label], key=lambda row: -row["score"])[:100]
        known = self._gts[image, label]
        a, b = (np.array([polygon(row["rbox"]) for row in rows]) for rows in (found, known))
        if not len(a) or not len(b):
            return []
        shared, own = shapely.area(shapely.intersection(a[:, None], b)), shapely.area(a)[:, None]
        crowd = np.array([row["iscrowd"] for row in known], dtype=bool)
        return shared / np.where(crowd, own, own + shapely.area(b) - shared)


def oracle_stats(found, truth, geometry):
    sets = COCO(), COCO()
    numbered = [row | {"id": number} for number, row in enumerate(found, 1)]
    for each, rows in zip(sets, (truth["annotations"], numbered), strict=True):
        each.dataset = copy.deepcopy(truth | {"annotations": rows})
        each.createIndex()
    oracle = COCOeval(*sets, "segm") if geometry == "mask" else PolygonEval(*sets, "bbox")
    oracle.evaluate()
    oracle.accumulate()
    oracle.summarize()
    return oracle.stats[:6]


def pair(root, found, truth, geometry):
    files = write(root / "found.json", found), write(root / "truth.json", truth)
    return read_pair(*files, geometry=geometry)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("geometry", "shaped"), [("rotated", as_rotated), ("mask", as_mask)])
def test_ap_equals_pycocotools(tmp_path, seed, geometry, shaped):
    found, truth = random_scene(seed, shaped)
    result = evaluate(*pair(tmp_path, found, truth, geometry), max_detections=100)
    ours = [result.ap, result.ap50, result.ap75, *(each.ap for each in result.sizes)]
    assert ours == pytest.approx(oracle_stats(found, truth, geometry), abs=1e-12)


@pytest.mark.parametrize(("geometry", "shaped"), [("rotated", as_rotated), ("mask", as_mask)])
def test_a_shape_finds_itself_at_iou_one(tmp_path, geometry, shaped):
    _, truth = random_scene(0, shaped)
    found = [row | {"score": 0.9} for row in truth["annotations"] if not row["iscrowd"]]
    result = evaluate(*pair(tmp_path, found, truth, geometry), match_iou=1)
    assert (result.found, result.misses, result.false_boxes) == (len(found), 0, 0)
    assert evaluate(*pair(tmp_path, [], truth, geometry)).ap == 0


def test_shapes_that_cannot_be_compared_are_refused(tmp_path):
    found, truth = pair(tmp_path, *random_scene(0, as_mask), "mask")
    with pytest.raises(InputError, match="geometry is upright, but the truth's is mask"):
        evaluate(replace(found, shapes=None), truth)
    sizes = found.shapes.sizes * [2, 1] // [1, 2]
    with pytest.raises(InputError, match="150 × 600 and of 300 × 300"):
        evaluate(replace(found, shapes=replace(found.shapes, sizes=sizes)), truth)


def test_plain_rotated_nms_on_thermal_pictures(shared, cli, tmp_path):
    folder, kept = shared / "rotated_thermal", tmp_path / "kept.json"
    candidates, rotated = folder / "test.candidates.json.gz", ("--geometry", "rotated")
    assert cli("apply", candidates, "--method", "hard", "-o", kept, *rotated).code == 0
    report = cli("eval", kept, "--truth", folder / "test.truth.json", *rotated).out
    assert ["16.06", "37.21"] in [line.split()[2:4] for line in report.splitlines()]
