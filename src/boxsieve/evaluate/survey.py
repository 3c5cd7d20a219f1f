"""What a set of boxes is like: how many, how large, and how much they overlap each other."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxsieve.boxes.sets import BoxSet
from boxsieve.suppress import box_iou

PERCENTILES = (0, 5, 50, 95, 100)
_MAX_SAMPLE = 50_000
_MAX_PAIRS = 200_000_000
_PAIRS_AT_ONCE = 2_000_000


@dataclass(frozen=True, slots=True, kw_only=True)
class ClassSurvey:
    """One class. The medians are None where it has no boxes."""

    label: int
    name: str
    boxes: int
    pictures: int
    median_size: float | None
    median_side_ratio: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Survey:
    """A set of boxes in figures. A spread holds the values at ``PERCENTILES``.

    Attributes:
        size: The spread of the square root of the area.
        side_ratio: The spread of the long side over the short side.
        overlapping: For some levels of IoU, the share of boxes that overlap another of their
            class by more than that.
        largest_overlap: The largest IoU of two boxes of one class.
        sampled: On how many boxes the overlaps were measured.
    """

    pictures: int
    empty_pictures: int
    boxes: int
    boxes_per_picture: list[float] | None
    size: list[float] | None
    side_ratio: list[float] | None
    overlapping: dict[float, float]
    largest_overlap: float
    sampled: int
    classes: list[ClassSurvey]


def survey(boxes: BoxSet) -> Survey:
    """Measure a set of truth or candidates."""
    counts = np.diff(boxes.offsets)
    width, height = (boxes.boxes[:, 2:] - boxes.boxes[:, :2]).T
    size = np.sqrt(width * height)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.maximum(width, height) / np.minimum(width, height)
    order = np.argsort(boxes.labels, kind="stable")  # by class, then by picture
    labels, owners = boxes.labels[order], boxes.picture_of_row()[order]
    starts_group = (np.diff(labels, prepend=labels[:1] - 1) != 0) | (
        np.diff(owners, prepend=0) != 0
    )
    overlaps = _largest_overlaps(boxes.boxes[order], np.flatnonzero(starts_group))
    classes = []
    for label in sorted({*boxes.class_names, *np.unique(labels).tolist()}):
        own = slice(*np.searchsorted(labels, [label, label + 1]))
        sizes, ratios = spread(size[order[own]]), spread(ratio[order[own]])
        classes.append(
            ClassSurvey(
                label=label,
                name=boxes.class_name(label),
                boxes=int(own.stop - own.start),
                pictures=int(starts_group[own].sum()),
                median_size=sizes[2] if sizes else None,
                median_side_ratio=ratios[2] if ratios else None,
            )
        )
    return Survey(
        pictures=len(counts),
        empty_pictures=int((counts == 0).sum()),
        boxes=len(labels),
        boxes_per_picture=spread(counts),
        size=spread(size),
        side_ratio=spread(ratio),
        overlapping={
            level: int((overlaps > level).sum()) / max(len(overlaps), 1)
            for level in (0.1, 0.3, 0.5, 0.7)
        },
        largest_overlap=float(overlaps.max(initial=0)),
        sampled=len(overlaps),
        classes=classes,
    )


def spread(values: ArrayLike) -> list[float] | None:
    """The finite values at ``PERCENTILES``, or None if there are none."""
    finite = np.asarray(values)[np.isfinite(values)]
    return np.percentile(finite, PERCENTILES).tolist() if len(finite) else None


def _largest_overlaps(boxes: NDArray[np.float64], starts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Each box's largest IoU with another of its group, in any order. Large sets are sampled."""
    if not len(boxes):
        return np.empty(0)
    ends = np.append(starts[1:], len(boxes))
    pairs = ((ends - starts).astype(np.float64) ** 2).sum()
    wanted = max(1, min(len(boxes), _MAX_SAMPLE, int(len(boxes) * _MAX_PAIRS / pairs)))
    sample = np.sort(np.random.default_rng(0).choice(len(boxes), wanted, replace=False))
    owners = np.searchsorted(ends, sample, side="right")
    alone = (ends - starts)[owners] == 1
    groups, firsts = np.unique(owners[~alone], return_index=True)
    largest = [np.zeros(alone.sum())]
    for group, rows in zip(groups, np.split(sample[~alone], firsts)[1:], strict=True):
        members = boxes[starts[group] : ends[group]]
        for part in np.array_split(
            rows, min(len(rows), len(rows) * len(members) // _PAIRS_AT_ONCE + 1)
        ):
            overlaps = box_iou(boxes[part], members)
            overlaps[np.arange(len(part)), part - starts[group]] = 0
            largest.append(overlaps.max(axis=1))
    return np.concatenate(largest)
