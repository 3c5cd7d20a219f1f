"""Weighted-NMS: each kept box becomes the mean of the boxes that it suppresses."""

from dataclasses import dataclass
from typing import ClassVar

from boxsieve.backends.native import run
from boxsieve.backends.steps import (
    DETECTIONS,
    NOT_NEGATIVE,
    Method,
    Step,
)
from boxsieve.boxes.arrays import Array
from boxsieve.boxes.detections import Detections
from boxsieve.suppress import common
from boxsieve.suppress.plans import plan_for
from boxsieve.suppress.settings import (
    PerClassLike,
)
from boxsieve.suppress.stage import PerClassValue, Suppression


@dataclass(frozen=True)
class WeightedNMS(Suppression):
    """Hard NMS, and each kept box becomes the mean of its group."""

    name: ClassVar[str] = "weighted"

    iou_threshold: PerClassValue = common.iou_threshold()

    def steps(self) -> tuple[Step, ...]:
        settings = self.iou_threshold, 1.0
        return (Step(Method.WEIGHTED, settings, 0, self.across_classes, score_range=NOT_NEGATIVE),)


def weighted_nms(
    boxes: Array,
    scores: Array,
    iou_threshold: PerClassLike = 0.5,
    *,
    labels: Array = None,
    score_threshold: PerClassLike | None = None,
    top_k: int | None = None,
    max_output: int | None = None,
    across_classes: bool = False,
) -> Detections:
    """Keep the rows that ``nms`` keeps, and move each to the mean of its group.

    A group is a kept box and those that it suppresses, each weighted by its score times its IoU
    with the kept box. Scores don't change, and none may be negative.

    Example:
        >>> weighted_nms([[0, 0, 10, 10], [0, 0, 10, 8]], [0.8, 0.25]).boxes.round(2).tolist()
        [[0.0, 0.0, 10.0, 9.6]]
    """
    plan = plan_for(WeightedNMS, score_threshold, top_k, max_output, across_classes, iou_threshold)
    return Detections(*run(plan, DETECTIONS, boxes, scores, labels))
