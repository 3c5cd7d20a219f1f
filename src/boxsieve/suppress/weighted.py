"""Weighted-NMS: each kept box becomes the mean of the boxes that it suppresses."""

from dataclasses import dataclass

from boxsieve.backends.native import run
from boxsieve.backends.steps import DETECTIONS, NOT_NEGATIVE, Method, Step
from boxsieve.boxes.arrays import Array
from boxsieve.boxes.columns import Geometry
from boxsieve.boxes.detections import Detections
from boxsieve.suppress import common
from boxsieve.suppress.plans import plan_for
from boxsieve.suppress.settings import ClassGroupsLike, PerClassLike
from boxsieve.suppress.stage import BOXES_ONLY, PerClassValue, Suppression


@dataclass(frozen=True)
class WeightedNMS(Suppression):
    """Hard NMS, and each kept box becomes the mean of its group."""

    name = "weighted"
    title = "Weighted NMS"
    summary = "merges each box with its duplicates."

    iou_threshold: PerClassValue = common.iou_threshold()

    @property
    def geometries(self) -> tuple[str, ...]:
        return BOXES_ONLY

    @property
    def uses_areas_only(self) -> bool:
        return True

    def class_steps(self) -> tuple[Step, ...]:
        settings = self.iou_threshold, 1.0
        return (Step(Method.WEIGHTED, settings, score_range=NOT_NEGATIVE),)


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
    class_groups: ClassGroupsLike = None,
    geometry: Geometry = "upright",
) -> Detections:
    """Keep the rows that ``nms`` keeps, and move each to the mean of its group.

    A group is a kept box and those that it suppresses, each weighted by its score times its IoU
    with the kept box. Scores don't change, and none may be negative.

    Example:
        >>> weighted_nms([[0, 0, 10, 10], [0, 0, 10, 8]], [0.8, 0.25]).boxes.round(2).tolist()
        [[0.0, 0.0, 10.0, 9.6]]
    """
    plan = plan_for(
        WeightedNMS,
        geometry,
        score_threshold,
        top_k,
        max_output,
        across_classes,
        class_groups,
        iou_threshold,
    )
    return Detections(*run(plan, DETECTIONS, (boxes, scores, labels)))
