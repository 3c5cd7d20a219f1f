"""The goal of the fewest false boxes at a wanted recall."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from boxsieve.backends.steps import PerClass
from boxsieve.tune.counting import CountingGoal, threshold_keeping
from boxsieve.tune.goals import Values
from boxsieve.tune.ranking import Ranking, Weights, passed_counts, running_counts
from boxsieve.tune.tuning_set import TARGETS_FOR_OWN_SETTING, TuningSet

_LEVELS = np.linspace(0, 1, 8)
_WIDEST_STRETCH = 0.15


class FewestFalseBoxes(CountingGoal):
    """False boxes a picture at a recall, of all classes together or of each.

    The count at one recall hangs on a single target's score. So the measure is the geometric mean
    over a short stretch of recalls that ends at the wanted one, or at the highest that the
    candidates allow. A recall out of a recipe's reach costs as much as keeping every candidate.
    """

    name = "recall"
    least_gain = 0.02

    def __init__(self, data: TuningSet, recall: PerClass) -> None:
        by_class = recall if isinstance(recall, Mapping) else {"default": recall}
        labels = data.classes.tolist()
        own = np.array([label in by_class for label in labels])
        if isinstance(recall, Mapping):
            own |= data.class_sizes >= TARGETS_FOR_OWN_SETTING
        super().__init__(data, own)
        self.wanted = np.empty(self.lanes)
        self.wanted[self.lane_of_class] = [by_class.get(k, by_class.get("default")) for k in labels]
        self._raw = self.rank(data.candidates)
        self._floor = 1 / len(data.groups)  # keeps the logarithm of no false boxes finite

    @cached_property
    def ceiling(self) -> Values:
        """Each lane's recall of all the candidates, with none suppressed."""
        return self.reach(self._raw, self.data.weights())[0]

    def reach(self, ranking: Ranking, weights: Weights) -> Values:
        """The recall with no score threshold, as ``(resamples, lanes)``."""
        found, hit = np.zeros_like(self.targets), ranking.hits & 1 == 1
        np.add.at(found, (ranking.group[hit], ranking.lane[hit]), 1)
        return weights @ found / np.maximum(weights @ self.targets, 1)

    def levels(self, weights: Weights) -> Values:
        """The recalls to average over, highest first, as ``(levels, resamples, lanes)``."""
        targets = np.maximum(weights @ self.targets, 1)
        top = np.minimum(self.wanted, weights @ self._raw_counts[0] / targets)
        stretch = np.minimum(np.maximum(2 * (1 - top), 10 / targets), _WIDEST_STRETCH)
        return np.maximum(top - _LEVELS[:, None, None] * stretch, 0)

    def shortfall(self, ranking: Ranking, weights: Weights) -> Values:
        targets = weights @ self.targets
        possible = weights @ self._raw_counts[0] >= self.wanted * targets - 1e-9
        needed = np.where(possible & (targets > 0), self.wanted, self.reach(self._plain, weights))
        return np.maximum(needed - self.reach(ranking, weights) - 1e-12, 0).sum(axis=1)

    def to_keep(self, lane: int, targets: float) -> int:
        """Keeping k of n targets finds a new one with probability k / (n + 1), not k / n."""
        return math.ceil(self.wanted[lane] * (targets + 1) - 1e-9)

    def score(self, utility: Values) -> Values:
        return np.maximum(np.exp(-utility) - self._floor, 0)

    @cached_property
    def _plain(self) -> Ranking:
        return self.rank(self.data.plain[0])

    @cached_property
    def _raw_counts(self) -> Values:
        """Found targets, then false boxes, each as ``(groups, lanes)``."""
        each_group = np.eye(len(self.targets))
        counts = [passed_counts(lane, each_group) for lane in self._raw.by_lane(self.lanes)]
        return np.stack(counts, axis=2)

    def _utility(self, lanes: list[Ranking], weights: Weights) -> Values:
        targets = weights @ self.targets
        needed = np.maximum(self.levels(weights) * targets, 1) - 1e-9
        most_false = weights @ self._raw_counts[1]
        costs = np.zeros(needed.shape[:2])
        for at, lane in enumerate(lanes):
            found, false = running_counts(lane, weights)
            reached_at = np.array([(found < level).sum(axis=0) for level in needed[:, :, at]])
            own = np.take_along_axis(np.vstack([false, most_false[:, at]]), reached_at, axis=0)
            costs += own * (targets[:, at] > 0)
        return -np.log(costs / (weights @ self.data.group_sizes) + self._floor).mean(axis=0)

    def _threshold(self, lane: Ranking, at: int, targets: float, calibrated: bool) -> float:
        hit_scores = lane.scores[lane.hits & 1 == 1]
        if not len(hit_scores):
            return 0.0
        last = min(self.to_keep(at, targets), len(hit_scores)) - 1
        return threshold_keeping(lane.scores, int((lane.scores >= hit_scores[last]).sum()))
