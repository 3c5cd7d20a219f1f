"""Soft-NMS: lower the scores of overlapping boxes instead of dropping them."""

from dataclasses import dataclass

from numpy import ndarray

from boxsieve.backends.native import run
from boxsieve.backends.steps import DECAYS, NOT_NEGATIVE, SCORES, Method, Step
from boxsieve.boxes.arrays import Array
from boxsieve.boxes.columns import Geometry
from boxsieve.suppress import common
from boxsieve.suppress.plans import plan_for
from boxsieve.suppress.settings import ClassGroupsLike, PerClassLike, checked_choice, number
from boxsieve.suppress.stage import PerClassValue, Suppression
from boxsieve.suppress.tracing import TRACED, is_traced


@dataclass(frozen=True)
class SoftNMS(Suppression):
    """Take the best current score, decay the boxes that overlap it, repeat."""

    name = "soft"
    title = "Soft-NMS"
    summary = "lowers the scores of boxes that overlap a better one."

    decay: str = common.decay()
    sigma: PerClassValue = common.sigma(0.5)
    iou_threshold: PerClassValue = number(
        0.3, "The linear decay applies above this IoU.", (0, 1), (0.0, 0.8)
    )
    score_threshold: PerClassValue = common.decayed_score_threshold()

    @property
    def idle_settings(self) -> tuple[str, ...]:
        return ("iou_threshold",) if self.decay == "gaussian" else ("sigma",)

    @property
    def uses_areas_only(self) -> bool:
        return True

    def class_steps(self) -> tuple[Step, ...]:
        settings = self.sigma, self.iou_threshold, self.score_threshold
        decay = DECAYS.index(self.decay)
        return (Step(Method.SOFT, settings, decay, score_range=NOT_NEGATIVE),)


def soft_nms(
    boxes: Array,
    scores: Array,
    *,
    method: str = "gaussian",
    sigma: PerClassLike = 0.5,
    iou_threshold: PerClassLike = 0.3,
    score_threshold: PerClassLike | None = 0.001,
    labels: Array = None,
    top_k: int | None = None,
    max_output: int | None = None,
    across_classes: bool = False,
    class_groups: ClassGroupsLike = None,
    geometry: Geometry = "upright",
) -> tuple[Array, Array]:
    """Soft-NMS (Bodla et al. 2017). Arguments not listed here are those of ``nms``.

    Args:
        scores: ``(N,)``, none negative.
        method: With u the IoU, ``"gaussian"`` multiplies a score by ``exp(-u**2 / sigma)``, and
            ``"linear"`` by ``1 - u`` where u is above ``iou_threshold``.
        sigma: TensorFlow's ``soft_nms_sigma`` is half of this one.
        score_threshold: A box goes once its score is no longer above this. None keeps all.

    Returns:
        The rows of the kept boxes and their decayed scores, highest first.

    Example:
        >>> keep, scores = soft_nms([[0, 0, 10, 10], [0, 0, 10, 5]], [0.9, 0.8])
        >>> keep.tolist(), scores.round(4).tolist()
        ([0, 1], [0.9, 0.4852])
    """
    if type(boxes) is not ndarray and is_traced():
        return TRACED["soft_nms"](
            boxes,
            scores,
            method,
            sigma,
            iou_threshold,
            score_threshold,
            labels,
            top_k,
            max_output,
            across_classes,
            class_groups,
            geometry,
        )
    if method not in DECAYS:
        method = checked_choice(method, DECAYS, "method")
    floor = common.score_floor(score_threshold)
    plan = plan_for(
        SoftNMS,
        geometry,
        None,
        top_k,
        max_output,
        across_classes,
        class_groups,
        method,
        sigma,
        iou_threshold,
        floor,
    )
    return run(plan, SCORES, (boxes, scores, labels))
