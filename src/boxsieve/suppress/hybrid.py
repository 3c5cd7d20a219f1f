"""DIoU-NMS for the plain duplicates, then Soft-NMS for what is left."""

from dataclasses import dataclass

from numpy import ndarray

from boxsieve.backends.native import run
from boxsieve.backends.steps import SCORES, Step
from boxsieve.boxes.arrays import Array
from boxsieve.boxes.columns import Geometry
from boxsieve.suppress import common
from boxsieve.suppress.diou import DiouNMS
from boxsieve.suppress.plans import plan_for
from boxsieve.suppress.settings import ClassGroupsLike, PerClassLike, number
from boxsieve.suppress.soft import SoftNMS
from boxsieve.suppress.stage import PerClassValue, Suppression
from boxsieve.suppress.tracing import TRACED, is_traced


@dataclass(frozen=True)
class HybridNMS(Suppression):
    """DIoU-NMS at a loose threshold, then Gaussian Soft-NMS."""

    name = "hybrid"
    title = "Hybrid NMS"
    summary = "drops near duplicates, then lowers the scores of other overlaps."

    diou_threshold: PerClassValue = number(
        0.7, "A box goes if its DIoU with a kept one is above this.", (-1, 1), (0.4, 0.95)
    )
    sigma: PerClassValue = common.sigma(0.8)
    score_threshold: PerClassValue = common.decayed_score_threshold()

    def class_steps(self) -> tuple[Step, ...]:
        soft = SoftNMS(sigma=self.sigma, score_threshold=self.score_threshold)
        return DiouNMS(self.diou_threshold).steps() + soft.steps()


def hybrid_nms(
    boxes: Array,
    scores: Array,
    *,
    diou_threshold: PerClassLike = 0.7,
    sigma: PerClassLike = 0.8,
    score_threshold: PerClassLike | None = 0.001,
    labels: Array = None,
    top_k: int | None = None,
    max_output: int | None = None,
    across_classes: bool = False,
    class_groups: ClassGroupsLike = None,
    geometry: Geometry = "upright",
) -> tuple[Array, Array]:
    """``diou_nms``, then Gaussian ``soft_nms`` on its survivors; the result is ``soft_nms``'s.

    Example:
        >>> boxes = [[0, 0, 10, 10], [0, 0, 10, 9], [0, 0, 10, 5]]
        >>> keep, scores = hybrid_nms(boxes, [0.9, 0.85, 0.8])
        >>> keep.tolist(), scores.round(3).tolist()
        ([0, 2], [0.9, 0.585])
    """
    if type(boxes) is not ndarray and is_traced():
        return TRACED["hybrid_nms"](
            boxes,
            scores,
            diou_threshold,
            sigma,
            score_threshold,
            labels,
            top_k,
            max_output,
            across_classes,
            class_groups,
            geometry,
        )
    floor = common.score_floor(score_threshold)
    plan = plan_for(
        HybridNMS,
        geometry,
        None,
        top_k,
        max_output,
        across_classes,
        class_groups,
        diou_threshold,
        sigma,
        floor,
    )
    return run(plan, SCORES, (boxes, scores, labels))
