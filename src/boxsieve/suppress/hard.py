"""Hard NMS: take the best box, drop those that overlap it too much, repeat."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from numpy import ndarray

from boxsieve.backends.native import run
from boxsieve.backends.steps import INDICES, OVERLAPS, Method, Plan, Step
from boxsieve.boxes.arrays import Array
from boxsieve.boxes.columns import Geometry
from boxsieve.suppress.plans import plan_for
from boxsieve.suppress.settings import ClassGroupsLike, PerClassLike, number, setting, values_of
from boxsieve.suppress.stage import PerClassValue, Suppression
from boxsieve.suppress.tracing import TRACED, is_traced


@dataclass(frozen=True)
class HardNMS(Suppression):
    """Drop the boxes that overlap a better, kept box above a threshold."""

    name = "hard"
    title = "Hard NMS"
    summary = "drops boxes that overlap a better one."

    iou_threshold: PerClassValue = number(
        0.5, "A box goes if its overlap with a kept one is above this.", (-1, 1), (0.2, 0.9)
    )
    overlap: str = setting("iou", "The measure of overlap.", kind="choice", choices=OVERLAPS)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.overlap in ("iou", "ios") and (least := min(values_of(self.iou_threshold))) < 0:
            raise ValueError(f"iou_threshold must be a number from 0 to 1, not {least!r}")

    @property
    def uses_areas_only(self) -> bool:
        return self.overlap not in ("diou", "ciou")

    def class_steps(self) -> tuple[Step, ...]:
        overlap = OVERLAPS.index(self.overlap)
        return (Step(Method.HARD, (self.iou_threshold, 1.0), overlap),)


def nms(
    boxes: Array,
    scores: Array,
    iou_threshold: PerClassLike = 0.5,
    *,
    labels: Array = None,
    overlap: str = "iou",
    score_threshold: PerClassLike | None = None,
    top_k: int | None = None,
    max_output: int | None = None,
    across_classes: bool = False,
    class_groups: ClassGroupsLike = None,
    geometry: Geometry = "upright",
) -> Array:
    """Hard non-maximum suppression.

    Args:
        boxes: ``(N, 4)`` as ``x1, y1, x2, y2``: an array, a tensor or lists.
        scores: ``(N,)``. Of equal scores, the lower row wins.
        iou_threshold: A box goes if its overlap with a kept box is *above* this. One number, a
            list with class 0 first, or ``{class id: number, "default": number}``.
        labels: ``(N,)`` class ids. Only boxes of one class suppress each other.
        overlap: ``"iou"``, ``"giou"``, ``"diou"``, ``"ciou"``, or ``"ios"``, the intersection over
            the smaller area, which removes nested boxes.
        score_threshold: Only boxes with a score *above* this take part.
        top_k: Only this many of the best boxes take part.
        max_output: At most this many are returned.
        across_classes: Let boxes of different classes suppress each other too
            (class-agnostic NMS).
        class_groups: Lists of class ids that suppress each other, such as ``[[2, 5, 7]]`` for
            car, bus and truck. Other classes suppress only their own.
        geometry: ``"rotated"`` takes ``(N, 5)`` boxes as ``cx, cy, w, h, angle``, in radians from
            +x towards +y. ``"mask"`` takes masks in their place, as ``mask_nms`` does.

    Returns:
        The int64 rows of the kept boxes, best first; a tensor on their device if they are one.

    Example:
        >>> nms([[0, 0, 10, 10], [1, 1, 11, 11], [50, 50, 60, 60]], [0.8, 0.9, 0.7]).tolist()
        [1, 2]
    """
    if type(boxes) is not ndarray and is_traced():
        return TRACED["nms"](
            boxes,
            scores,
            iou_threshold,
            labels,
            overlap,
            score_threshold,
            top_k,
            max_output,
            across_classes,
            class_groups,
            geometry,
        )
    if (
        type(iou_threshold) is float
        and score_threshold is top_k is max_output is class_groups is None
        and across_classes is False
        and overlap == "iou"
        and geometry == "upright"
    ):
        return run(_plain_plan(iou_threshold), INDICES, (boxes, scores, labels))
    plan = plan_for(
        HardNMS,
        geometry,
        score_threshold,
        top_k,
        max_output,
        across_classes,
        class_groups,
        iou_threshold,
        overlap,
    )
    return run(plan, INDICES, (boxes, scores, labels))


def batched_nms(boxes: Array, scores: Array, idxs: Array, iou_threshold: PerClassLike) -> Array:
    """``nms`` within each class of ``idxs``, with torchvision's order of arguments.

    Example:
        >>> batched_nms([[0, 0, 10, 10]] * 3, [0.9, 0.8, 0.7], [0, 0, 1], 0.5).tolist()
        [0, 2]
    """
    return nms(boxes, scores, iou_threshold, labels=idxs)


def mask_nms(
    masks: Any,
    scores: Array,
    iou_threshold: PerClassLike = 0.5,
    labels: Array = None,
    overlap: str = "iou",
    *,
    score_threshold: PerClassLike | None = None,
    top_k: int | None = None,
    max_output: int | None = None,
    across_classes: bool = False,
    class_groups: ClassGroupsLike = None,
) -> Array:
    """``nms`` by the overlap of instance masks, counted in pixels.

    Args:
        masks: ``(N, H, W)`` flags, floats of 0 and 1, or integers of which all but 0 are inside,
            as an array or a tensor. Or a list of COCO's RLE,
            ``{"size": [height, width], "counts": ...}``.

    Example:
        >>> mask_nms([[[1, 1, 1, 0]], [[0, 1, 1, 0]], [[0, 0, 1, 1]]], [0.9, 0.8, 0.7]).tolist()
        [0, 2]
    """
    options = score_threshold, top_k, max_output, across_classes, class_groups
    plan = plan_for(HardNMS, "mask", *options, iou_threshold, overlap)
    return run(plan, INDICES, (masks, scores, labels))


@lru_cache(maxsize=64)
def _plain_plan(iou_threshold: float) -> Plan:
    """For the commonest call. On a small picture, ``plan_for`` would take a tenth of its time."""
    return Plan(HardNMS(iou_threshold).steps())
