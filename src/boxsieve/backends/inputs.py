"""One picture's inputs in the form that the core reads, and the reason when it refuses them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from boxsieve.backends.steps import Plan
from boxsieve.boxes.arrays import Array, plain, working_type
from boxsieve.boxes.checks import (
    angle_column,
    box_rows,
    check_scores,
    checked_boxes,
    column,
    first_row,
    id_column,
    image_array,
)


class Inputs(NamedTuple):
    boxes: Array
    scores: Array
    labels: Array = None
    image: Any = None
    angles: Array = None
    models: Array = None


def converted(
    boxes: Array, scores: Array, labels: Array, image: Any, angles: Array, models: Array
) -> Inputs:
    """Plain arrays of the right shapes. The core checks the values."""
    boxes = box_rows(boxes)
    count = len(boxes)
    scores = column(scores, count, "scores")
    dtype = working_type(boxes, scores)
    return Inputs(
        plain(boxes, dtype),
        plain(scores, dtype),
        None if labels is None else id_column(labels, count, "labels"),
        None if image is None else image_array(image),
        None if angles is None else angle_column(angles, count),
        None if models is None else id_column(models, count, "models"),
    )


def diagnosed(plan: Plan, inputs: Inputs) -> Inputs:
    """Raise the error behind a refusal, or return inputs that only needed a wider type."""
    boxes = checked_boxes(inputs.boxes)
    check_scores(inputs.scores, plan.lowest_score, plan.highest_score)
    if len(boxes):
        check_classes(plan, inputs.labels)
    return inputs._replace(boxes=boxes, scores=inputs.scores.astype(boxes.dtype))


def check_classes(plan: Plan, labels: Array) -> None:
    """Refuse labels that a setting per class has no value for."""
    tables = [each for step in plan.steps for each in step.settings if isinstance(each, Mapping)]
    for table in tables:
        if labels is None:
            raise ValueError("a setting has one value for each class, so the boxes need labels")
        if "default" not in table and not (listed := np.isin(labels, list(table))).all():
            row = first_row(~listed)
            raise ValueError(
                f"labels row {row} is class {labels[row]}, and a setting with one value for each "
                f'class has none for it; add one, or a "default"'
            )


def check_needs(plan: Plan, image: Any, angles: Array, models: Array) -> None:
    """Refuse to run without an input that would change the result."""
    if plan.needs_image and image is None and angles is None:
        raise ValueError(
            "anisotropic NMS is set to take its direction from the picture, "
            "and got no image or angles"
        )
    if plan.needs_models and models is None:
        raise ValueError("fusion has weights for several models, and got the boxes of one")
