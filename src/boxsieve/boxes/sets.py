"""The boxes of many pictures, in columns: what readers return and what evaluation takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Picture:
    """What is known of one picture. ``id`` is kept as the file spelled it."""

    id: int | str
    name: str | None = None
    width: int | None = None
    height: int | None = None
    path: Path | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class BoxSet:
    """Boxes grouped by picture: picture ``i`` owns rows ``offsets[i]:offsets[i + 1]``.

    Attributes:
        pictures: Every picture, those without boxes too.
        offsets: ``(len(pictures) + 1,)``, rising from 0 to the number of boxes.
        boxes: ``(N, 4)`` as ``x1, y1, x2, y2`` in pixels.
        labels: ``(N,)`` class ids.
        class_names: The name of each class id that has one.
    """

    pictures: Sequence[Picture]
    offsets: NDArray[np.int64]
    boxes: NDArray[np.float64]
    labels: NDArray[np.int64]
    class_names: Mapping[int, str]

    def rows(self, picture: int) -> slice:
        """The rows of the picture at this position."""
        return slice(int(self.offsets[picture]), int(self.offsets[picture + 1]))

    def picture_of_row(self) -> NDArray[np.int64]:
        """For each row, the position of its picture."""
        return np.repeat(np.arange(len(self.pictures)), np.diff(self.offsets))


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredBoxes(BoxSet):
    """A detector's output on many pictures: candidates before suppression, detections after."""

    scores: NDArray[np.float64]


@dataclass(frozen=True, eq=False, kw_only=True)
class Truth(BoxSet):
    """Labelled boxes. Where ``ignore`` is set, a box is neither a target nor a cause of errors."""

    ignore: NDArray[np.bool_]
