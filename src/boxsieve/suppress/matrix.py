"""Matrix NMS: decay all scores at once, sparing what a duplicate would decay."""

from dataclasses import dataclass

from numpy import ndarray

from boxsieve.backends.native import run
from boxsieve.backends.steps import DECAYS, NOT_NEGATIVE, SCORES, Method, Step
from boxsieve.boxes.arrays import Array
from boxsieve.boxes.columns import Geometry
from boxsieve.suppress import common
from boxsieve.suppress.plans import plan_for
from boxsieve.suppress.settings import ClassGroupsLike, PerClassLike, checked_choice
from boxsieve.suppress.stage import PerClassValue, Suppression
from boxsieve.suppress.tracing import TRACED, is_traced


@dataclass(frozen=True)
class MatrixNMS(Suppression):
    """Decay each score by its worst overlap with a better box that is itself no duplicate."""

    name = "matrix"
    title = "Matrix NMS"
    summary = "lowers the scores of boxes that overlap a better one."

    decay: str = common.decay()
    sigma: PerClassValue = common.sigma(0.5)
    score_threshold: PerClassValue = common.decayed_score_threshold()

    @property
    def idle_settings(self) -> tuple[str, ...]:
        return ("sigma",) if self.decay == "linear" else ()

    @property
    def uses_areas_only(self) -> bool:
        return True

    def class_steps(self) -> tuple[Step, ...]:
        settings = self.sigma, self.score_threshold
        decay = DECAYS.index(self.decay)
        return (Step(Method.MATRIX, settings, decay, score_range=NOT_NEGATIVE),)


def matrix_nms(
    boxes: Array,
    scores: Array,
    *,
    method: str = "gaussian",
    sigma: PerClassLike = 0.5,
    score_threshold: PerClassLike | None = 0.001,
    labels: Array = None,
    top_k: int | None = None,
    max_output: int | None = None,
    across_classes: bool = False,
    class_groups: ClassGroupsLike = None,
    geometry: Geometry = "upright",
) -> tuple[Array, Array]:
    """Matrix NMS (Wang et al. 2020) in linear memory. Arguments and result are ``soft_nms``'s.

    With u the IoU of a box with a better one, and c that one's own largest IoU with a better box,
    the score is multiplied by the least ``exp(-(u**2 - c**2) / sigma)`` or, if ``method`` is
    ``"linear"``, the least ``(1 - u) / (1 - c)``.

    Example:
        >>> keep, scores = matrix_nms([[0, 0, 10, 10], [0, 0, 10, 5]], [0.9, 0.8], method="linear")
        >>> keep.tolist(), scores.tolist()
        ([0, 1], [0.9, 0.4])
    """
    if type(boxes) is not ndarray and is_traced():
        return TRACED["matrix_nms"](
            boxes,
            scores,
            method,
            sigma,
            score_threshold,
            labels,
            top_k,
            max_output,
            across_classes,
            class_groups,
            geometry,
        )
    method, floor = checked_choice(method, DECAYS, "method"), common.score_floor(score_threshold)
    plan = plan_for(
        MatrixNMS,
        geometry,
        None,
        top_k,
        max_output,
        across_classes,
        class_groups,
        method,
        sigma,
        floor,
    )
    return run(plan, SCORES, (boxes, scores, labels))
