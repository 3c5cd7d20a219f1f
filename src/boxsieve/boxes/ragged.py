"""Groups of rows that lie end to end, such as pictures' boxes and masks' runs."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def offsets_of(counts: ArrayLike) -> NDArray[np.int64]:
    """Where groups with these numbers of rows start, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def rows_of_groups(
    offsets: NDArray[np.int64], groups: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows of these groups in that order, and how many each has."""
    counts = np.diff(offsets)[groups]
    shifts = offsets[:-1][groups] - (np.cumsum(counts) - counts)
    return np.arange(counts.sum()) + np.repeat(shifts, counts), counts
