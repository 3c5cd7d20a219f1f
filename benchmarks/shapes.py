"""Rotated boxes and masks beside other libraries."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
import powerboxes
import supervision
import ultrafast_pycocotools.mask
from pycocotools import mask as coco
from scenes import ROTATED_SET, Scene, Sources, generated
from timing import Row, Work, in_turn, race
from tuned import tuned_contenders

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
            "powerboxes: tree": partial(powerboxes.rtree_rotated_nms, boxes, scores, IOU, 0.0),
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


def rows(sources: Sources) -> Iterator[Row]:
    cv2.setNumThreads(1)
    if sources.is_shared(ROTATED_SET):
        scenes = sources.scenes(ROTATED_SET)
        peers = rotated_nms(scenes)
        plain = race(f"rotated `nms`, {ROTATED_SET}", peers.pop("boxsieve"), peers, len(scenes))
        yield plain
        peers = {name: work for name, work in peers.items() if name.startswith(plain.peer)}
        for title, work in tuned_contenders(sources, ROTATED_SET).items():
            row = race(f"{title}, {ROTATED_SET}", work, peers, len(scenes))
            yield row._replace(peer=f"{row.peer}, hard NMS")
    for count in (2000, 20_000):
        peers = rotated_nms([long_parallel(count)])
        yield race(f"rotated `nms`, {count:,} long parallel boxes", peers.pop("boxsieve"), peers)
    scene = long_parallel(2000)
    boxes = in_degrees(scene)
    ours = partial(boxsieve.box_iou, scene.boxes, scene.boxes, geometry="rotated")
    theirs = partial(powerboxes.rotated_iou_distance, boxes, boxes)
    yield race("rotated `box_iou`, 2,000 × 2,000", ours, {"powerboxes": theirs})
    for count in (100, 300):
        scene, masks = ellipses(count)
        found = supervision.Detections(scene.boxes, mask=masks, confidence=scene.scores)
        ours = partial(boxsieve.mask_nms, masks, scene.scores, IOU)
        theirs = partial(found.with_nms, IOU, class_agnostic=True)
        yield race(f"`mask_nms`, {count} dense masks of 640 × 640", ours, {"supervision": theirs})
    records = coco.encode(np.asfortranarray(masks.transpose(1, 2, 0), np.uint8))
    pairs = records, records, [0] * len(records)
    peers = {
        "pycocotools' IoU alone": partial(coco.iou, *pairs),
        "ultrafast-pycocotools' IoU alone": partial(ultrafast_pycocotools.mask.iou, *pairs),
    }
    ours = partial(boxsieve.mask_nms, records, scene.scores, IOU)
    yield race(f"`mask_nms`, {len(records)} masks as RLE", ours, peers)
