"""Input that the kernels were not written around, and the small functions."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import powerboxes
import torch
import torchvision
from peers import IOU, checked_hard_nms
from scenes import Scene, Sources, generated
from timing import Row, in_turn, race

import boxsieve

COUNT, PICTURES = 2000, 4


def unusual(seed: int) -> dict[str, Scene]:
    random, usual = np.random.default_rng(seed), generated(1, COUNT, 1, seed)[0]
    halves = random.uniform(1, 1000, (COUNT, 2))
    tops = random.uniform(0, 1000, (COUNT, 1))
    strips = tops * [0, 1, 0, 1] + [0, 0, 1000, 2]
    strips[::2] = strips[::2][:, [1, 0, 3, 2]]
    return {
        "of 1,200 classes": usual._replace(labels=random.integers(1200, size=COUNT)),
        "as float64": Scene(np.float64(usual.boxes), np.float64(usual.scores), None),
        "as int32": usual._replace(boxes=np.int32(usual.boxes)),
        "with 10 different scores": usual._replace(scores=np.ceil(usual.scores * 10) / 10),
        "around one centre": usual._replace(boxes=np.float32(np.hstack([-halves, halves]))),
        "thin and crossed": usual._replace(boxes=np.float32(strips)),
    }


def hard_nms(title: str, scenes: list[Scene], iou: float = IOU, check: bool = True) -> Row:
    ours = in_turn([partial(boxsieve.nms, b, s, iou, labels=c) for b, s, c in scenes])
    return race(f"`nms`, {title}", ours, checked_hard_nms(scenes, iou, check), len(scenes), 0.04)


def rows(_: Sources) -> Iterator[Row]:
    for count in 5, 50:
        yield hard_nms(f"{count} boxes", generated(100, count, 1))
    tensors = [tuple(map(torch.from_numpy, scene[:2])) for scene in generated(100, 50, 1)]
    ours, theirs = (
        in_turn([partial(nms, *each, IOU) for each in tensors])
        for nms in (boxsieve.nms, torchvision.ops.nms)
    )
    yield race("`nms`, 50 boxes as CPU tensors", ours, {"torchvision": theirs}, len(tensors))
    pictures = [unusual(seed) for seed in range(PICTURES)]
    for kind in pictures[0]:
        # Peers break ties in other ways.
        scenes = [each[kind] for each in pictures]
        yield hard_nms(f"{COUNT:,} boxes {kind}", scenes, check="scores" not in kind)
    for iou in 0.01, 0.99:
        yield hard_nms(f"{COUNT:,} boxes at IoU {iou}", generated(PICTURES, COUNT, 1), iou)

    boxes = generated(1, COUNT, 1)[0].boxes
    tensor = torch.from_numpy(boxes)
    peers = {
        "powerboxes": partial(powerboxes.iou_distance, boxes, boxes),
        "torchvision": partial(torchvision.ops.box_iou, tensor, tensor),
    }
    yield race(f"`box_iou`, {COUNT:,} × {COUNT:,}", partial(boxsieve.box_iou, boxes, boxes), peers)
    ours, theirs = (
        partial(library.box_convert, boxes, "xyxy", "cxcywh") for library in (boxsieve, powerboxes)
    )
    yield race(f"`box_convert`, {COUNT:,} boxes", ours, {"powerboxes, with no checks": theirs})
