"""What went wrong: the kinds of error, the classes that are confused, and how true scores are."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.evaluate.matching import Matches, match

FALSE_KINDS = ("duplicate", "misplaced", "wrong_class", "background")
NEAR_IOU = 0.1  # a false box that overlaps no target this much is on the background
_BINS = 10


@dataclass(frozen=True, slots=True)
class ErrorKinds:
    """The errors at a score threshold. The first four add up to the false boxes.

    Attributes:
        duplicate: It fits a target of its class, which a better box has found.
        misplaced: It overlaps a target by an IoU of 0.1 or more, but fits none.
        wrong_class: It fits only a target of another class.
        background: It is near no target.
        missed: Targets that no box found.
    """

    duplicate: int
    misplaced: int
    wrong_class: int
    background: int
    missed: int


@dataclass(frozen=True, slots=True)
class Confusion:
    """A cell of the confusion matrix: how often a class of the truth was detected as a class.

    ``truth`` is None for false boxes, and ``detected`` for targets that no box of any class took.
    """

    truth: int | None
    detected: int | None
    count: int


@dataclass(frozen=True, slots=True)
class ScoreBin:
    """The detections with scores above ``low``, up to ``high``, and the share that is right."""

    low: float
    high: float
    detections: int
    mean_score: float
    precision: float


def false_kinds(false_boxes: ScoredBoxes, truth: Truth, match_iou: float) -> NDArray[np.int64]:
    """For each of these false boxes, the position of its kind in ``FALSE_KINDS``."""
    targets = truth.select(~truth.ignore)
    own = match(false_boxes, targets, [match_iou], exclusive=False).found
    ious = [min(NEAR_IOU, match_iou), match_iou]
    other = match(false_boxes, targets, ious, any_class=True, exclusive=False).hits
    kinds = {"duplicate": own, "wrong_class": other > 1, "misplaced": other == 1}
    codes = [FALSE_KINDS.index(kind) for kind in kinds]
    return np.select(list(kinds.values()), codes, FALSE_KINDS.index("background"))


def confusion_matrix(
    hit_labels: NDArray[np.int64], false_boxes: ScoredBoxes, missed: Truth, match_iou: float
) -> tuple[Confusion, ...]:
    """The cells that are not 0. A false box may take a missed target of another class."""
    outcomes = match(false_boxes, missed, [match_iou], any_class=True)
    left = np.delete(missed.labels, outcomes.target[outcomes.found])
    classes = np.unique(np.concatenate([hit_labels, false_boxes.labels, missed.labels]))
    none = len(classes)
    hits, taken, detected, left = (
        np.searchsorted(classes, labels)
        for labels in (hit_labels, missed.labels, false_boxes.labels, left)
    )
    rows = np.concatenate([hits, np.append(taken, none)[outcomes.target], left])
    columns = np.concatenate([hits, detected, np.full(len(left), none)])
    cells, counts = np.unique(rows * (none + 1) + columns, return_counts=True)
    labels = [*classes.tolist(), None]
    return tuple(
        Confusion(labels[cell // (none + 1)], labels[cell % (none + 1)], count)
        for cell, count in zip(cells.tolist(), counts.tolist(), strict=True)
    )


def reliability(scores: NDArray[np.float64], matches: Matches) -> tuple[ScoreBin, ...]:
    """The tenths of score that hold detections; nothing if the scores can't be probabilities."""
    scores, hit = scores[~matches.ignored], matches.hit[~matches.ignored]
    if scores.min(initial=0) < 0 or scores.max(initial=0) > 1:
        return ()
    edges = np.arange(_BINS + 1) / _BINS
    bins = np.searchsorted(edges[1:-1], scores)
    counts, sums, right = (np.bincount(bins, each, _BINS).tolist() for each in (None, scores, hit))
    return tuple(
        ScoreBin(index / _BINS, (index + 1) / _BINS, n, sums[index] / n, right[index] / n)
        for index, n in enumerate(counts)
        if n
    )
