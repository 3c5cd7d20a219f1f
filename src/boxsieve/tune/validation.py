"""Cross-validation: what each strategy gains on unseen pictures, and how sure that is."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np
from scipy import stats

from boxsieve.suppress.rescore import Rescore
from boxsieve.tune.counting import F1, CountingGoal
from boxsieve.tune.goals import Values
from boxsieve.tune.groups import FOLDS
from boxsieve.tune.ranking import Ranking, interleave
from boxsieve.tune.result import Interval
from boxsieve.tune.strategies import RecipeMaker, Strategy
from boxsieve.tune.tuning_set import HIDDEN_SETS, Hidden, Stages, TuningSet

_RESAMPLES = 200
# Resampling sees only the noise of the test pictures. The folds' recipes also share most of their
# examples, which widens the error by the root of 1 + k / (k - 1) (Nadeau and Bengio, 2003).
_SHARED_EXAMPLES = np.sqrt(1 + FOLDS / (FOLDS - 1))
# Standard errors: that some gain must reach to leave the baseline, and that each is marked down by.
_EVIDENCE, _CAUTION = 1.5, 0.5
_COST_OF_COMPLEXITY = 0.2  # of the goal's least gain


@dataclass(frozen=True, eq=False)
class Finalist:
    """A strategy after cross-validation.

    Attributes:
        made: Its recipe without each set of hidden folds, and without score thresholds.
        unseen: Each fold's detections by the recipe that was made without it.
        utilities: Of those, on the pictures as they are and then in each bootstrap resample.
        merit: On the pictures as they are.
    """

    strategy: Strategy
    made: dict[Hidden, Stages]
    unseen: Ranking
    utilities: Values
    merit: float


class CrossValidation:
    """Tests strategies, and compares them with the baseline in the same resamples.

    Attributes:
        counting: The goal that sets the score thresholds.
        weights: Of the groups as they are, then in each resample.
    """

    def __init__(self, maker: RecipeMaker, baseline: Strategy, scenes: int, seed: int) -> None:
        self.maker, self.goal, self.data = maker, maker.goal, maker.data
        self.counting = self.goal if isinstance(self.goal, CountingGoal) else F1(self.data)
        groups = len(self.data.group_sizes)
        self.scenes = min(scenes, groups)
        draws = np.random.default_rng(seed).multinomial(groups, [1 / groups] * groups, _RESAMPLES)
        self.weights = np.vstack([self.data.weights(), draws])
        self._today = baseline
        self.baseline = self.validate(baseline)

    def data_of(self, strategy: Strategy) -> TuningSet:
        return self.data.today if strategy is self._today else self.data

    def validate(self, strategy: Strategy, advance: Callable[[], None] = lambda: None) -> Finalist:
        made: dict[Hidden, Stages] = {}
        parts: list[Ranking] = []
        for hidden in HIDDEN_SETS:
            stages = made[hidden] = self.maker.make(strategy, hidden)
            for fold in hidden:
                if not parts or stages != made[fold - 1,]:
                    whole = ranking = self.goal.rank(self.data_of(strategy).run(stages))
                if self.counting is self.goal:
                    thresholds = self.thresholds(stages, hidden, whole)
                    ranking = replace(whole, passed=whole.scores > thresholds[whole.lane])
                parts.append(ranking.within(self.data.fold_of_group == fold))
            advance()
        unseen = interleave(parts)
        merit = float(self.goal.merit(unseen, self.data.weights())[0])
        return Finalist(strategy, made, unseen, self.goal.utility(unseen, self.weights), merit)

    def thresholds(self, stages: Stages, hidden: Hidden, ranking: Ranking) -> Values:
        """For each of the counting goal's lanes, from its ranking of the stages' detections."""
        calibrated = bool(stages) and isinstance(stages[-1], Rescore)
        return self.counting.score_thresholds(ranking, self.data.weights(hidden), calibrated)

    def best(self, finalists: Sequence[Finalist]) -> Finalist:
        """The one with the best expected gain.

        Where nothing can be gained, one of many rows still looks best by luck, and then loses. Once
        any row shows that the baseline can be beaten, the highest is the best bet, however noisy.
        """
        surest = max(finalists, key=partial(self._marked_down, _EVIDENCE))
        if surest is self.baseline:
            return surest
        return max(finalists, key=partial(self._marked_down, _CAUTION))

    def _marked_down(self, errors: float, finalist: Finalist) -> float:
        if finalist is self.baseline:
            return self.goal.least_gain
        noise = np.std(finalist.utilities[1:] - self.baseline.utilities[1:])
        cost = _COST_OF_COMPLEXITY * self.goal.least_gain * finalist.strategy.complexity
        return float(finalist.merit - self.baseline.merit - errors * noise - cost)

    def score(self, finalist: Finalist) -> float:
        return float(self.goal.score(finalist.utilities[:1])[0])

    def gain(self, finalist: Finalist) -> Interval:
        """Found in utilities, where the noise is even, as it is not in a count of false boxes."""
        today = self.baseline.utilities
        changes = np.array(astuple(self.interval(finalist.utilities - today, 0.95)))
        return Interval(*self.goal.gain(today[0] + changes, today[:1]).tolist())

    def interval(self, values: Values, confidence: float) -> Interval:
        """From a figure and its resamples: their spread on each side, times Student's t."""
        count = max(self.scenes, FOLDS)
        errors = stats.t.ppf((1 + confidence) / 2, count - 1) * np.sqrt(count / (count - 1))
        # Each side's root mean square is steadier from seed to seed than a quantile of its tail.
        offsets = values[1:] - np.median(values[1:])
        below, above = (
            float(errors * _SHARED_EXAMPLES * np.sqrt(2 * np.mean(side**2)))
            for side in (offsets.clip(max=0), offsets.clip(min=0))
        )
        value = float(values[0])
        return Interval(value, value - below, value + above)
