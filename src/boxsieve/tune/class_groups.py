"""Which classes the detector gives to one and the same object, such as car, truck and bus."""

from collections import Counter
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from boxsieve import box_iou
from boxsieve.evaluate.matching import match
from boxsieve.tune.tuning_set import Hidden, TuningSet

_SAME_PLACE = 0.6
_BOXES_COMPARED = 200  # of a picture
_LEAST_DUPLICATES = 5
_MOST_REAL = 0.1  # pairs of true objects for each duplicate


class ClassOverlaps:
    """Pairs of plain NMS's confident boxes that lie in one place and differ in class."""

    def __init__(self, data: TuningSet) -> None:
        self.data = data

    def groups(self, hidden: Hidden) -> tuple[tuple[int, ...], ...]:
        """Classes that duplicate each other, and hardly ever lie on each other in truth."""
        pairs = self._pairs[~np.isin(self._pairs[:, 0], hidden)]
        duplicates, real = (
            Counter(map(tuple, pairs[pairs[:, 3] == found, 1:3].tolist())) for found in (1, 2)
        )
        merged = DisjointSet(self.data.classes.tolist())
        for (first, second), count in duplicates.most_common():
            if count < _LEAST_DUPLICATES:
                break
            joined = product(merged.subset(first), merged.subset(second))
            if all(real[min(p), max(p)] <= _MOST_REAL * duplicates[min(p), max(p)] for p in joined):
                merged.merge(first, second)
        return tuple(sorted(tuple(sorted(group)) for group in merged.subsets() if len(group) > 1))

    @cached_property
    def _pairs(self) -> NDArray[np.int64]:
        """Rows of the fold, the lower class, the higher, and how many of the two found targets."""
        kept = self.data.plain[0]
        found = match(kept, self.data.truth).found
        faint = np.quantile(kept.scores[found], 0.1) if found.any() else np.inf
        pairs = [np.empty((0, 4), np.int64)]
        for position, fold in enumerate(self.data.fold_of_picture):
            rows = np.arange(*kept.offsets[position : position + 2])[:_BOXES_COMPARED]
            rows = rows[kept.scores[rows] >= faint]
            labels, hits = kept.labels[rows], found[rows].astype(np.int64)
            together = box_iou(kept.boxes[rows], kept.boxes[rows]) > _SAME_PLACE
            a, b = np.nonzero(together & (labels[:, None] < labels))
            folds = np.full(len(a), fold)
            pairs.append(np.column_stack([folds, labels[a], labels[b], hits[a] + hits[b]]))
        return np.vstack(pairs)
