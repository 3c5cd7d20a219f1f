"""Fits of the stages that move boxes: a plain calibration, and the regression of ``refine``."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.recipe import Calibrate
from boxsieve.suppress.rescore import AXES, BOX_FEATURES, BoxModel, Refine
from boxsieve.tune.examples import Examples
from boxsieve.tune.scene import Hidden
from boxsieve.tune.space import rounded

Array = NDArray[np.float64]
LEAST_EXAMPLES = 12  # a class with fewer found targets shares the model of all classes
_HUBER_WIDTH = 0.05  # of a box's side; larger errors are other targets or loose labels
# Ridge penalties on the constant, the two votes and BOX_FEATURES, in units of one example.
_PENALTIES = np.array([2.0, 0.002, 0.002, 0.08, 0.08, 0.08, 0.08])
_SHAPE_FEATURES = ("aspect", "size")


def fit_calibration(examples: Examples, hidden: Hidden) -> Calibrate | None:
    """The median shift and scale from found boxes to their targets."""
    rows = examples.found(hidden)
    if len(rows) < LEAST_EXAMPLES:
        return None
    errors = _errors(examples, rows)
    errors[:, 2:] = np.exp(errors[:, 2:])
    own = {label: np.median(errors[mine], axis=0) for label, mine in _large_classes(examples, rows)}
    shared = np.median(errors, axis=0)
    settings: dict[str, Any] = {}
    for axis, name in enumerate(("shift_x", "shift_y", "scale_x", "scale_y")):
        default = round(float(shared[axis]), 4)
        by_class: dict[Any, float] = {
            label: round(float(median[axis]), 4) for label, median in own.items()
        }
        settings[name] = {**by_class, "default": default} if own else default
    return Calibrate(**settings)


def fit_refinement(examples: Examples, hidden: Hidden) -> Refine | None:
    """A robust linear regression from each found box's neighbourhood to its target."""
    rows = examples.found(hidden)
    if len(rows) < LEAST_EXAMPLES:
        return None
    if len(examples.scene.classes) == 1:
        return Refine(models={"default": _fit_model(examples, rows)})
    # Classes differ in their usual shape, so the model that they share doesn't look at it.
    shared = _fit_model(examples, rows, without=_SHAPE_FEATURES)
    own = {
        label: _fit_model(examples, rows[mine]) for label, mine in _large_classes(examples, rows)
    }
    return Refine(models={**own, "default": shared})


def _large_classes(
    examples: Examples, rows: NDArray[np.int64]
) -> list[tuple[int, NDArray[np.bool_]]]:
    if len(examples.scene.classes) == 1:
        return []
    labels = examples.detections.labels[rows]
    present, counts = np.unique(labels, return_counts=True)
    return [(label, labels == label) for label in present[counts >= LEAST_EXAMPLES].tolist()]


def _errors(examples: Examples, rows: NDArray[np.int64]) -> Array:
    """The shifts, in the box's own sides, and the log scales that would make it its target."""
    boxes = examples.detections.boxes[rows]
    targets = examples.scene.truth.boxes[examples.matches.target[rows]]
    sides, wanted = boxes[:, 2:] - boxes[:, :2], targets[:, 2:] - targets[:, :2]
    shifts = (targets[:, :2] - boxes[:, :2] + (wanted - sides) / 2) / sides
    return np.hstack([shifts, np.log(wanted / sides)])


def _fit_model(
    examples: Examples, rows: NDArray[np.int64], without: tuple[str, ...] = ()
) -> BoxModel:
    features = np.column_stack([examples.features[name][rows] for name in BOX_FEATURES])
    means = features.mean(axis=0)
    centred = (features - means) * [name not in without for name in BOX_FEATURES]
    errors = _errors(examples, rows)
    weights = {}
    for position, axis in enumerate(AXES):
        votes = [examples.features[f"{kernel}_{axis}"][rows] for kernel in ("wide", "narrow")]
        inputs = np.column_stack([np.ones(len(rows)), *votes, centred])
        slopes = _huber_ridge(inputs, errors[:, position]).round(4)
        slopes[0] -= slopes[3:] @ means
        weights[axis] = tuple(round(value, 4) + 0.0 for value in slopes.tolist())
    return BoxModel(
        low=tuple(map(rounded, features.min(axis=0))),
        high=tuple(map(rounded, features.max(axis=0))),
        **weights,
    )


def _huber_ridge(inputs: Array, wanted: Array) -> Array:
    """Reweighted least squares. scikit-learn's HuberRegressor takes fifty times as long."""
    slopes = np.zeros(inputs.shape[1])
    for _ in range(8):
        trust = _HUBER_WIDTH / np.maximum(np.abs(wanted - inputs @ slopes), _HUBER_WIDTH)
        weighted = inputs.T * trust
        slopes = np.linalg.solve(weighted @ inputs + np.diag(_PENALTIES), weighted @ wanted)
    return slopes
