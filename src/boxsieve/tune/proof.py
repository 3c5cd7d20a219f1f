"""Nested cross-validation: choose among the plans, and test the choice on unseen pictures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from boxsieve.recipe import ScoreFilter
from boxsieve.tune.goals import Goal, Values
from boxsieve.tune.groups import FOLDS
from boxsieve.tune.plans import SINGLE_METHOD, Plan, Planner
from boxsieve.tune.ranking import Ranking, Weights, stitch
from boxsieve.tune.result import Interval
from boxsieve.tune.scene import HIDDEN_SETS, Hidden, Stages

_RESAMPLES_TO_CHOOSE, _RESAMPLES_TO_REPORT = 100, 1000
_CHOICES = HIDDEN_SETS[: FOLDS + 1]


@dataclass(frozen=True, eq=False)
class Finalist:
    """A plan after cross-validation.

    Attributes:
        stages: Its recipe from all the pictures, with the score threshold if the goal has one.
        fold_stages: For each fold, its recipe without that fold, and without the threshold.
        parts: For each fold, that recipe's detections in the fold.
        merit: Its cross-validated merit in the pictures that each choice may see.
        resampled: The utility of the same detections in bootstrap resamples.
    """

    plan: Plan
    stages: Stages
    fold_stages: tuple[Stages, ...]
    parts: tuple[Ranking, ...]
    merit: dict[Hidden, float]
    resampled: dict[Hidden, Values]


@dataclass(frozen=True, eq=False)
class Outcome:
    """A finalist, and how the way that it was chosen does on unseen pictures.

    ``proven`` says that the gain over plain NMS is beyond the noise.
    """

    finalist: Finalist
    fold_stages: tuple[Stages, ...]
    unseen: Ranking
    score: float
    gain: Interval
    proven: bool


class Judge:
    """Cross-validates plans, and compares them with plain NMS in the same resamples."""

    def __init__(self, goal: Goal, planner: Planner, plain: Plan, seed: int) -> None:
        self.goal = goal
        self.scene = goal.scene
        self.planner = planner
        rng = np.random.default_rng(seed)
        self._draws = {
            hidden: _resample(self.scene.weights(hidden), _RESAMPLES_TO_CHOOSE, rng)
            for hidden in _CHOICES
        }
        self.resamples = _resample(self.scene.weights(), _RESAMPLES_TO_REPORT, rng)
        self.plain = self.validate(plain)
        self._plain_utilities = self._utilities(stitch(self.plain.parts))

    def validate(self, plan: Plan, advance: Callable[[], None] = lambda: None) -> Finalist:
        made: dict[Hidden, Stages] = {}
        thresholds: dict[Hidden, float | None] = {}
        parts: dict[tuple[Hidden, int], Ranking] = {}
        rankings: dict[str, Ranking] = {}
        for hidden in HIDDEN_SETS:
            stages = made[hidden] = self.planner.make(plan, hidden)
            key = repr(stages)
            if key not in rankings:
                if plan.fitted:
                    rankings.clear()  # a fit hardly ever comes out the same twice
                rankings[key] = self.goal.rank(self.scene.run(stages))
            ranking = rankings[key]
            thresholds[hidden] = self.goal.score_threshold(ranking, self.scene.weights(hidden))
            if (threshold := thresholds[hidden]) is not None:
                ranking = replace(ranking, passed=ranking.scores > threshold)
            for fold in hidden:
                parts[hidden, fold] = ranking.within(self.scene.fold_of_group == fold)
            advance()

        merit, resampled = {}, {}
        for hidden in _CHOICES:
            others = [fold for fold in range(FOLDS) if fold not in hidden]
            tested = stitch([parts[tuple(sorted((*hidden, fold))), fold] for fold in others])
            merit[hidden] = float(self.goal.merit(tested, self.scene.weights(hidden))[0])
            resampled[hidden] = self.goal.utility(tested, self._draws[hidden])
        ending = () if thresholds[()] is None else (ScoreFilter(threshold=thresholds[()]),)
        return Finalist(
            plan,
            made[()] + ending,
            tuple(made[fold,] for fold in range(FOLDS)),
            tuple(parts[(fold,), fold] for fold in range(FOLDS)),
            merit,
            resampled,
        )

    def outcome(self, finalists: Sequence[Finalist], confidence: float = 0.95) -> Outcome:
        """Choose among the finalists. Each fold tests the choice that was made without it."""
        per_fold = [_simplest_within_noise(finalists, (fold,)) for fold in range(FOLDS)]
        unseen = stitch([chosen.parts[fold] for fold, chosen in enumerate(per_fold)])
        utilities = self._utilities(unseen)
        gains = self.goal.gain(utilities, self._plain_utilities)
        low, high = self.bounds(gains[1:], 0.95)
        finalist = _simplest_within_noise(finalists, ())
        proven = (
            finalist is not self.plain
            and utilities[0] - self._plain_utilities[0] >= self.goal.least_gain
            and self.bounds(gains[1:], confidence)[0] > 0
        )
        return Outcome(
            finalist,
            tuple(chosen.fold_stages[fold] for fold, chosen in enumerate(per_fold)),
            unseen,
            float(self.goal.score(utilities[:1])[0]),
            Interval(float(gains[0]), min(low, float(gains[0])), max(high, float(gains[0]))),
            bool(proven),
        )

    def decide(self, finalists: Sequence[Finalist]) -> tuple[Outcome, Outcome]:
        """What to use, and the best attempt to beat plain NMS, which may be the same."""
        best = self.outcome(finalists)
        plain = self.outcome([self.plain])
        if best.proven or self.plain not in finalists:
            return best, best
        if self.falls_short(plain) and not self.falls_short(best):
            return best, best
        # Fitted stages can be too unsteady to prove on few pictures where a method's small gain is
        # not. This is a second try at the same claim, so it has to pass a stricter test.
        methods = [each for each in finalists if each.plan.complexity <= SINGLE_METHOD]
        simple = self.outcome(methods, confidence=0.99)
        return (simple, simple) if simple.proven else (plain, best)

    def falls_short(self, outcome: Outcome) -> bool:
        return bool(self.goal.shortfall(outcome.unseen, self.scene.weights())[0] > 0)

    def bounds(self, resampled: Values, confidence: float) -> tuple[float, float]:
        """Percentiles, widened for few groups as Student's t widens a normal interval."""
        groups = len(self.scene.group_sizes)
        spread = stats.t.ppf((1 + confidence) / 2, groups - 1) * np.sqrt(groups / (groups - 1))
        low, high = np.quantile(resampled, stats.norm.cdf([-spread, spread]))
        return float(low), float(high)

    def _utilities(self, ranking: Ranking) -> Values:
        """On the pictures as they are, then in each resample."""
        return self.goal.utility(ranking, np.vstack([self.scene.weights(), self.resamples]))


def _simplest_within_noise(finalists: Sequence[Finalist], hidden: Hidden) -> Finalist:
    """The noise is one standard error of the difference from the best, on the same pictures."""
    best = max(finalists, key=lambda each: each.merit[hidden])
    close = [
        each
        for each in finalists
        if best.merit[hidden] - each.merit[hidden]
        <= np.std(best.resampled[hidden] - each.resampled[hidden])
    ]
    return min(close, key=lambda each: (each.plan.complexity, -each.merit[hidden]))


def _resample(weights: Weights, count: int, rng: np.random.Generator) -> Weights:
    """Draw the counted groups with replacement."""
    groups = int(weights.sum())
    return rng.multinomial(groups, weights[0] / groups, count).astype(np.float64)
