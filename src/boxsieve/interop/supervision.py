"""Conversions to and from supervision's ``Detections``."""

from typing import Any

import numpy as np

from boxsieve.boxes.arrays import to_numpy
from boxsieve.boxes.detections import Detections


def from_supervision(detections: Any) -> Detections:
    """The boxes, scores and labels of an ``sv.Detections``, in its own order."""
    count = len(detections)
    if count and detections.confidence is None:
        raise ValueError("these detections have no confidence, and suppression needs scores")
    labels = np.zeros(count) if detections.class_id is None else detections.class_id
    scores = np.zeros(0, np.float32) if detections.confidence is None else detections.confidence
    return Detections(detections.xyxy, scores, labels.astype(np.int64), np.arange(count))


def to_supervision(detections: Detections, source: Any = None) -> Any:
    """An ``sv.Detections``.

    Args:
        source: The ``sv.Detections`` that the candidates came from. Its masks, tracker ids and
            other data then follow their boxes.
    """
    boxes, scores = to_numpy(detections.boxes, "boxes"), to_numpy(detections.scores, "scores")
    labels = to_numpy(detections.labels, "labels")
    if source is None:
        import supervision

        return supervision.Detections(xyxy=boxes, confidence=scores, class_id=labels)
    if not len(source):
        return source
    chosen = source[to_numpy(detections.indices, "indices")]
    chosen.xyxy, chosen.confidence = boxes, scores
    return chosen
