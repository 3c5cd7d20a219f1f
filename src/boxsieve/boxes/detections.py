"""The boxes of one picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from boxsieve.boxes.columns import Geometry, geometry_of, joined_rows, taken

_FIELDS = ("boxes", "scores", "labels", "indices", "shapes")


@dataclass(frozen=True, eq=False, init=False)
class Detections:
    """Final boxes of one picture, best first, as NumPy arrays or torch tensors.

    Slice it like an array: ``detections[detections.scores > 0.5]``.

    Attributes:
        boxes: ``(K, 4)`` as ``x1, y1, x2, y2``. Of rotated boxes and masks, their upright bounds.
        scores: ``(K,)``.
        labels: ``(K,)`` int64 class ids; zeros if the input had none.
        indices: ``(K,)`` int64, the input row that each box came from.
        shapes: ``(K, 5)`` rotated boxes, or masks in the form that they were given in. None for
            upright boxes.
        columns: Anything else with an entry for each box, such as keypoints, by name.
    """

    boxes: Any
    scores: Any
    labels: Any
    indices: Any
    shapes: Any = None
    columns: Mapping[str, Any] = field(default_factory=dict)

    def __init__(
        self,
        boxes: Any,
        scores: Any,
        labels: Any,
        indices: Any,
        shapes: Any = None,
        columns: Mapping[str, Any] | None = None,
    ) -> None:
        own = self.__dict__  # a frozen dataclass's own way takes a tenth of a small recipe's time
        own["boxes"], own["scores"], own["labels"] = boxes, scores, labels
        own["indices"], own["shapes"], own["columns"] = indices, shapes, columns or {}

    @property
    def geometry(self) -> Geometry:
        """``"upright"``, ``"rotated"`` or ``"mask"``."""
        return geometry_of(self.shapes)

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: Any) -> "Detections":
        """Some of the rows, with every column. ``detections[rows]`` does the same."""
        if taken(self.scores, rows).ndim == 0:  # one row still gives arrays of rows
            rows = [int(rows)]
        return Detections(*(taken(getattr(self, name), rows) for name in (*_FIELDS, "columns")))

    __getitem__ = take

    @classmethod
    def concat(cls, parts: Sequence["Detections"]) -> "Detections":
        """The rows of all parts, in order."""
        return cls(**joined_rows(parts, _FIELDS))
