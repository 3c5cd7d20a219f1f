"""Time ``boxsieve eval`` beside hotcoco and pycocotools, from the files to the printed AP.

    python benchmarks/evaluation.py [--peers hotcoco pycocotools]

Each measurement is a new process. The peers compute COCO's usual summary, with the same limit of
detections, and ours the kinds of error too. Needs Linux or macOS.
"""

import argparse
import json
import multiprocessing
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from files import measure
from timing import print_table

IMPORTS = {
    "hotcoco": "from hotcoco import COCO, COCOeval",
    "pycocotools": "from pycocotools.coco import COCO; from pycocotools.cocoeval import COCOeval",
}
PEER = """
import sys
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
    "crowds": Work(100, 1000, 1500, 1, 2000),
    "like COCO's validation set": Work(5000, 7, 100, 80, 100),
    "many classes": Work(400, 12, 100, 1200, 100),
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peers", nargs="*", choices=IMPORTS, default=["hotcoco"])
    peers = parser.parse_args().peers
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        found, known = Path(folder, "detections.json"), Path(folder, "truth.json")
        for name, work in WORK.items():
            # A child's peak memory starts at its parent's, so this process has to stay small.
            writer = multiprocessing.Process(target=write_pair, args=(found, known, work))
            writer.start()
            writer.join()
            costs = [measure("-m", "boxsieve", "eval", found, "--truth", known)]
            costs += [measure("-c", IMPORTS[p] + PEER, found, known, work.limit) for p in peers]
            sizes = work.pictures * np.array([1, work.targets, work.detections])
            rows.append(
                [name, *(f"{size:,}" for size in (*sizes, work.classes))]
                + [f"{c.seconds:.2f} s ({c.cpu_seconds:.2f}), {c.megabytes:,.0f} MB" for c in costs]
            )
    header = ["input", "pictures", "targets", "detections", "classes", "boxsieve", *peers]
    print_table("Time (CPU time) and peak memory", header, rows)


if __name__ == "__main__":
    main()
