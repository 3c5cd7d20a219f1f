"""One picture's inputs in the form that the core reads, and the reason when it refuses them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from boxsieve.backends.steps import Plan, Scope
from boxsieve.boxes.arrays import Array, plain, working_type
from boxsieve.boxes.checks import (
    angle_column,
    box_rows,
    check_scores,
    checked_boxes,
    column,
    first_row,
    height_and_width,
    id_column,
    image_array,
    tile_rows,
)
from boxsieve.boxes.masks import core_masks


class Inputs(NamedTuple):
    """One picture, as the core reads it. A plain tuple of the first few fields does as well."""

    boxes: Array
    scores: Array
    labels: Array = None
    image: Any = None
    angles: Array = None
    models: Array = None
    image_size: Any = None
    shapes: Any = None
    tiles: Array = None


def converted(given: Inputs, geometry: str) -> Inputs:
    """Plain arrays of the right shapes. The core checks the values.

    Callers give masks in the place of boxes, and the core takes them as ``shapes``.
    """
    boxes = shapes = None
    if geometry == "mask":
        shapes = core_masks(given.boxes)
        count = len(shapes[2] if isinstance(shapes, tuple) else shapes)
    else:
        boxes = box_rows(given.boxes, geometry=geometry)
        count = len(boxes)
    scores = column(given.scores, count, "scores")
    dtype = working_type(scores) if boxes is None else working_type(boxes, scores)
    return Inputs(
        None if boxes is None else plain(boxes, dtype),
        plain(scores, dtype),
        None if given.labels is None else id_column(given.labels, count, "labels"),
        None if given.image is None else image_array(given.image),
        None if given.angles is None else angle_column(given.angles, count),
        None if given.models is None else id_column(given.models, count, "models"),
        None if given.image_size is None else height_and_width(given.image_size),
        shapes,
        None if given.tiles is None else plain(tile_rows(given.tiles, count), dtype),
    )


def diagnosed(plan: Plan, inputs: Inputs) -> Inputs:
    """Raise the error behind a refusal, or return inputs that only needed a wider type."""
    boxes = None if inputs.boxes is None else checked_boxes(inputs.boxes)
    tiles = None if inputs.tiles is None else checked_boxes(inputs.tiles, "tiles")
    check_scores(inputs.scores, plan.lowest_score, plan.highest_score)
    if len(inputs.scores):
        check_classes(plan, inputs.labels)
    given = {"boxes": boxes, "scores": inputs.scores, "tiles": tiles}
    numbers: Any = {name: values for name, values in given.items() if values is not None}
    dtype = working_type(*numbers.values())
    return inputs._replace(**{name: plain(values, dtype) for name, values in numbers.items()})


def check_classes(plan: Plan, labels: Array) -> None:
    """Refuse labels that a setting per class has no value for."""
    if labels is None:
        if plan.needs_labels:
            raise ValueError("a setting has one value for each class, so the boxes need labels")
        return
    for step in plan.steps:
        for table in step.settings:
            if not isinstance(table, Mapping) or "default" in table:
                continue
            lacking = ~np.isin(labels, list(table))
            if step.scope != Scope.ALL:
                lacking &= np.isin(labels, plan.classes) == (step.scope == Scope.LISTED)
            if lacking.any():
                row = first_row(lacking)
                raise ValueError(
                    f"labels row {row} is class {labels[row]}, and a setting with one value for "
                    f'each class has none for it; add one, or a "default"'
                )


def check_needs(plan: Plan, image: Any, angles: Array, models: Array, tiles: Array = None) -> None:
    """Refuse to run without an input that would change the result."""
    if plan.needs_image and image is None and angles is None:
        raise ValueError(
            "anisotropic NMS is set to take its direction from the picture, "
            "and got no image or angles"
        )
    if plan.needs_models and models is None:
        raise ValueError("fusion has weights for several models, and got the boxes of one")
    if plan.needs_tiles and tiles is None:
        raise ValueError(
            "stitching needs the tile that each box came from: pass tiles=, or in a COCO file give "
            'each box a "tile": [x1, y1, x2, y2]'
        )
