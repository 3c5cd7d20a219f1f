"""Compares a graph's detections with the core's."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from boxsieve.boxes.detections import Detections
from boxsieve.errors import InputError

SCORE_TOLERANCE = 1e-4  # a graph computes fitted stages in float32, and the core in float64
BOX_TOLERANCE = 1e-5  # as a share of the box's largest coordinate

_NEAR_TIE = 1e-5
_VANISHING = 1e-30  # decayed this far, a score may reach 0 a step sooner or later

# The graph's detections and the core's, for each picture of the scene with this seed.
Trial = Callable[[int], Iterable[tuple[Detections, Detections]]]


class ExportError(InputError):
    """The graph doesn't give the native result, so nothing was written."""


@dataclass(frozen=True)
class Agreement:
    """How a graph compared with the core.

    Attributes:
        detections: How many were compared.
        score_error: The largest difference between two scores.
    """

    detections: int = 0
    score_error: float = 0.0

    def __add__(self, other: "Agreement") -> "Agreement":
        error = max(self.score_error, other.score_error)
        return Agreement(self.detections + other.detections, error)


def run_trials(trials: Sequence[Trial]) -> Agreement:
    """Every trial must agree.

    Two computed scores can come within rounding of each other, and then either may win. That is
    rare and a fault is not, so a trial that differs gets one more scene.
    """
    total = Agreement()
    for number, trial in enumerate(trials):
        try:
            total += sum((compare(*pair) for pair in trial(number)), Agreement())
        except ExportError:
            total += sum((compare(*pair) for pair in trial(len(trials) + number)), Agreement())
    return total


def compare(exported: Detections, native: Detections) -> Agreement:
    if (np.diff(exported.scores) > 0).any():
        raise mismatch("its detections are not in order of score")
    ours, theirs = _by_candidate(exported), _by_candidate(native)
    if len(ours) == len(theirs) and not _are_same_boxes(ours, theirs):
        # A limit may fall among scores that are within rounding of each other.
        last = theirs.scores.min()
        ours, theirs = (each[~(abs(each.scores - last) <= _NEAR_TIE)] for each in (ours, theirs))
    if not _are_same_boxes(ours, theirs):
        raise mismatch(f"it keeps other boxes ({len(ours.scores)} against {len(theirs.scores)})")
    error = float(np.abs(ours.scores - theirs.scores).max(initial=0))
    if not error <= SCORE_TOLERANCE:
        raise mismatch(f"a score differs by {error:.2g}")
    allowed = BOX_TOLERANCE * np.abs(theirs.boxes).max(axis=1, keepdims=True, initial=1)
    if not ((shifts := np.abs(ours.boxes - theirs.boxes)) <= allowed).all():
        raise mismatch(f"a box differs by {shifts.max():.2g}")
    for name, column in theirs.columns.items():
        if not np.allclose(ours.columns[name], column, BOX_TOLERANCE, 1e-3):
            raise mismatch(f"the {name} differ")
    return Agreement(len(ours.scores), error)


def mismatch(difference: str) -> ExportError:
    return ExportError(
        f"the ONNX graph doesn't match the native result, so nothing was written: {difference}"
    )


def _are_same_boxes(ours: Detections, theirs: Detections) -> bool:
    return np.array_equal(ours.indices, theirs.indices) and np.array_equal(
        ours.labels, theirs.labels
    )


def _by_candidate(found: Detections) -> Detections:
    found = found[~((found.scores >= 0) & (found.scores < _VANISHING))]
    return found[np.lexsort((found.labels, found.indices))]
