"""What a search can aim for. Each goal turns a ranking into a utility, where more is better."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import ScoredBoxes
from boxsieve.evaluate.coco import detection_limit
from boxsieve.tune.ranking import (
    COCO_THRESHOLDS,
    Ranking,
    Weights,
    class_precisions,
    match,
    passed_counts,
    rank,
    running_counts,
)
from boxsieve.tune.result import GoalName
from boxsieve.tune.scene import Scene

Values = NDArray[np.float64]
_RESAMPLES_AT_ONCE = 100  # bounds the memory of running counts


class Goal(ABC):
    """A measure of detections on a scene.

    Attributes:
        thresholds: How many of COCO's IoU thresholds a detection is judged at.
        least_gain: A smaller gain in utility isn't worth leaving plain NMS for.
    """

    name: GoalName
    thresholds = 1
    least_gain = 0.001

    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    @abstractmethod
    def rank(self, detections: ScoredBoxes) -> Ranking: ...

    @abstractmethod
    def utility(self, ranking: Ranking, weights: Weights) -> Values: ...

    def score(self, utility: Values) -> Values:
        """The figure that people see."""
        return utility

    def gain(self, utility: Values, baseline: Values) -> Values:
        return utility - baseline

    def shortfall(self, ranking: Ranking, weights: Weights) -> Values:
        """How far the ranking is from a condition that comes before any utility."""
        return np.zeros(len(weights))

    def merit(self, ranking: Ranking, weights: Weights) -> Values:
        """The utility, made worse than any other where the condition isn't met."""
        return self.utility(ranking, weights) - 1e4 * self.shortfall(ranking, weights)

    def score_threshold(self, ranking: Ranking, weights: Weights) -> float | None:
        """The threshold that the recipe ends with, if the goal needs one."""
        return None


class AveragePrecision(Goal):
    """COCO's AP, or with one threshold AP50."""

    def __init__(self, scene: Scene, thresholds: int = COCO_THRESHOLDS) -> None:
        super().__init__(scene)
        self.name = "ap50" if thresholds == 1 else "ap"
        self.thresholds = thresholds
        self.limit = detection_limit(scene.truth)
        self.targets = np.zeros((len(scene.group_sizes), len(scene.classes)))
        lanes = np.searchsorted(scene.classes, scene.targets.labels)
        np.add.at(self.targets, (scene.group_of_row(scene.targets), lanes), 1)

    def rank(self, detections: ScoredBoxes) -> Ranking:
        classes = self.scene.classes
        matches = match(detections, self.scene.truth, self.thresholds, self.limit)
        lanes = np.searchsorted(classes[:-1], detections.labels).astype(np.int32)
        counted = (classes[lanes] == detections.labels) & (matches.skipped < 2**self.thresholds - 1)
        groups = self.scene.group_of_row(detections)
        return rank(detections.scores, matches, lanes, groups, counted, false_first=False)

    def by_class(self, ranking: Ranking, weights: Weights) -> Values:
        return class_precisions(ranking, self.targets, weights, self.thresholds)

    def utility(self, ranking: Ranking, weights: Weights) -> Values:
        table = self.by_class(ranking, weights)
        return np.nansum(table, axis=1) / np.maximum(np.isfinite(table).sum(axis=1), 1)


class CountingGoal(Goal):
    """A goal on the counts of all classes together, at IoU 0.5 and one score threshold."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.targets = scene.count_by_group(scene.targets)

    def rank(self, detections: ScoredBoxes) -> Ranking:
        matches = match(detections, self.scene.truth)
        lanes = np.zeros(len(detections.scores), dtype=np.int32)
        groups = self.scene.group_of_row(detections)
        counted = matches.skipped == 0
        return rank(detections.scores, matches, lanes, groups, counted, false_first=True)

    def utility(self, ranking: Ranking, weights: Weights) -> Values:
        starts = range(_RESAMPLES_AT_ONCE, len(weights), _RESAMPLES_AT_ONCE)
        return np.concatenate([self._utility(ranking, part) for part in np.split(weights, starts)])

    @abstractmethod
    def _utility(self, ranking: Ranking, weights: Weights) -> Values: ...

    @abstractmethod
    def _last_hit(self, found: Values, false: Values, targets: float) -> int:
        """The position, among the hits, of the last one to keep."""

    def score_threshold(self, ranking: Ranking, weights: Weights) -> float:
        seen = ranking.within(weights[0] > 0)
        found, false = running_counts(seen, weights)
        if not len(found):
            return 0.0
        last = self._last_hit(found[:, 0], false[:, 0], float(weights[0] @ self.targets))
        lowest = float(seen.scores[seen.hits & 1 == 1][last])
        below = float(seen.scores[seen.scores < lowest].max(initial=0))
        return _short_number_between(below, lowest)


class F1(CountingGoal):
    """F1 at the recipe's score threshold, or at the best one while it has none."""

    name = "f1"

    def _utility(self, ranking: Ranking, weights: Weights) -> Values:
        targets = weights @ self.targets
        if ranking.passed is not None:
            return _f1(*passed_counts(ranking, weights), targets)
        return _f1(*running_counts(ranking, weights), targets).max(axis=0, initial=0)

    def _last_hit(self, found: Values, false: Values, targets: float) -> int:
        return int(_f1(found, false, targets).argmax())


class FewestFalseBoxes(CountingGoal):
    """False boxes a picture at a recall.

    The count at one recall hangs on a single target's score. So the measure is the geometric mean
    over a short stretch of recalls that ends at the wanted one, or at the highest that the
    candidates allow. A recall out of a recipe's reach costs as much as keeping every candidate.
    """

    name = "recall"
    least_gain = 0.02
    _LEVELS = np.linspace(0, 1, 8)
    _WIDEST_STRETCH = 0.15

    def __init__(self, scene: Scene, recall: float) -> None:
        super().__init__(scene)
        self.recall = recall
        self._raw = self.rank(scene.candidates)
        self._floor = 1 / len(scene.groups)  # keeps the logarithm of no false boxes finite

    @cached_property
    def ceiling(self) -> float:
        """The recall of all the candidates, with none suppressed."""
        return float(self.reach(self._raw, self.scene.weights())[0])

    @cached_property
    def _plain(self) -> Ranking:
        return self.rank(self.scene.plain[0])

    @cached_property
    def _raw_counts(self) -> tuple[Values, Values]:
        return passed_counts(self._raw, np.eye(len(self.targets)))

    def reach(self, ranking: Ranking, weights: Weights) -> Values:
        """The recall with no score threshold."""
        found = np.bincount(ranking.group[ranking.hits & 1 == 1], minlength=len(self.targets))
        return weights @ found / np.maximum(weights @ self.targets, 1)

    def levels(self, weights: Weights) -> Values:
        """The recalls that the measure averages over, highest first, for each resample."""
        targets = np.maximum(weights @ self.targets, 1)
        top = np.minimum(self.recall, weights @ self._raw_counts[0] / targets)
        stretch = np.minimum(np.maximum(2 * (1 - top), 10 / targets), self._WIDEST_STRETCH)
        return np.maximum(top - self._LEVELS[:, None] * stretch, 0)

    def shortfall(self, ranking: Ranking, weights: Weights) -> Values:
        possible = weights @ self._raw_counts[0] >= self.recall * (weights @ self.targets) - 1e-9
        needed = np.where(possible, self.recall, self.reach(self._plain, weights))
        return np.maximum(needed - self.reach(ranking, weights) - 1e-12, 0)

    def _utility(self, ranking: Ranking, weights: Weights) -> Values:
        targets = np.maximum(weights @ self.targets, 1)
        most_false = weights @ self._raw_counts[1]
        needed = np.maximum(self.levels(weights) * targets, 1) - 1e-9
        found, false = running_counts(ranking, weights)
        reached_at = np.array([(found < level).sum(axis=0) for level in needed])
        costs = np.take_along_axis(np.vstack([false, most_false]), reached_at, axis=0)
        return -np.log(costs / (weights @ self.scene.group_sizes) + self._floor).mean(axis=0)

    def score(self, utility: Values) -> Values:
        return np.maximum(np.exp(-utility) - self._floor, 0)

    def gain(self, utility: Values, baseline: Values) -> Values:
        return self.score(baseline) - self.score(utility)

    def _last_hit(self, found: Values, false: Values, targets: float) -> int:
        # Keeping k of n targets finds a new one with probability k / (n + 1), not k / n.
        return min(math.ceil(self.recall * (targets + 1) - 1e-9), len(found)) - 1


def make_goal(scene: Scene, name: GoalName, min_recall: float | None) -> Goal:
    if min_recall is not None:
        return FewestFalseBoxes(scene, min_recall)
    if name == "f1":
        return F1(scene)
    return AveragePrecision(scene, 1 if name == "ap50" else COCO_THRESHOLDS)


def _f1(found: Values, false: Values, targets: Values | float) -> Values:
    return 2 * found / np.maximum(found + false + targets, 1)


def _short_number_between(low: float, high: float) -> float:
    """A number with few digits near the middle of ``low`` to ``high``, and below ``high``."""
    if high == 0:
        return -1.0  # a threshold is passed only by scores above it
    middle, slack = (low + high) / 2, (high - low) / 4
    rounded = (float(f"{middle:.{digits}g}") for digits in range(2, 18))
    return next(number for number in rounded if abs(number - middle) <= slack)
