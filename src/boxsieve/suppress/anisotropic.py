"""Anisotropic NMS: remove the ghosts that line up along the body a target is part of."""

from dataclasses import dataclass
from typing import Any

from numpy import ndarray

from boxsieve import _core
from boxsieve.backends.native import run
from boxsieve.backends.steps import DIRECTIONS, ESTIMATORS, INDICES, NOT_NEGATIVE, Method, Step
from boxsieve.boxes.arrays import Array, device_of, plain, uncompiled, working_type
from boxsieve.boxes.checks import box_rows, checked_boxes, image_array
from boxsieve.boxes.columns import Geometry
from boxsieve.boxes.transfer import to_device
from boxsieve.suppress import common
from boxsieve.suppress.hard import HardNMS
from boxsieve.suppress.plans import plan_for
from boxsieve.suppress.settings import (
    ClassGroupsLike,
    PerClassLike,
    checked_choice,
    number,
    setting,
    values_of,
)
from boxsieve.suppress.stage import PerClassValue, Suppression
from boxsieve.suppress.tracing import TRACED, is_traced

_AXIS_LIMITS = (0.0, 1e6)


@dataclass(frozen=True)
class AnisotropicNMS(Suppression):
    """Hard NMS, then drop weaker boxes inside an ellipse that lies along the target's body."""

    name = "anisotropic"
    title = "Anisotropic NMS"
    summary = "drops duplicates, then weak boxes in an ellipse."

    iou_threshold: PerClassValue = common.iou_threshold()
    along: PerClassValue = number(
        8.0, "The ellipse's half-length, in long sides of the box.", _AXIS_LIMITS, (1, 20), log=True
    )
    across: PerClassValue = number(
        2.0,
        "The ellipse's half-width, in short sides of the box.",
        _AXIS_LIMITS,
        (0.5, 8),
        log=True,
    )
    max_score_ratio: PerClassValue = number(
        0.3,
        "A box in the ellipse goes if it has at most this share of the score.",
        (0, 1),
        (0.05, 1),
    )
    direction: str = setting(
        "auto",
        "Where the ellipse points: by the picture's structure tensor, its mean gradient angle, the "
        "box's long side or a fixed angle. auto is tensor with a picture, and otherwise box.",
        kind="choice",
        choices=("auto", *DIRECTIONS),
    )
    angle: PerClassValue = number(0.0, "The fixed direction, in radians from +x towards +y.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.direction != "fixed" and any(values_of(self.angle)):
            raise ValueError(f'angle needs the direction "fixed", not "{self.direction}"')

    @property
    def idle_settings(self) -> tuple[str, ...]:
        return () if self.direction == "fixed" else ("angle",)

    def class_steps(self) -> tuple[Step, ...]:
        ellipse = Step(
            Method.ELLIPSE,
            (self.along, self.across, self.max_score_ratio, self.angle),
            DIRECTIONS.index("tensor" if self.direction == "auto" else self.direction),
            needs_image=self.direction in ESTIMATORS,
        )
        if self.max_score_ratio != 1:  # a share of a negative score means nothing
            ellipse = ellipse._replace(score_range=NOT_NEGATIVE)
        return (*HardNMS(self.iou_threshold).steps(), ellipse)


def anisotropic_nms(
    boxes: Array,
    scores: Array,
    iou_threshold: PerClassLike = 0.5,
    *,
    along: PerClassLike = 8.0,
    across: PerClassLike = 2.0,
    max_score_ratio: PerClassLike = 0.3,
    image: Any = None,
    angles: Array = None,
    direction: str = "auto",
    labels: Array = None,
    score_threshold: PerClassLike | None = None,
    top_k: int | None = None,
    max_output: int | None = None,
    across_classes: bool = False,
    class_groups: ClassGroupsLike = None,
    geometry: Geometry = "upright",
) -> Array:
    """Hard NMS, then an ellipse around each kept box that clears weaker boxes of its class.

    A reconstruction of Zhang, Deng and Zhang 2022, doi:10.11772/j.issn.1001-9081.2021040648.
    Arguments not listed here, and the result, are those of ``nms``.

    Args:
        along: The ellipse's half-length, in long sides of the box.
        across: Its half-width, in short sides of the box.
        max_score_ratio: A box whose centre is inside goes if its score is at most this times the
            keeper's. 1.0 is the paper's rule, under which a ghost can remove its target.
        image: The picture that the boxes' coordinates refer to: ``(H, W)``, ``(H, W, C)``, a
            ``(C, H, W)`` tensor or a PIL image.
        angles: The direction in radians from +x towards +y, one for all or one for each box.
            Without it the direction comes from ``image``, and without that from the long side.
        direction: The estimator: ``"tensor"`` or the paper's ``"gradient"``; see
            ``estimate_angles``. ``"auto"`` is the first where there is an image.

    Example:
        >>> boxes = [[0, 0, 30, 10], [100, 0, 130, 10], [0, 100, 30, 110]]
        >>> anisotropic_nms(boxes, [0.9, 0.2, 0.2]).tolist()
        [0, 2]
    """
    if type(boxes) is not ndarray and is_traced():
        return TRACED["anisotropic_nms"](
            boxes,
            scores,
            iou_threshold,
            along,
            across,
            max_score_ratio,
            image,
            angles,
            direction,
            labels,
            score_threshold,
            top_k,
            max_output,
            across_classes,
            class_groups,
            geometry,
        )
    settings = iou_threshold, along, across, max_score_ratio, direction
    plan = plan_for(
        AnisotropicNMS,
        geometry,
        score_threshold,
        top_k,
        max_output,
        across_classes,
        class_groups,
        *settings,
    )
    return run(plan, INDICES, (boxes, scores, labels, image, angles))


@uncompiled
def estimate_angles(image: Any, boxes: Array, direction: str = "tensor") -> Array:
    """The direction of the body under each box, as float64 radians from +x towards +y.

    Args:
        image: As for ``anisotropic_nms``.
        boxes: ``(N, 4)`` in its pixels. One that lies off it gets its long side's direction.
        direction: ``"tensor"`` is the structure tensor of the blurred picture, over three times
            the box. ``"gradient"`` is the paper's mean of the gradient angles of the box's pixels.

    Example:
        >>> import numpy as np
        >>> stripes = np.sin(np.subtract.outer(np.arange(200), np.arange(200)) / 9)
        >>> np.degrees(estimate_angles(stripes, [[80, 80, 120, 120]])).round().tolist()
        [45.0]
    """
    estimator = DIRECTIONS.index(checked_choice(direction, ESTIMATORS, "direction"))
    rows = box_rows(boxes)
    rows = checked_boxes(plain(rows, working_type(rows)))
    return to_device(_core.angles(image_array(image), rows, estimator), device_of(boxes))
