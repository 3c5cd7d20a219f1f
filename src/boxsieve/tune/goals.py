"""What a search can aim for. Each goal turns a ranking into a utility, where more is better."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import ScoredBoxes
from boxsieve.evaluate.matching import COCO_THRESHOLDS, detection_limit, match
from boxsieve.tune.ranking import Ranking, Weights, class_precisions, rank
from boxsieve.tune.result import GoalName
from boxsieve.tune.tuning_set import TuningSet

Values = NDArray[np.float64]


class Goal(ABC):
    """A measure of detections on labelled pictures.

    Attributes:
        thresholds: How many of COCO's IoU thresholds a detection is judged at.
        least_gain: A smaller gain in utility isn't worth leaving the baseline for.
    """

    name: GoalName
    thresholds = 1
    least_gain = 0.001

    def __init__(self, data: TuningSet) -> None:
        self.data = data

    @abstractmethod
    def rank(self, detections: ScoredBoxes) -> Ranking: ...

    @abstractmethod
    def utility(self, ranking: Ranking, weights: Weights) -> Values: ...

    def score(self, utility: Values) -> Values:
        """The figure that people see."""
        return utility

    def gain(self, utility: Values, baseline: Values) -> Values:
        """The change in the score, positive where it is for the better."""
        return np.abs(self.score(utility) - self.score(baseline)) * np.sign(utility - baseline)

    def shortfall(self, ranking: Ranking, weights: Weights) -> Values:
        """How far the ranking is from a condition that comes before any utility."""
        return np.zeros(len(weights))

    def merit(self, ranking: Ranking, weights: Weights) -> Values:
        """The utility, made worse than any other where the condition isn't met."""
        return self.utility(ranking, weights) - 1e4 * self.shortfall(ranking, weights)


class AveragePrecision(Goal):
    """COCO's AP, or with one threshold AP50."""

    def __init__(self, data: TuningSet, thresholds: int = COCO_THRESHOLDS) -> None:
        super().__init__(data)
        self.name = "ap50" if thresholds == 1 else "ap"
        self.thresholds = thresholds
        self.limit = detection_limit(data.truth)
        self.targets = data.targets_by_lane(np.arange(len(data.classes)))

    def rank(self, detections: ScoredBoxes) -> Ranking:
        matches = match(detections, self.data.truth, self.thresholds, self.limit)
        lanes = np.searchsorted(self.data.classes, detections.labels).astype(np.int32)
        counted = matches.skipped < 2**self.thresholds - 1
        groups = self.data.group_of_row(detections)
        return rank(detections.scores, matches, lanes, groups, counted, false_first=False)

    def by_class(self, ranking: Ranking, weights: Weights) -> Values:
        return class_precisions(ranking, self.targets, weights, self.thresholds)

    def utility(self, ranking: Ranking, weights: Weights) -> Values:
        table = self.by_class(ranking, weights)
        return np.nansum(table, axis=1) / np.maximum(np.isfinite(table).sum(axis=1), 1)
