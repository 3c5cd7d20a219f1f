"""``boxsieve eval`` beside hotcoco, from the files to the printed AP. Needs Linux or macOS.

hotcoco computes COCO's usual summary with the same limit of detections, and ours the errors too.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from files import best_of_two, cost_row, run_apart
from scenes import Sources
from timing import Row

PEER = """
import sys
from hotcoco import COCO, COCOeval
truth = COCO(sys.argv[2])
run = COCOeval(truth, truth.loadRes(sys.argv[1]), "bbox")
run.params.maxDets = [1, 10, int(sys.argv[3])]
run.evaluate()
run.accumulate()
"""


class Work(NamedTuple):
    """Targets and detections are those of one picture."""

    pictures: int
    targets: int
    detections: int
    classes: int
    limit: int


WORK = {
    "1,000 targets a picture": Work(40, 1000, 1500, 1, 2000),
    "like COCO's validation set": Work(5000, 7, 100, 80, 100),
    "1,200 classes": Work(400, 12, 100, 1200, 100),
}


def write_pair(found: Path, known: Path, work: Work) -> None:
    rng = np.random.default_rng(0)
    annotations, results = [], []
    for picture in range(1, work.pictures + 1):
        boxes = rng.uniform([0, 0, 15, 15], [2000, 2000, 130, 130], (work.targets, 4)).round(2)
        labels = rng.integers(1, work.classes + 1, work.targets)
        owners = np.arange(work.detections) % work.targets
        scores = rng.random(work.detections) ** (1 + np.arange(work.detections) // work.targets)
        noise = rng.normal(0, 0.05, (work.detections, 4)) * boxes[owners][:, [2, 3, 2, 3]]
        annotations += [
            {"image_id": picture, "category_id": label, "bbox": box, "area": box[2] * box[3]}
            for label, box in zip(labels.tolist(), boxes.tolist(), strict=True)
        ]
        columns = labels[owners], (boxes[owners] + noise).round(2), scores.round(5)
        results += [
            {"image_id": picture, "category_id": label, "bbox": box, "score": score}
            for label, box, score in zip(*(each.tolist() for each in columns), strict=True)
        ]
    size = {"width": 2200, "height": 2200}
    truth = {
        "info": {},
        "images": [{"id": n, "file_name": f"{n}.jpg"} | size for n in range(1, work.pictures + 1)],
        "categories": [{"id": n, "name": f"class {n}"} for n in range(1, work.classes + 1)],
        "annotations": [row | {"id": n, "iscrowd": 0} for n, row in enumerate(annotations, 1)],
    }
    found.write_text(json.dumps(results))
    known.write_text(json.dumps(truth))


def rows(_: Sources) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        found, known = Path(folder, "detections.json"), Path(folder, "truth.json")
        for name, work in WORK.items():
            run_apart(write_pair, found, known, work)
            ours = best_of_two("-m", "boxsieve", "eval", found, "--truth", known)
            theirs = best_of_two("-c", PEER, found, known, work.limit)
            title = f"{work.pictures * work.detections:,} detections, {name}"
            yield cost_row(title, ours, "hotcoco", theirs)
