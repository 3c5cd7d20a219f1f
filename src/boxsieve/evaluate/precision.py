"""COCO's average precision, of all targets and by their size."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve import _core
from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.errors import InputError
from boxsieve.evaluate.matching import (
    COCO_THRESHOLDS,
    check_pair,
    detection_limit,
    match,
    shape_areas,
)

# Areas in square pixels. As in pycocotools, an area on a boundary has both sizes.
COCO_SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
_AT_75 = 5  # its place among COCO's thresholds
_EVERYWHERE = np.uint16(2**COCO_THRESHOLDS - 1)


@dataclass(frozen=True, slots=True)
class AveragePrecision:
    """COCO's AP from 0 to 1: means over the classes that have targets, and each one's own."""

    ap: float
    ap50: float
    ap75: float
    per_class: Mapping[int, float]
    per_class50: Mapping[int, float]
    per_class75: Mapping[int, float]
    max_detections: int


@dataclass(frozen=True, slots=True)
class SizeResult:
    """The targets of one of COCO's sizes. It has no AP if there are none."""

    size: str
    targets: int
    ap: float | None


def average_precision(
    detections: ScoredBoxes, truth: Truth, *, max_detections: int | None = None
) -> AveragePrecision:
    """COCO's AP of a pair from :func:`boxsieve.formats.align`.

    Args:
        detections: Final boxes.
        truth: The same pictures in the same order, with the same class ids.
        max_detections: Per picture and class. By default, :func:`detection_limit`.
    """
    return RankedPair(detections, truth, max_detections).average_precision()


class RankedPair:
    """Detections in the order in which COCO ranks them, and their truth."""

    def __init__(self, detections: ScoredBoxes, truth: Truth, max_detections: int | None) -> None:
        if max_detections is not None and max_detections < 1:
            raise InputError(f"max_detections must be at least 1, not {max_detections}")
        if truth.ignore.all():
            raise InputError(f"{truth.source.path or 'the truth'}: no targets, so AP is undefined")
        check_pair(detections, truth)
        self.detections, self.truth = detections, truth
        self.limit = int(max_detections or detection_limit(truth))
        self.classes = np.unique(truth.labels[~truth.ignore])
        lanes = np.searchsorted(self.classes[:-1], detections.labels)
        rows = _rows_by_picture_id(detections)
        rows = rows[(self.classes[lanes] == detections.labels)[rows]]
        self.order = best_first(detections.scores, lanes, rows)
        self.lanes = lanes[self.order]

    def average_precision(self) -> AveragePrecision:
        outcomes = match(self.detections, self.truth, COCO_THRESHOLDS, self.limit)
        columns = [
            self._precisions(outcomes.hits >> first, outcomes.skipped >> first, count)
            for first, count in ((0, COCO_THRESHOLDS), (0, 1), (_AT_75, 1))
        ]
        ap, ap50, ap75 = (float(column.mean()) for column in columns)
        labels = self.classes.tolist()
        each, each50, each75 = (dict(zip(labels, c.tolist(), strict=True)) for c in columns)
        return AveragePrecision(ap, ap50, ap75, each, each50, each75, self.limit)

    def by_size(self) -> tuple[SizeResult, ...]:
        """Small, medium and large; or nothing, where the boxes are fractions of their pictures."""
        if self.truth.relative:
            return ()
        found_areas, known_areas = shape_areas(self.detections), shape_areas(self.truth)
        if "area" in self.truth.columns:  # in COCO's own truth, that of the object's mask
            stated = np.array(self.truth.columns["area"], dtype=np.float64)
            known_areas = np.where(stated > 0, stated, known_areas)
        results = []
        for size, (least, most) in COCO_SIZES.items():
            other = (known_areas < least) | (known_areas > most)
            targets, ap = int((~other & ~self.truth.ignore).sum()), None
            if targets:
                outcomes = match(
                    self.detections, self.truth, COCO_THRESHOLDS, self.limit, set_aside=other
                )
                outside = (found_areas < least) | (found_areas > most)
                skipped = outcomes.skipped | (~outcomes.hits & _EVERYWHERE) * outside
                table = self._precisions(outcomes.hits, skipped, COCO_THRESHOLDS, ~other)
                ap = float(np.nanmean(table))
            results.append(SizeResult(size, targets, ap))
        return tuple(results)

    def _precisions(
        self,
        hits: NDArray[Any],
        skipped: NDArray[Any],
        thresholds: int,
        wanted: NDArray[np.bool_] | bool = True,
    ) -> NDArray[np.float64]:
        lanes = np.searchsorted(self.classes, self.truth.labels[~self.truth.ignore & wanted])
        targets = np.bincount(lanes, minlength=len(self.classes))[None]
        one_group = np.zeros(len(self.order), np.int32), np.ones((1, 1))
        ranked = hits[self.order], skipped[self.order]
        return lane_precisions(self.lanes, *ranked, thresholds, targets, *one_group)[0]


def best_first(
    scores: NDArray[np.float64],
    lanes: NDArray[np.integer],
    rows: NDArray[np.int64],
    last: NDArray[np.bool_] | None = None,
) -> NDArray[np.int64]:
    """These rows by lane, then by falling score. Ties keep their order, those in ``last`` last."""
    # Sorting integers that hold the score and the place is ten times faster than a stable argsort.
    chosen = scores[rows]
    with np.errstate(over="ignore"):
        keys = (~np.abs(chosen).astype(np.float32).view(np.uint32)).astype(np.uint64) << 32
    keys |= np.arange(len(rows), dtype=np.uint64)
    if last is not None:
        keys |= last[rows].astype(np.uint64) << 31
    keys.sort()
    keys &= 2**31 - 1
    places = keys.view(np.int64)
    chosen = chosen[places]
    if (chosen[1:] > chosen[:-1]).any():  # scores that float32 can't tell apart, or negative ones
        places = places[np.argsort(-chosen, kind="stable")]
    order = rows[places]
    if not (highest := lanes.max(initial=0)):
        return order
    return order[np.argsort(lanes[order].astype(np.min_scalar_type(highest)), kind="stable")]


def lane_precisions(
    lanes: NDArray[np.integer],
    hits: NDArray[np.uint16],
    skipped: NDArray[np.uint16],
    thresholds: int,
    targets: NDArray[np.number],
    groups: NDArray[np.int32],
    weights: NDArray[np.float64],
) -> NDArray[np.float64]:
    """AP as ``(resamples, lanes)``, NaN without targets, of rows in :func:`best_first`'s order.

    Args:
        lanes: Each row's class, numbered from 0.
        hits: Its mask from :func:`match`.
        skipped: Its other mask.
        thresholds: How many bits of the masks to average over.
        targets: ``(groups, lanes)``, the number of targets.
        groups: Each row's group of pictures.
        weights: ``(resamples, groups)``, how often each group counts.
    """
    offsets = np.searchsorted(lanes, np.arange(targets.shape[1] + 1))
    return _core.average_precisions(
        hits, skipped, groups, offsets, np.ascontiguousarray(weights), weights @ targets, thresholds
    )


def _rows_by_picture_id(detections: ScoredBoxes) -> NDArray[np.int64]:
    """All rows, in the order in which pycocotools breaks ties of score."""
    keys = [(isinstance(picture.id, str), picture.id) for picture in detections.pictures]
    ranks = np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
    return np.argsort(ranks[detections.picture_of_row()], kind="stable")
