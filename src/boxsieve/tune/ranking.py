"""Detections matched with the truth and put in order, from which every goal is computed.

A measure takes ``weights`` of shape ``(resamples, groups)``: how often each group of pictures
counts. Folds and bootstrap resamples are then only other weights on the same matches.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from boxsieve.evaluate.matching import Outcomes
from boxsieve.evaluate.precision import best_first, lane_precisions

Weights = NDArray[np.float64]


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranking:
    """Matched detections, lane by lane and best first. A lane is a class, or several together.

    Attributes:
        place: The detection's place in its lane among those of all pictures. It stands in for the
            score when recipes with different scales of score are put together.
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

    def take(self, rows: NDArray[np.int64] | slice) -> "Ranking":
        return replace(self, **{name: column[rows] for name, column in self.columns().items()})

    def within(self, groups: NDArray[np.bool_]) -> "Ranking":
        """Only the detections in the groups that are marked."""
        return self.take(np.flatnonzero(groups[self.group]))

    def by_lane(self, count: int) -> list["Ranking"]:
        starts = np.searchsorted(self.lane, np.arange(count + 1))
        return [self.take(slice(start, end)) for start, end in pairwise(starts)]


def rank(
    scores: NDArray[np.float64],
    matches: Outcomes,
    lanes: NDArray[np.int32],
    groups: NDArray[np.int32],
    counted: NDArray[np.bool_],
    *,
    false_first: bool,
) -> Ranking:
    """Order the counted detections. Ties go by row, or with ``false_first`` against the recipe."""
    order = best_first(
        scores, lanes, np.flatnonzero(counted), matches.found if false_first else None
    )
    lane = lanes[order]
    sizes = np.bincount(lane)
    return Ranking(
        lane=lane,
        place=(np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)).astype(np.int32),
        group=groups[order],
        hits=matches.hits[order],
        skipped=matches.skipped[order],
        scores=scores[order],
    )


def interleave(parts: Sequence[Ranking]) -> Ranking:
    """One ranking from those of different groups. Parts of one ranking give it back exactly."""
    columns = [part.columns() for part in parts]
    merged = {name: np.concatenate([part[name] for part in columns]) for name in columns[0]}
    whole = Ranking(**merged)
    return whole.take(np.argsort(whole.lane.astype(np.int64) << 32 | whole.place, kind="stable"))


def class_precisions(
    ranking: Ranking, targets: NDArray[np.float64], weights: Weights, thresholds: int
) -> NDArray[np.float64]:
    """COCO's AP as ``(resamples, lanes)``, from ``targets`` of ``(groups, lanes)``; NaN if none."""
    return lane_precisions(
        ranking.lane, ranking.hits, ranking.skipped, thresholds, targets, ranking.group, weights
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
