"""DIoU-NMS: hard NMS that spares boxes whose centres lie apart."""

from dataclasses import dataclass

from numpy import ndarray

from boxsieve.backends.native import run
from boxsieve.backends.steps import INDICES, OVERLAPS, Method, Step
from boxsieve.boxes.arrays import Array
from boxsieve.boxes.columns import Geometry
from boxsieve.suppress.plans import plan_for
from boxsieve.suppress.settings import ClassGroupsLike, PerClassLike, number
from boxsieve.suppress.stage import PerClassValue, Suppression
from boxsieve.suppress.tracing import TRACED, is_traced


@dataclass(frozen=True)
class DiouNMS(Suppression):
    """Hard NMS on IoU minus a penalty for the distance between the centres."""

    name = "diou"
    title = "DIoU-NMS"
    summary = "drops boxes that overlap a better one and lie near its centre."

    threshold: PerClassValue = number(
        0.5, "A box goes if its DIoU with a kept one is above this.", (-1, 1), (0.0, 0.9)
    )
    beta: PerClassValue = number(
        1.0,
        "The power of the distance penalty; a smaller one spares more.",
        (0.01, 100),
        (0.5, 2.0),
    )

    def class_steps(self) -> tuple[Step, ...]:
        overlap = OVERLAPS.index("diou")
        return (Step(Method.HARD, (self.threshold, self.beta), overlap),)


def diou_nms(
    boxes: Array,
    scores: Array,
    threshold: PerClassLike = 0.5,
    *,
    beta: PerClassLike = 1.0,
    labels: Array = None,
    score_threshold: PerClassLike | None = None,
    top_k: int | None = None,
    max_output: int | None = None,
    across_classes: bool = False,
    class_groups: ClassGroupsLike = None,
    geometry: Geometry = "upright",
) -> Array:
    """Hard NMS on ``IoU - R ** beta`` (Zheng et al. 2020).

    R is the squared distance of the centres over the squared diagonal of the enclosing box. A
    negative threshold also removes boxes that are near but don't touch. The other arguments and
    the result are those of ``nms``.

    Example:
        >>> boxes = [[0, 0, 30, 10], [9, 0, 39, 10]]  # IoU 0.54, DIoU 0.49
        >>> diou_nms(boxes, [0.9, 0.8], 0.5).tolist()
        [0, 1]
    """
    if type(boxes) is not ndarray and is_traced():
        return TRACED["diou_nms"](
            boxes,
            scores,
            threshold,
            beta,
            labels,
            score_threshold,
            top_k,
            max_output,
            across_classes,
            class_groups,
            geometry,
        )
    plan = plan_for(
        DiouNMS,
        geometry,
        score_threshold,
        top_k,
        max_output,
        across_classes,
        class_groups,
        threshold,
        beta,
    )
    return run(plan, INDICES, (boxes, scores, labels))
