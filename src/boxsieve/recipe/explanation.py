"""What became of every candidate, and why."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.detections import Detections
from boxsieve.recipe.stages import STAGES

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
        boxes: The last box that it had.
        labels: Its class id.
        stage_names: The names of the recipe's stages.
        detections: The recipe's output.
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

    def __len__(self) -> int:
        return len(self.fate)

    def replay(self) -> Detections:
        """The recipe's output, built from the entries alone."""
        rows = np.flatnonzero(self.fate != DROPPED)
        rows = rows[np.argsort(-self.scores[rows], kind="stable")]
        return Detections(self.boxes[rows], self.scores[rows], self.labels[rows], rows)

    def describe(self, row: int) -> str:
        """One row's fate in words."""
        if self.fate[row] == KEPT:
            return "kept"
        stage = self.stage_names[self.stage[row]]
        words = f"{FATES[self.fate[row]]} at {stage}"
        if self.by[row] < 0:
            return words
        link = "because of" if STAGES[stage].is_method else "after a decay by"
        return f"{words}, {link} row {self.by[row]} (overlap {self.overlap[row]:.2f})"


def explanation_of(
    result: tuple[Any, ...], scores: NDArray[Any], labels: Any, stage_names: tuple[str, ...]
) -> Explanation:
    """From what a backend returns, and the scores and labels that went in."""
    detections = Detections(*result[:4])
    stage, by, overlap, last_scores, last_boxes = result[4:]
    fate = np.full(len(stage), DROPPED, np.int8)
    fate[detections.indices] = detections.scores < scores[detections.indices]
    labels = np.zeros(len(stage), np.int64) if labels is None else labels.copy()
    return Explanation(
        fate, stage, by, overlap, last_scores, last_boxes, labels, stage_names, detections
    )
