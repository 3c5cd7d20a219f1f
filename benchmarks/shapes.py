"""Rotated boxes and masks beside other libraries, on one thread.

python benchmarks/shapes.py [CANDIDATES WITH "rbox"]
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import powerboxes
import supervision
import ultrafast_pycocotools.mask
from pycocotools import mask as coco
from scenes import Scene, generated, read_scenes
from timing import Contest, Work, beside_fastest, in_turn, machine

import boxsieve

IOU = 0.5


def long_parallel(count: int, seed: int = 0) -> Scene:
    """Ships at a quay: rows of long boxes at about 40 degrees, whose bounds overlap widely."""
    random = np.random.default_rng(seed)
    owner = random.integers(count // 8, size=count)
    along, across = np.divmod(owner, int(np.sqrt(count)))
    noise = random.normal(0, [6, 1.5, 8, 1.5, 0.015], (count, 5))
    centres = (along * 130 + noise[:, 0] + 1j * (across * 18 + noise[:, 1])) * np.exp(0.7j)
    boxes = np.c_[centres.real, centres.imag, noise[:, 2:] + [120, 15, 0.7]]
    return Scene(boxes.astype(np.float32), random.random(count, np.float32), None)


def in_degrees(scene: Scene) -> np.ndarray:
    """With each class moved away from the others."""
    boxes = scene.boxes * np.array([1, 1, 1, 1, 180 / np.pi])
    if scene.labels is not None:
        boxes[:, 0] += scene.labels * 4 * np.abs(scene.boxes).max()
    return boxes


def rotated_nms(scenes: list[Scene]) -> dict[str, Work]:
    calls: dict[str, list[Work]] = {}
    for scene in scenes:
        boxes, scores = in_degrees(scene), scene.scores.astype(np.float64)
        forms = {
            "boxsieve": partial(
                boxsieve.nms, *scene[:2], IOU, labels=scene.labels, geometry="rotated"
            ),
            "powerboxes, tree": partial(powerboxes.rtree_rotated_nms, boxes, scores, IOU, 0.0),
        }
        if len(boxes) <= 2000:
            rectangles = [((x, y), (w, h), angle) for x, y, w, h, angle in boxes.tolist()]
            forms["powerboxes"] = partial(powerboxes.rotated_nms, boxes, scores, IOU, 0.0)
            forms["OpenCV"] = partial(cv2.dnn.NMSBoxesRotated, rectangles, scene.scores, 0.0, IOU)
        for name, call in forms.items():
            calls.setdefault(name, []).append(call)
    return {name: in_turn(each) for name, each in calls.items() if len(each) == len(scenes)}


def ellipses(count: int) -> tuple[Scene, np.ndarray]:
    """A mask of 640 x 640 inside each of a detector's boxes."""
    scene = generated(1, count, 1)[0]
    centres = (scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2
    halves = scene.boxes[:, 2:] - scene.boxes[:, :2]
    masks = np.zeros((count, 640, 640), np.uint8)
    for mask, centre, half in zip(masks, centres.astype(int), halves.astype(int), strict=True):
        cv2.ellipse(mask, centre.tolist(), half.tolist(), 0, 0, 360, 1, -1)
    return scene, masks.view(bool)


def contests(candidates: Path | None) -> Iterator[Contest]:
    """Each one's title, its contenders, and how many pictures they go through."""
    if candidates:
        scenes = read_scenes(candidates, "rotated")
        yield f"rotated NMS on {candidates.parent.name}", rotated_nms(scenes), len(scenes)
    for count in (2000, 20_000):
        scenes = [long_parallel(count)]
        yield f"rotated NMS, {count:,} long parallel boxes", rotated_nms(scenes), len(scenes)
    scene = long_parallel(2000)
    boxes = in_degrees(scene)
    pairwise = {
        "boxsieve": partial(boxsieve.box_iou, scene.boxes, scene.boxes, geometry="rotated"),
        "powerboxes": partial(powerboxes.rotated_iou_distance, boxes, boxes),
    }
    yield "rotated IoU, 2,000 × 2,000", pairwise, 1
    for count in (100, 300):
        scene, masks = ellipses(count)
        theirs = supervision.Detections(scene.boxes, mask=masks, confidence=scene.scores)
        dense = {
            "boxsieve": partial(boxsieve.mask_nms, masks, scene.scores, IOU),
            "supervision": partial(theirs.with_nms, IOU, class_agnostic=True),
        }
        yield f"mask NMS, {count} dense masks of 640 × 640", dense, 1
    records = coco.encode(np.asfortranarray(masks.transpose(1, 2, 0), np.uint8))
    pairs = records, records, [0] * len(records)
    from_runs = {
        "boxsieve": partial(boxsieve.mask_nms, records, scene.scores, IOU),
        "pycocotools' IoU alone": partial(coco.iou, *pairs),
        "ultrafast-pycocotools' IoU alone": partial(ultrafast_pycocotools.mask.iou, *pairs),
    }
    yield f"mask NMS, {len(records)} masks as RLE", from_runs, 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidates", nargs="?", type=Path)
    cv2.setNumThreads(1)
    print(machine())
    beside_fastest("Rotated boxes and masks", contests(parser.parse_args().candidates))


if __name__ == "__main__":
    main()
