import json

import numpy as np
import pytest
from label_files import listed

from boxsieve.evaluate import average_precision
from boxsieve.formats import read_pair, read_truth


def test_voc_and_coco_hold_the_same_cells(shared):
    voc = read_truth(shared / "cells" / "voc")
    splits = [read_truth(shared / "cells" / f"{s}.truth.json") for s in ("train", "tune", "test")]
    assert sorted(listed(voc)) == sorted(box for split in splits for box in listed(split))
    assert voc.empty_boxes == 2
    assert all(picture.path for picture in voc.pictures)


@pytest.mark.parametrize("truth", ["gts_coco_format", "gts_vocpascal_format"])
@pytest.mark.parametrize("classes", ["classid", "classname"])
def test_toy_layouts_give_one_ap(shared, truth, classes):
    toy = shared / "formats" / "toy"
    reference = average_precision(*read_pair(toy / "dets_coco_format", toy / "gts_coco_format")).ap
    options = {"score_column": "second", "class_map": {7: "cat"} if classes == "classid" else None}
    for layout, box_format in (("abs_xywh", "xywh"), ("abs_xyx2y2", "xyxy")):
        folder = toy / f"dets_{classes}_{layout}"
        pair = read_pair(folder, toy / truth, box_format=box_format, **options)
        assert average_precision(*pair).ap == reference
    found, _ = read_pair(toy / f"dets_{classes}_rel_xcycwh", toy / truth, **options)
    assert found.scores.tolist() == pair[0].scores.tolist()
    np.testing.assert_allclose(found.boxes, pair[0].boxes, atol=2)


def test_the_other_tools_files(shared):
    root = shared / "formats"
    yolo = read_truth(root / "yolo")
    assert len(yolo.labels) == sum(
        len(f.read_text().splitlines()) for f in root.glob("yolo/*/*.txt")
    )
    assert len(yolo.pictures) == 12
    raccoon = read_truth(root / "raccoon")
    assert listed(raccoon)[0] == ("raccoon-146", "raccoon", (4, 4, 271, 180))
    assert (raccoon.pictures[0].width, raccoon.pictures[0].height) == (275, 183)
    shapes = [
        s for f in sorted(root.glob("labelme/*")) for s in json.loads(f.read_text())["shapes"]
    ]
    bounds = [[*np.min(s["points"], axis=0), *np.max(s["points"], axis=0)] for s in shapes]
    assert read_truth(root / "labelme").boxes.tolist() == bounds
