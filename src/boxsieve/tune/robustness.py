"""Lets ``refine`` act on thinned input too, where cross-validation shows that it still gains.

``rescore`` always stands aside there: with less support its probabilities would fall, and with them
the recall at the recipe's thresholds.
"""

from dataclasses import replace

import numpy as np

from boxsieve.boxes.sets import ScoredBoxes
from boxsieve.recipe import HardNMS, Stage
from boxsieve.suppress.rescore import UNLIMITED, Refine
from boxsieve.tune.goals import AveragePrecision, Values
from boxsieve.tune.tuning_set import Hidden, Stages
from boxsieve.tune.validation import CrossValidation, Finalist

Made = dict[Hidden, Stages]
_EARLIER_NMS, _FLOORS = (0.9, 0.7, 0.45), (0.1, 0.25, 0.5)
_SHARE_OF_GAIN, _STANDARD_ERRORS = 0.5, 2


def widened(validation: CrossValidation, finalist: Finalist) -> Stages:
    """The finalist's recipe, with the conditions lifted that its ``refine`` can do without."""
    made, data = finalist.made, validation.data
    if not finalist.strategy.complexity or not any(isinstance(s, Refine) for s in made[()]):
        return made[()]
    comparison = _Comparison(validation, made)
    inputs = [data.candidates]
    suppressed = [data.run((HardNMS(threshold),)) for threshold in _EARLIER_NMS]
    if comparison.holds(wider := _lifted(made, "closest_pair", 0), suppressed):
        made, inputs = wider, inputs + suppressed[1:]
    floored = [each.select(each.scores > floor) for floor in _FLOORS for each in inputs]
    if comparison.holds(wider := _lifted(made, "lowest_score", 1), floored):
        made = wider
    return made[()]


class _Comparison:
    """Compares recipes with the same ones without ``refine``, on each fold's unseen pictures."""

    def __init__(self, validation: CrossValidation, made: Made) -> None:
        self.data, self.weights = validation.data, validation.weights
        self.goal = AveragePrecision(self.data)
        self.unrefined = {
            hidden: tuple(stage for stage in stages if not isinstance(stage, Refine))
            for hidden, stages in made.items()
        }
        self.usual = self._ratios(made, self.data.candidates)[0]

    def holds(self, made: Made, inputs: list[ScoredBoxes]) -> bool:
        for candidates in inputs:
            given = [candidates]
            if any(step.uses_size for stage in made[()] for step in stage.steps()):
                unsized = [replace(each, width=None, height=None) for each in candidates.pictures]
                given.append(replace(candidates, pictures=unsized))
            for position, each in enumerate(given):
                gains = self._ratios(made, each)
                least = 0 if position else _SHARE_OF_GAIN * self.usual
                if gains[0] < max(least, _STANDARD_ERRORS * gains[1:].std()):
                    return False
        return True

    def _ratios(self, made: Made, candidates: ScoredBoxes) -> Values:
        """The gain as a share of the AP, which a score floor lowers for every recipe."""
        ours, theirs = (
            self.goal.utility(self.goal.rank(self.data.run_unseen(each, candidates)), self.weights)
            for each in (made, self.unrefined)
        )
        return (ours - theirs) / np.maximum(theirs[0], 1e-9)


def _lifted(made: Made, feature: str, end: int) -> Made:
    def lift(stage: Stage) -> Stage:
        if not isinstance(stage, Refine):
            return stage
        limits = list(stage.when[feature])
        limits[end] = UNLIMITED if end else 0.0
        otherwise = stage.otherwise and lift(stage.otherwise)
        return replace(stage, when={**stage.when, feature: limits}, otherwise=otherwise)

    return {hidden: tuple(map(lift, stages)) for hidden, stages in made.items()}
