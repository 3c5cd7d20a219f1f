"""A raw YOLOv8 output that holds given candidates, and torch's way to decode it."""

import numpy as np
import torch
import torchvision

import boxsieve

ANCHORS, CLASSES = 8400, 80


def yolov8_output(boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """The candidates on random anchors, among scores below 0.001."""
    random = np.random.default_rng(0)
    output = random.uniform(0, 1e-4, (4 + CLASSES, ANCHORS)).astype(np.float32)
    anchors = random.permutation(ANCHORS)[: len(boxes)]
    used = slice(len(anchors))
    output[:4, anchors] = boxsieve.box_convert(boxes[used], "xyxy", "cxcywh").T
    output[4 + (0 if labels is None else labels[used] % CLASSES), anchors] = scores[used]
    return output[None]


def by_torch(head: torch.Tensor, threshold: float) -> torch.Tensor:
    """One picture's kept boxes. Filtering by ``amax`` first is torch's quickest way."""
    rows = head.T[head[4:].amax(0) > threshold].float()
    scores, labels = rows[:, 4:].max(1)
    boxes = torchvision.ops.box_convert(rows[:, :4], "cxcywh", "xyxy")
    return boxes[torchvision.ops.batched_nms(boxes, scores, labels, 0.5)]
