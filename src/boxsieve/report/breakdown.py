"""The results on unseen pictures, by class and by size, before and after."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boxsieve.evaluate import ClassResult, Evaluation, evaluate
from boxsieve.evaluate.summary import ScoreThreshold, class_thresholds
from boxsieve.report.marks import Side
from boxsieve.tune.result import TuneResult

MAX_CLASSES = 2000
MAX_MATRIX = 10  # classes; the rest share a row and a column


@dataclass(frozen=True, slots=True)
class Results:
    """One side on unseen pictures: its whole ranking, and its boxes above the thresholds."""

    title: str
    ranking: Evaluation
    in_use: Evaluation


@dataclass(frozen=True, slots=True)
class ClassRow:
    """A class that has targets. The lists have an entry for each side."""

    threshold: float
    ranking: list[ClassResult]
    in_use: list[ClassResult]


@dataclass(frozen=True, slots=True)
class Matrix:
    """Confusion, for each side. The last row is the background, and the last column the misses."""

    names: list[str]
    counts: list[list[list[int]]]


def results_of(result: TuneResult, sides: Sequence[Side]) -> list[Results]:
    """For the baseline and the recipe, or for the recipe alone."""
    pairs = [
        (result.unseen_before, result.evaluation_before),
        (result.unseen_after, result.evaluation_after),
    ]
    return [
        Results(side.title, evaluate(boxes, result.truth), in_use)
        for side, (boxes, in_use) in zip(sides, pairs[-len(sides) :], strict=True)
    ]


def class_rows(results: Sequence[Results], thresholds: ScoreThreshold) -> list[ClassRow]:
    """The classes with the most targets first."""
    rankings = zip(*(_labelled(each.ranking) for each in results), strict=True)
    in_use = zip(*(_labelled(each.in_use) for each in results), strict=True)
    labels = np.array([each.label for each in _labelled(results[0].ranking)])
    rows = [
        ClassRow(threshold, list(ranking), list(counts))
        for threshold, ranking, counts in zip(
            class_thresholds(thresholds, labels).tolist(), rankings, in_use, strict=True
        )
    ]
    return sorted(rows, key=lambda row: -row.ranking[0].targets)


def confusion(results: Sequence[Results]) -> Matrix:
    """Of many classes, those that are confused most, and then those with the most targets."""
    classes = {each.label: each for side in results for each in side.in_use.classes}
    confused = Counter[int | None]()
    for cell in (cell for side in results for cell in side.in_use.confusion):
        if cell.truth != cell.detected and None not in (cell.truth, cell.detected):
            confused.update({cell.truth: cell.count, cell.detected: cell.count})
    ranked = sorted(classes, key=lambda label: (-confused[label], -classes[label].targets))
    shown = sorted(ranked[:MAX_MATRIX])
    names = [classes[label].name for label in shown] + ["all others"] * (len(shown) < len(classes))
    place = {None: len(names)} | {label: position for position, label in enumerate(shown)}
    counts = np.zeros((len(results), len(names) + 1, len(names) + 1), np.int64)
    for table, side in zip(counts, results, strict=True):
        for cell in side.in_use.confusion:
            row, column = (place.get(label, len(shown)) for label in (cell.truth, cell.detected))
            table[row, column] += cell.count
    return Matrix(names, counts.tolist())


def _labelled(evaluation: Evaluation) -> list[ClassResult]:
    return [each for each in evaluation.classes if each.targets]
