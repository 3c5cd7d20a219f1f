"""Weighted boxes fusion: one set of boxes from several models'."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from boxsieve.backends.inputs import Inputs, converted
from boxsieve.backends.native import run_converted
from boxsieve.backends.steps import DETECTIONS, Method, Step
from boxsieve.boxes.arrays import Array, device_of, uncompiled, working_type
from boxsieve.boxes.checks import CERTAIN, box_rows, check_scores, checked_boxes, column, id_column
from boxsieve.boxes.columns import Geometry
from boxsieve.boxes.detections import Detections
from boxsieve.boxes.transfer import to_device
from boxsieve.suppress.plans import frozen, plan_for
from boxsieve.suppress.settings import ClassGroupsLike, PerClassLike, number, setting
from boxsieve.suppress.stage import BOXES_ONLY, PerClassValue, Suppression


@dataclass(frozen=True)
class FuseBoxes(Suppression):
    """Merge several models' boxes, and lower the scores of those that few models found."""

    name = "fuse"
    title = "Box fusion"
    summary = "merges overlapping boxes."

    iou_threshold: PerClassValue = number(
        0.55,
        "A box joins the fused box that it overlaps most, if above this IoU.",
        (0, 1),
        (0.3, 0.9),
    )
    weights: Any = setting(None, "A weight for each model.", kind="numbers", limits=(0, 1e12))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None and not any(self.weights):
            raise ValueError("weights must have a number above 0")

    @property
    def geometries(self) -> tuple[str, ...]:
        return BOXES_ONLY

    @property
    def uses_areas_only(self) -> bool:
        return True

    def class_steps(self) -> tuple[Step, ...]:
        step = Step(Method.FUSE, (self.iou_threshold,))
        return (step._replace(numbers=self.weights or (1.0,), score_range=(0.0, CERTAIN)),)


@uncompiled
def fuse_boxes(
    boxes: Sequence[Array],
    scores: Sequence[Array],
    labels: Sequence[Array] | None = None,
    *,
    weights: Sequence[float] | None = None,
    iou_threshold: PerClassLike = 0.55,
    score_threshold: PerClassLike | None = None,
    top_k: int | None = None,
    max_output: int | None = None,
    across_classes: bool = False,
    class_groups: ClassGroupsLike = None,
    geometry: Geometry = "upright",
) -> Detections:
    """Weighted boxes fusion (Solovyev et al. 2021) of several models' boxes for one picture.

    By falling score times weight, each box joins the fused box of its class that it overlaps most,
    or starts one. A fused box is the mean of its members, weighted the same way. Its score is their
    mean weighted score, times ``min(members, models) / sum(weights)``, and at most 1.

    Args:
        boxes: One ``(N, 4)`` array for each model, all in the same units, pixels or not.
        scores: One ``(N,)`` array for each model, from 0 to 1.
        labels: One ``(N,)`` array for each model.
        weights: One for each model. A model of weight 0 is left out.

    Returns:
        The fused boxes. ``indices`` has the row that started each, counted through all the models.

    Example:
        >>> fused = fuse_boxes([[[0, 0, 10, 10]], [[0, 0, 10, 12]]], [[0.6], [0.6]])
        >>> fused.boxes.tolist(), fused.scores.tolist()
        ([[0.0, 0.0, 10.0, 11.0]], [0.6])
    """
    count = len(boxes)
    if not count:
        raise ValueError("boxes must have an entry for each model, and has none")
    for name, given in (("scores", scores), ("labels", labels), ("weights", weights)):
        if given is not None and len(given) != count:
            raise ValueError(f"{name} has {len(given)} entries for {count} models")
    shares = _equal_shares(count) if weights is None else weights
    plan = plan_for(
        FuseBoxes,
        geometry,
        score_threshold,
        top_k,
        max_output,
        across_classes,
        class_groups,
        iou_threshold,
        shares,
    )
    parts = list(zip(boxes, scores, [None] * count if labels is None else labels, strict=True))
    try:
        result = run_converted(plan, DETECTIONS, _joined(parts, plan.geometry, labels is not None))
    except ValueError:
        _blame_a_model(parts, plan.geometry)
        raise
    device = next((device for each in boxes if (device := device_of(each)) is not None), None)
    return Detections(*to_device(result, device))


@lru_cache(maxsize=16)
def _equal_shares(models: int) -> Any:
    return frozen([1.0] * models)


def _joined(parts: Sequence[tuple[Array, Array, Array]], geometry: str, labelled: bool) -> Inputs:
    boxes, scores, labels = [], [], []
    for own_boxes, own_scores, own_labels in parts:
        boxes.append(box_rows(own_boxes, geometry=geometry))
        scores.append(column(own_scores, len(boxes[-1]), "scores"))
        if labelled:
            labels.append(id_column(own_labels, len(boxes[-1]), "labels"))
    # A model without boxes has no say in the type.
    dtype = working_type(*(list(filter(len, boxes + scores)) or boxes + scores))
    return Inputs(
        np.concatenate(boxes, dtype=dtype),
        np.concatenate(scores, dtype=dtype),
        np.concatenate(labels) if labelled else None,
        models=np.arange(len(parts)).repeat(list(map(len, boxes))),
    )


def _blame_a_model(parts: Sequence[tuple[Array, Array, Array]], geometry: str) -> None:
    for position, part in enumerate(parts):
        try:
            model = converted(Inputs(*part), geometry)
            checked_boxes(model.boxes)
            check_scores(model.scores, 0, CERTAIN)
        except ValueError as error:
            raise ValueError(f"model {position}: {error}") from None
