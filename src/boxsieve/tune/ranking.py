"""Detections matched with the truth and put in order, from which every goal is computed.

A measure takes ``weights`` of shape ``(resamples, groups)``: how often each group of pictures
counts. Folds and bootstrap resamples are then only other weights on the same matches.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from boxsieve import _core
from boxsieve.boxes.sets import ScoredBoxes, Truth

Weights = NDArray[np.float64]
COCO_THRESHOLDS = 10  # IoU 0.50, 0.55, ..., 0.95


@dataclass(frozen=True, eq=False)
class Matches:
    """Each detection's outcome. Bit ``t`` of a mask stands for the IoU threshold 0.5 + 0.05 t.

    Attributes:
        hits: Where it found a target.
        skipped: Where it doesn't count: on an ignore region, or past the limit of detections.
        target: The row of the truth that it found at IoU 0.5, or -1.
    """

    hits: NDArray[np.uint16]
    skipped: NDArray[np.uint16]
    target: NDArray[np.int64]

    @property
    def found(self) -> NDArray[np.bool_]:
        return self.target >= 0

    @property
    def false(self) -> NDArray[np.bool_]:
        return (self.hits | self.skipped) & 1 == 0


def match(
    detections: ScoredBoxes, truth: Truth, thresholds: int = 1, limit: int | None = None
) -> Matches:
    """COCO's matching at its first ``thresholds`` IoUs, of ``limit`` boxes a class and picture."""
    return Matches(
        *_core.match_detections(
            detections.boxes,
            detections.scores,
            detections.labels,
            detections.offsets,
            truth.boxes,
            truth.labels,
            truth.ignore,
            truth.offsets,
            thresholds,
            limit or len(detections.scores),
        )
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranking:
    """Matched detections, lane by lane and best first. A lane is a class, or all of them together.

    Attributes:
        place: The detection's place in its lane among those of all pictures. It stands in for the
            score when recipes with different scales of score are stitched together.
        passed: The detection is above the recipe's score threshold. None until there is one.
    """

    lane: NDArray[np.int32]
    place: NDArray[np.int32]
    group: NDArray[np.int32]
    hits: NDArray[np.uint16]
    skipped: NDArray[np.uint16]
    scores: NDArray[np.float64]
    passed: NDArray[np.bool_] | None = None

    def columns(self) -> dict[str, Any]:
        named = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: column for name, column in named.items() if column is not None}

    def take(self, rows: NDArray[np.int64]) -> "Ranking":
        return replace(self, **{name: column[rows] for name, column in self.columns().items()})

    def within(self, groups: NDArray[np.bool_]) -> "Ranking":
        """Only the detections in the groups that are marked."""
        return self.take(np.flatnonzero(groups[self.group]))


def rank(
    scores: NDArray[np.float64],
    matches: Matches,
    lanes: NDArray[np.int32],
    groups: NDArray[np.int32],
    counted: NDArray[np.bool_],
    *,
    false_first: bool,
) -> Ranking:
    """Order the counted detections. Ties go by row, or with ``false_first`` against the recipe."""
    rows = np.flatnonzero(counted)
    # Sorting integers that hold the score and the row is ten times faster than a stable argsort.
    keys = (~np.abs(scores[rows]).astype(np.float32).view(np.uint32)).astype(np.uint64) << 32
    keys |= rows.astype(np.uint64)
    if false_first:
        keys |= (matches.hits[rows] & 1).astype(np.uint64) << 31
    order = (np.sort(keys) & (2**31 - 1)).astype(np.int64)
    narrow = lanes[order].astype(np.min_scalar_type(lanes.max(initial=0)))
    order = order[np.argsort(narrow, kind="stable")]
    sizes = np.bincount(narrow)
    return Ranking(
        lane=lanes[order],
        place=(np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)).astype(np.int32),
        group=groups[order],
        hits=matches.hits[order],
        skipped=matches.skipped[order],
        scores=scores[order],
    )


def stitch(parts: Sequence[Ranking]) -> Ranking:
    """One ranking from those of different groups. Parts of one ranking give it back exactly."""
    columns = [part.columns() for part in parts]
    merged = {name: np.concatenate([part[name] for part in columns]) for name in columns[0]}
    whole = Ranking(**merged)
    return whole.take(np.argsort(whole.lane.astype(np.int64) << 32 | whole.place, kind="stable"))


def class_precisions(
    ranking: Ranking, targets: NDArray[np.float64], weights: Weights, thresholds: int
) -> NDArray[np.float64]:
    """COCO's AP as ``(resamples, lanes)``, from ``targets`` of ``(groups, lanes)``; NaN if none."""
    return _core.average_precisions(
        ranking.hits,
        ranking.skipped,
        ranking.group,
        np.searchsorted(ranking.lane, np.arange(targets.shape[1] + 1)),
        np.ascontiguousarray(weights),
        weights @ targets,
        thresholds,
    )


def running_counts(
    ranking: Ranking, weights: Weights
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Found targets and false boxes down to each hit of a single lane, as ``(hits, resamples)``."""
    hit = ranking.hits & 1 == 1
    next_hit = np.cumsum(hit)[~hit]
    between = coo_array(
        (np.ones(len(next_hit)), (next_hit, ranking.group[~hit])),
        shape=(int(hit.sum()) + 1, weights.shape[1]),
    )
    found = np.cumsum(weights.T[ranking.group[hit]], axis=0)
    return found, np.cumsum(between.tocsr() @ weights.T, axis=0)[:-1]


def passed_counts(
    ranking: Ranking, weights: Weights
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Found targets and false boxes above the score threshold, for each resample."""
    hit = ranking.hits & 1 == 1
    passed = True if ranking.passed is None else ranking.passed
    found, false = (
        weights @ np.bincount(ranking.group[kind & passed], minlength=weights.shape[1])
        for kind in (hit, ~hit)
    )
    return found, false
