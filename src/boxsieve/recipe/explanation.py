"""What became of every candidate, and why."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.backends.inputs import Inputs
from boxsieve.backends.native import kept_masks, prepared, run_converted
from boxsieve.backends.steps import EXPLANATION, Plan
from boxsieve.boxes.arrays import is_tensor
from boxsieve.boxes.detections import Detections
from boxsieve.boxes.rotated import rotated_bounds
from boxsieve.suppress import STAGES

FATES = ("kept", "decayed", "dropped")
KEPT, DECAYED, DROPPED = range(3)


@dataclass(frozen=True, eq=False)
class Explanation:
    """One NumPy entry for each input row, beside the recipe's output.

    Attributes:
        fate: An index into ``FATES``. A decayed box stays, with a lower score than it came with.
        stage: The position of the stage that dropped the box, or else of the last one to change
            its score; -1 if none did.
        by: The row that suppressed or absorbed it, or else the one that decayed it most in the
            last stage where any did; -1 if none. A box that a score filter drops after a decay
            still names the box that decayed it.
        overlap: With that row, in the stage's own measure; NaN if there is none.
        scores: The last score that it had.
        boxes: The last box that it had; of other shapes, the upright bounds.
        labels: Its class id.
        stage_names: The names of the recipe's stages, and then of its baseline's.
        detections: The recipe's output.
        shapes: The last rotated box that it had, or the mask that it came with.
        part_of: The row that stitching joined it into, as a part of one object; -1 if none.
    """

    fate: NDArray[np.int8]
    stage: NDArray[np.int64]
    by: NDArray[np.int64]
    overlap: NDArray[Any]
    scores: NDArray[Any]
    boxes: NDArray[Any]
    labels: NDArray[np.int64]
    stage_names: tuple[str, ...]
    detections: Detections
    shapes: Any = None
    part_of: Any = None

    def __len__(self) -> int:
        return len(self.fate)

    def replay(self) -> Detections:
        """The recipe's output, built from the entries alone."""
        rows = np.flatnonzero(self.fate != DROPPED)
        rows = rows[np.argsort(-self.scores[rows], kind="stable")]
        is_rotated = self.detections.geometry == "rotated"
        shapes = self.shapes[rows] if is_rotated else self.detections.shapes
        return Detections(self.boxes[rows], self.scores[rows], self.labels[rows], rows, shapes)

    def parts(self, row: int) -> list[int]:
        """The rows of other tiles that stitching joined into this one."""
        return list(self._parts.get(row, ()))

    def describe(self, row: int) -> str:
        """One row's fate in words."""
        if self.part_of[row] >= 0:
            return f"joined into row {self.part_of[row]} at stitch (match {self.overlap[row]:.2f})"
        parts = ", ".join(map(str, self.parts(row)))
        return self._own_fate(row) + (parts and f"; its parts in other tiles: {parts}")

    @cached_property
    def _parts(self) -> dict[int, list[int]]:
        parts: dict[int, list[int]] = {}
        for part in np.flatnonzero(self.part_of >= 0).tolist():
            parts.setdefault(int(self.part_of[part]), []).append(part)
        return parts

    def _own_fate(self, row: int) -> str:
        if self.fate[row] == KEPT:
            return "kept"
        stage = self.stage_names[self.stage[row]]
        words = f"{FATES[self.fate[row]]} at {stage}"
        if self.by[row] < 0:
            return words
        link = "because of" if STAGES[stage].is_method else "after a decay by"
        return f"{words}, {link} row {self.by[row]} (overlap {self.overlap[row]:.2f})"


def explain(plan: Plan, given: Inputs, stage_names: tuple[str, ...]) -> Explanation:
    inputs = prepared(plan, given)
    result = run_converted(plan, EXPLANATION, inputs)
    boxes, scores, labels, rows, stage, by, overlap, last_scores, last_boxes = result[:9]
    shapes = last_shapes = None
    if plan.geometry == "rotated":
        shapes, last_shapes, last_boxes = result[10], last_boxes, rotated_bounds(last_boxes)
        last_boxes[rows] = boxes
    elif plan.geometry == "mask":
        last_shapes = inputs.shapes if is_tensor(given.boxes) else given.boxes
        shapes = kept_masks(last_shapes, rows, result[10])
    fate = np.full(len(stage), DROPPED, np.int8)
    fate[rows] = scores < inputs.scores[rows]
    return Explanation(
        fate,
        stage,
        by,
        overlap,
        last_scores,
        last_boxes,
        np.zeros(len(stage), np.int64) if inputs.labels is None else inputs.labels.copy(),
        stage_names,
        Detections(boxes, scores, labels, rows, shapes),
        last_shapes,
        result[9],
    )
