"""Fits of the stages that move boxes: a plain calibration, and the regression of ``refine``."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import BoxSet
from boxsieve.recipe import Calibrate
from boxsieve.suppress.rescore import AXES, BoxModel, Refine
from boxsieve.tune.examples import LEAST_EXAMPLES, Examples
from boxsieve.tune.regression import huber_ridge
from boxsieve.tune.space import rounded
from boxsieve.tune.tuning_set import Hidden

Array = NDArray[np.float64]
_HUBER_WIDTH = 0.05  # of a box's side; larger errors are other targets or loose labels
# Each feature's ridge penalty, in examples, on its weight for one standard deviation.
_SUPPORT = {"peak": 13.0, "narrow_spread": 13.0}
_FEATURES = _SUPPORT | {
    "aspect": 4.5,
    "relative_size": 13.0,
    "size_in_layout": 13.0,
    "size_variety": 13.0,
}
_SIZED_FEATURES = _SUPPORT | {"aspect": 4.5, "size_in_picture": 13.0, "picture_aspect": 4.5}
_TILES = {"cut": 13.0}
_CONSTANT_AND_VOTES = (1.0, 0.004, 0.004)


def fit_calibration(examples: Examples, hidden: Hidden) -> Calibrate | None:
    """The median shift and scale from found boxes to their targets."""
    rows = examples.found(hidden)
    if len(rows) < LEAST_EXAMPLES:
        return None

    def median(rows: NDArray[np.int64]) -> Array:
        errors = np.median(_errors(examples, rows), axis=0)
        return np.concatenate([errors[:2], np.exp(errors[2:4])])

    parts = [*_large_classes(examples, rows), ("default", rows)]
    medians = {label: median(mine) for label, mine in parts}
    settings: dict[str, Any] = {
        name: {label: round(float(values[axis]), 4) for label, values in medians.items()}
        for axis, name in enumerate(("shift_x", "shift_y", "scale_x", "scale_y"))
    }
    return Calibrate(**settings)


def fit_refinement(examples: Examples, hidden: Hidden, sized: bool) -> Refine | None:
    """A robust linear regression from each found box's neighbourhood to its target."""
    rows = examples.found(hidden)
    if len(rows) < LEAST_EXAMPLES:
        return None
    features = (_SIZED_FEATURES if sized else _FEATURES) | (_TILES if examples.data.tiled else {})
    # Classes differ in their usual shape, so the model that they share doesn't look at it.
    shared = features if len(examples.data.classes) == 1 else _SUPPORT
    models: dict[int | str, BoxModel] = {
        label: _fit_model(examples, mine, features, features)
        for label, mine in _large_classes(examples, rows)
    }
    models["default"] = _fit_model(examples, rows, features, shared)
    return Refine(models=models, features=tuple(features))


def _large_classes(
    examples: Examples, rows: NDArray[np.int64]
) -> list[tuple[int, NDArray[np.int64]]]:
    """The rows of each class that has enough of them for a model of its own."""
    if len(examples.data.classes) == 1:
        return []
    labels = examples.detections.labels[rows]
    present, counts = np.unique(labels, return_counts=True)
    return [(label, rows[labels == label]) for label in present[counts >= LEAST_EXAMPLES].tolist()]


def _errors(examples: Examples, rows: NDArray[np.int64]) -> Array:
    """The shifts, in the box's own sides, the log scales and the turn that give its target."""
    boxes = _as_rotated(examples.detections, rows)
    targets = _as_rotated(examples.data.truth, examples.matches.target[rows])
    # A quarter turn that swaps the sides spells the same box.
    quarters = np.round((targets[:, 4] - boxes[:, 4]) / (np.pi / 2))
    wanted = np.where(quarters[:, None] % 2, targets[:, 3:1:-1], targets[:, 2:4])
    shifts = ((targets[:, :2] - boxes[:, :2]) @ [1, 1j]) * np.exp(-1j * boxes[:, 4])
    sides, turns = boxes[:, 2:4], targets[:, 4] - boxes[:, 4] - quarters * np.pi / 2
    along = np.column_stack([shifts.real, shifts.imag]) / sides
    return np.column_stack([along, np.log(wanted / sides), turns])


def _as_rotated(found: BoxSet, rows: NDArray[np.int64]) -> Array:
    if found.geometry == "rotated":
        return found.shapes[rows]
    low, high = np.hsplit(found.boxes[rows], 2)
    return np.column_stack([(low + high) / 2, high - low, np.zeros(len(rows))])


def _fit_model(
    examples: Examples, rows: NDArray[np.int64], features: dict[str, float], used: dict[str, float]
) -> BoxModel:
    values = np.column_stack([examples.features[name][rows] for name in features])
    means = values.mean(axis=0)
    centred = (values - means) * [name in used for name in features]
    spreads = values.var(axis=0) + 1e-3
    penalties = np.concatenate([_CONSTANT_AND_VOTES, spreads * list(features.values())])
    # Confident boxes decide the AP, and a faint one often finds its target by luck.
    trust = np.sqrt(examples.detections.scores[rows] + 1e-9)
    errors = _errors(examples, rows)
    weights = {}
    axes = (*AXES, "angle") if examples.detections.geometry == "rotated" else AXES
    for position, axis in enumerate(axes):
        votes = [examples.features[f"{kernel}_{axis}"][rows] for kernel in ("wide", "narrow")]
        inputs = np.column_stack([np.ones(len(rows)), *votes, centred])
        slopes = huber_ridge(
            inputs, errors[:, position], trust / trust.mean(), penalties, _HUBER_WIDTH
        ).round(4)
        slopes[0] -= slopes[3:] @ means
        weights[axis] = tuple(round(value, 4) + 0.0 for value in slopes.tolist())
    return BoxModel(
        low=tuple(map(rounded, values.min(axis=0))),
        high=tuple(map(rounded, values.max(axis=0))),
        **weights,
    )
