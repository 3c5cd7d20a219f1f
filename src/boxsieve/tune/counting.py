"""Goals on the counts above score thresholds, at IoU 0.5, and the choice of those thresholds."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from boxsieve.backends.steps import PerClass
from boxsieve.boxes.sets import BoxSet, ScoredBoxes
from boxsieve.evaluate.matching import Outcomes, match
from boxsieve.tune.goals import Goal, Values
from boxsieve.tune.ranking import Ranking, Weights, passed_counts, rank, running_counts
from boxsieve.tune.result import GoalName
from boxsieve.tune.tuning_set import TARGETS_FOR_OWN_SETTING, TuningSet

USUAL_THRESHOLD = 0.25
_RESAMPLES_AT_ONCE = 100  # bounds the memory of running counts
_NOISE = 1.0  # standard errors
_LEAST_SHARE_KEPT = 0.75


class CountingGoal(Goal):
    """Each class in ``own`` has a lane, and so a score threshold; the others share the last."""

    def __init__(self, data: TuningSet, own: NDArray[np.bool_] | None = None) -> None:
        super().__init__(data)
        own = data.class_sizes >= TARGETS_FOR_OWN_SETTING if own is None else own
        self.lane_of_class = np.where(own, np.cumsum(own) - 1, own.sum()).astype(np.int32)
        self.targets = data.targets_by_lane(self.lane_of_class)
        self.lanes = self.targets.shape[1]

    def rank(self, detections: ScoredBoxes) -> Ranking:
        matches = self._match(detections)
        lanes, groups = self.lanes_of(detections), self.data.group_of_row(detections)
        counted = matches.skipped == 0
        return rank(detections.scores, matches, lanes, groups, counted, false_first=True)

    def lanes_of(self, detections: ScoredBoxes) -> NDArray[np.int32]:
        return self.lane_of_class[np.searchsorted(self.data.classes, detections.labels)]

    def utility(self, ranking: Ranking, weights: Weights) -> Values:
        lanes = ranking.by_lane(self.lanes)
        starts = range(_RESAMPLES_AT_ONCE, len(weights), _RESAMPLES_AT_ONCE)
        return np.concatenate([self._utility(lanes, part) for part in np.split(weights, starts)])

    def score_thresholds(self, ranking: Ranking, weights: Weights, calibrated: bool) -> Values:
        """One for each lane. ``calibrated`` says that the scores are probabilities."""
        lanes = ranking.within(weights[0] > 0).by_lane(self.lanes)
        targets = weights[0] @ self.targets
        return np.array(
            [self._threshold(lane, at, targets[at], calibrated) for at, lane in enumerate(lanes)]
        )

    def by_class(self, thresholds: Values) -> dict[int | str, float]:
        """The lanes' thresholds as a setting."""
        own = zip(self.data.classes.tolist(), thresholds[self.lane_of_class].tolist(), strict=True)
        return {**dict(own), "default": USUAL_THRESHOLD}

    def last_filter(self, thresholds: Values) -> PerClass:
        return float(thresholds[0]) if self.lanes == 1 else self.by_class(thresholds)

    def _match(self, detections: ScoredBoxes) -> Outcomes:
        return match(detections, self.data.truth)

    @abstractmethod
    def _utility(self, lanes: list[Ranking], weights: Weights) -> Values: ...

    @abstractmethod
    def _threshold(self, lane: Ranking, at: int, targets: float, calibrated: bool) -> float: ...


class _TradeOff(CountingGoal):
    """Misses against false boxes: at the recipe's thresholds, or at the best while it has none."""

    @abstractmethod
    def _value(self, found: Values, false: Values, targets: Values | float) -> Values: ...

    @abstractmethod
    def _miss_cost(self, best_value: float) -> float:
        """How many false boxes a miss is worth, near the best threshold."""

    def _utility(self, lanes: list[Ranking], weights: Weights) -> Values:
        found, false = self._counts(lanes, weights)
        return self._value(found, false, weights @ self.targets.sum(axis=1))

    def _counts(self, lanes: list[Ranking], weights: Weights) -> Values:
        totals = np.zeros((2, len(weights)))
        for lane, targets in zip(lanes, (weights @ self.targets).T, strict=True):
            if lane.passed is not None:
                totals += passed_counts(lane, weights)
            else:
                counts = np.pad(running_counts(lane, weights), ((0, 0), (1, 0), (0, 0)))
                best = self._value(counts[0], counts[1], targets).argmax(axis=0)
                totals += counts[:, best, np.arange(len(weights))]
        return totals

    def _threshold(self, lane: Ranking, at: int, targets: float, calibrated: bool) -> float:
        """Of those that do as well as the best within the noise, the one nearest to the usual."""
        scores = np.concatenate([[np.inf], lane.scores, [-np.inf]])
        kept = np.flatnonzero(scores[:-1] > scores[1:])  # tied scores pass or fail together
        found = np.append(0, np.cumsum(lane.hits & 1, dtype=np.float64))[kept]
        false = kept - found
        values = self._value(found, false, targets)
        best = int(values.argmax())
        cost = self._miss_cost(values[best])
        more_found, more_false = found - found[best], false - false[best]
        noise = _NOISE * np.sqrt(np.abs(cost**2 * more_found + more_false))
        good = (more_false - cost * more_found <= noise) & (
            found >= _LEAST_SHARE_KEPT * found[best]
        )
        # Keeping a box pays if its chance of being true is above 1 / (1 + cost).
        usual = round(1 / (1 + cost), 2) if calibrated and found[best] else USUAL_THRESHOLD
        usual_kept = np.count_nonzero(lane.scores > usual)
        count = kept[good][np.abs(kept[good] - usual_kept).argmin()]
        return usual if count == usual_kept else threshold_keeping(lane.scores, count)


class F1(_TradeOff):
    """F1 of all classes together. Each lane's threshold serves its own F1, so none is given up."""

    name = "f1"

    def _value(self, found: Values, false: Values, targets: Values | float) -> Values:
        return 2 * found / np.maximum(found + false + targets, 1)

    def _miss_cost(self, best_value: float) -> float:
        return 2 / max(best_value, 0.01) - 1


class LeastCost(_TradeOff):
    """The cost of a picture's errors, where a false box costs 1."""

    name: GoalName = "cost"

    def __init__(self, data: TuningSet, miss_cost: float) -> None:
        super().__init__(data)
        self.miss_cost = miss_cost
        # Utilities are shares of the cost of finding nothing, and so on the scale of the others.
        self._unit = miss_cost * len(data.targets.labels) / len(data.groups)

    def _utility(self, lanes: list[Ranking], weights: Weights) -> Values:
        return super()._utility(lanes, weights) / (weights @ self.data.group_sizes) / self._unit

    def score(self, utility: Values) -> Values:
        return 0 - utility * self._unit

    def _value(self, found: Values, false: Values, targets: Values | float) -> Values:
        return (found - targets) * self.miss_cost - false

    def _miss_cost(self, best_value: float) -> float:
        return self.miss_cost


class CountingError(LeastCost):
    """By how many objects a picture's count is off, added up over the classes.

    That is the cost of errors at 1 each, if a picture's best boxes find its targets wherever they
    lie.
    """

    name = "count"

    def __init__(self, data: TuningSet) -> None:
        super().__init__(data, 1.0)
        self._cells = np.sort(self._cell_of_row(data.targets))

    def _match(self, detections: ScoredBoxes) -> Outcomes:
        matches = super()._match(detections)
        rows = np.flatnonzero(matches.skipped == 0)
        cells = self._cell_of_row(detections)[rows]
        order = np.lexsort([-detections.scores[rows], cells])
        cells = cells[order]
        wanted = np.searchsorted(self._cells, cells, "right") - np.searchsorted(self._cells, cells)
        hits = np.zeros_like(matches.hits)
        hits[rows[order]] = np.arange(len(cells)) - np.searchsorted(cells, cells) < wanted
        return replace(matches, hits=hits, target=hits.astype(np.int64) - 1)

    def _cell_of_row(self, boxes: BoxSet) -> NDArray[np.int64]:
        classes = self.data.classes
        return boxes.picture_of_row() * len(classes) + np.searchsorted(classes, boxes.labels)


def threshold_keeping(scores: Values, count: int) -> float:
    """A number with few digits that the first ``count`` of these falling scores are above."""
    low = float(scores[count]) if count < len(scores) else 0.0
    high = float(scores[count - 1]) if count else max(1.0, 2 * low)
    if high == 0:
        return -1.0
    middle, slack = (low + high) / 2, (high - low) / 4
    rounded = (float(f"{middle:.{digits}g}") for digits in range(2, 18))
    return next(number for number in rounded if abs(number - middle) <= slack)
