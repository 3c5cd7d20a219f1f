"""Scenes as each family of models would give them. This imports nothing from the package."""

from typing import Any, NamedTuple

import numpy as np

INPUT = (96, 128)
STRIDES = (8, 16, 32)
ANCHORS = sum((INPUT[0] // stride) * (INPUT[1] // stride) for stride in STRIDES)
CLASSES, POINTS, PROTOTYPES = 3, 17, 32


class Scene(NamedTuple):
    """Raw outputs, and what they stand for in the input's pixels. All have a batch axis."""

    outputs: tuple
    corners: Any
    scores: Any  # (B, N, C)
    angles: Any
    keypoints: Any
    coefficients: Any


def cells():
    """Each anchor's column, row and stride."""
    return np.array(
        [
            (column, row, stride)
            for stride in STRIDES
            for row in range(INPUT[0] // stride)
            for column in range(INPUT[1] // stride)
        ]
    )


def scene(name, pictures=2, seed=0, classes=CLASSES):
    random = np.random.default_rng(seed)
    shape, grid = (pictures, ANCHORS), cells()
    offsets, log_sides = random.uniform(0, 1, (*shape, 2)), random.uniform(0, 2.1, (*shape, 2))
    centres, sides = (grid[:, :2] + offsets) * grid[:, 2:], np.exp(log_sides) * grid[:, 2:]
    centred = np.dstack([centres, sides])
    corners = np.dstack([centres - sides / 2, centres + sides / 2])
    shares = centred / (INPUT[::-1] * 2)
    logits, objectness = random.normal(-3, 2, (*shape, classes)), random.random((*shape, 1))
    chances = 1 / (1 + np.exp(-logits))
    best, labels = chances.max(2, keepdims=True), chances.argmax(2)[..., None]
    only_best = np.where(chances == best, chances, 0)
    angles = random.uniform(-np.pi / 4, 3 * np.pi / 4, (*shape, 1))
    keypoints = random.uniform(0, [INPUT[1], INPUT[0], 1], (*shape, POINTS, 3))
    coefficients = random.normal(size=(*shape, PROTOTYPES))

    family, _, task = name.partition("-")
    extras = {"obb": [angles], "pose": [keypoints.reshape(*shape, -1)], "seg": [coefficients]}
    extra = extras.get(task, [])
    if family in ("yolov5", "yolov7", "yolox"):
        boxes = np.dstack([offsets, log_sides]) if name == "yolox" else centred
        outputs, scores = [np.dstack([boxes, objectness, chances, *extra])], objectness * chances
    elif family in ("yolov8", "yolo26"):
        outputs, scores = [np.dstack([centred, chances, *extra]).transpose(0, 2, 1)], chances
    elif family == "end2end":
        boxes = centred if task == "obb" else corners
        outputs, scores = [np.dstack([boxes, best, labels, *extra])], only_best
    elif name == "detr":
        powers = np.exp(with_background := np.dstack([logits, objectness - 2]))
        outputs, scores = [with_background, shares], (powers / powers.sum(2)[..., None])[..., :-1]
    elif task == "deploy":
        outputs, scores = [labels[..., 0], corners / (INPUT[::-1] * 2), best[..., 0]], only_best
    elif task == "end2end":
        outputs, scores = [np.dstack([shares, best, labels])], only_best
    elif task == "scores":
        outputs, scores = [np.dstack([shares, chances])], chances
    elif family in ("rtdetr", "dfine", "rfdetr"):
        outputs, scores = [logits, shares], chances
    else:
        outputs, scores = [corners, chances], chances
    if task == "seg":
        coarse = random.normal(size=(pictures, PROTOTYPES, INPUT[0] // 16, INPUT[1] // 16))
        outputs.append(coarse.repeat(4, 2).repeat(4, 3))
    outputs = (np.ascontiguousarray(o, np.int64 if o.dtype.kind == "i" else "f4") for o in outputs)
    return Scene(tuple(outputs), corners, scores, angles[..., 0], keypoints, coefficients)
