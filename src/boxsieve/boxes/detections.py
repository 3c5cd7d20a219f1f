"""The boxes of one picture."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True, eq=False)
class Detections:
    """Final boxes of one picture, best first, as NumPy arrays or torch tensors.

    Slice it like an array: ``detections[detections.scores > 0.5]``.

    Attributes:
        boxes: ``(K, 4)`` as ``x1, y1, x2, y2``.
        scores: ``(K,)``.
        labels: ``(K,)`` int64 class ids; zeros if the input had none.
        indices: ``(K,)`` int64, the input row that each box came from.
    """

    boxes: Any
    scores: Any
    labels: Any
    indices: Any

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Any) -> "Detections":
        if self.scores[rows].ndim == 0:  # one row still gives arrays of rows
            rows = [int(rows)]
        return Detections(
            self.boxes[rows], self.scores[rows], self.labels[rows], self.indices[rows]
        )
