"""Masks as run lengths, so that a set of them never holds whole pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxsieve.boxes.ragged import offsets_of, rows_of_groups


@dataclass(frozen=True, eq=False)
class Masks:
    """Binary masks as COCO's run lengths. Index it like an array of rows.

    Attributes:
        runs: All masks' run lengths, end to end. Each mask's go down the columns of its picture,
            from the left, and start with a run of background, which may be 0 long.
        offsets: Mask ``i`` owns ``runs[offsets[i]:offsets[i + 1]]``.
        sizes: ``(N, 2)``, the height and the width of each mask's picture.
    """

    runs: NDArray[np.uint32]
    offsets: NDArray[np.int64]
    sizes: NDArray[np.int64]

    @classmethod
    def from_runs(cls, runs: Sequence[ArrayLike], sizes: ArrayLike) -> Self:
        """From each mask's run lengths, and one ``(height, width)`` or one for each."""
        parts = [np.asarray(each, np.uint32) for each in runs]
        sizes = np.broadcast_to(np.asarray(sizes, np.int64).reshape(-1, 2), (len(parts), 2))
        joined = np.concatenate([np.zeros(0, np.uint32), *parts])
        return cls(joined, offsets_of([len(each) for each in parts]), sizes.copy())

    @classmethod
    def concat(cls, parts: Sequence["Masks"]) -> Self:
        """The masks of all parts, in order."""
        return cls(
            np.concatenate([part.runs for part in parts]),
            offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
            np.concatenate([part.sizes for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: Any) -> Self:
        if isinstance(rows, slice) and rows.step is None:  # a picture's masks share the memory
            start, stop, _ = rows.indices(len(self))
            offsets = self.offsets[start : max(start, stop) + 1]
            runs = self.runs[offsets[0] : offsets[-1]]
            return type(self)(runs, offsets - offsets[0], self.sizes[rows])
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        places, counts = rows_of_groups(self.offsets, chosen)
        return type(self)(self.runs[places], offsets_of(counts), self.sizes[chosen])

    def runs_of(self, row: int) -> NDArray[np.uint32]:
        """One mask's run lengths."""
        return self.runs[self.offsets[row] : self.offsets[row + 1]]

    def dense(self, row: int) -> NDArray[np.bool_]:
        """One mask as ``(H, W)`` flags."""
        runs, (height, width) = self.runs_of(row), self.sizes[row]
        return (np.arange(len(runs)) % 2 == 1).repeat(runs).reshape(width, height).T
