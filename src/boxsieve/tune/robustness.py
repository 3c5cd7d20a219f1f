"""How recipes do on thinned input: after an earlier NMS, or above a higher score floor."""

from dataclasses import replace
from functools import cached_property

from boxsieve.boxes.sets import ScoredBoxes
from boxsieve.recipe import HardNMS, Stage
from boxsieve.suppress.rescore import UNLIMITED, FittedStage, Refine
from boxsieve.tune.goals import AveragePrecision, Values
from boxsieve.tune.tuning_set import PLAIN, Hidden, Stages
from boxsieve.tune.validation import CrossValidation, Finalist

Made = dict[Hidden, Stages]
_EARLIER_NMS, _FLOORS = (0.9, 0.8, 0.7, 0.45), (0.1, 0.25, 0.5)
_SHARE_OF_GAIN, _STANDARD_ERRORS = 0.5, 2
_MOST_LOSS = 0.004
_RESAMPLES = 40


class Robustness:
    """Compares recipes by their AP on each fold's unseen pictures, with the input thinned."""

    def __init__(self, validation: CrossValidation) -> None:
        self.data, self.weights = validation.data, validation.weights[:_RESAMPLES]
        self.goal = AveragePrecision(self.data, validation.goal.thresholds)

    @cached_property
    def suppressed(self) -> list[ScoredBoxes]:
        return [self.data.run((HardNMS(threshold),)) for threshold in _EARLIER_NMS]

    def is_safe(self, finalist: Finalist) -> bool:
        """Whether what is left when its fitted stages stand aside keeps up with plain NMS."""
        made, plain = _without(finalist.made, FittedStage), dict.fromkeys(finalist.made, PLAIN)
        for candidates in [*self.suppressed, *_floored([self.data.candidates])]:
            gains = self._gains(made, plain, candidates)[0]
            if gains[0] - gains[1:].std() < -_MOST_LOSS:
                return False
        return True

    def widened(self, finalist: Finalist) -> Stages:
        """Its recipe, with the conditions lifted that ``refine`` can do without.

        ``rescore`` keeps its own: with less support its probabilities would fall, and with them the
        recall at the recipe's thresholds.
        """
        made, inputs = finalist.made, [self.data.candidates]
        if not finalist.strategy.complexity or not any(isinstance(s, Refine) for s in made[()]):
            return made[()]
        usual = self._share_gained(made, self.data.candidates)[0]
        if self._holds(wider := _lifted(made, "closest_pair", 0), self.suppressed, usual):
            made, inputs = wider, inputs + self.suppressed[-2:]
        floored = _floored(inputs)
        if floored and self._holds(wider := _lifted(made, "lowest_score", 1), floored, usual):
            made = wider
        return made[()]

    def _holds(self, made: Made, inputs: list[ScoredBoxes], usual: float) -> bool:
        cases = [(each, _SHARE_OF_GAIN * usual) for each in inputs]
        if any(isinstance(stage, Refine) and stage.otherwise for stage in made[()]):
            unsized = [replace(p, width=None, height=None) for p in self.data.candidates.pictures]
            cases += [(replace(each, pictures=unsized), 0.0) for each in inputs]
        shares = ((self._share_gained(made, each), least) for each, least in cases)
        return all(s[0] >= max(least, _STANDARD_ERRORS * s[1:].std()) for s, least in shares)

    def _share_gained(self, made: Made, candidates: ScoredBoxes) -> Values:
        """By ``refine``, as a share of the AP, which a score floor lowers for every recipe."""
        gains, ap = self._gains(made, _without(made, Refine), candidates)
        return gains / max(ap, 1e-9)

    def _gains(self, ours: Made, theirs: Made, candidates: ScoredBoxes) -> tuple[Values, float]:
        after, before = (
            self.goal.utility(self.goal.rank(self.data.run_unseen(each, candidates)), self.weights)
            for each in (ours, theirs)
        )
        return after - before, float(before[0])


def _floored(inputs: list[ScoredBoxes]) -> list[ScoredBoxes]:
    """Above each floor that removes any. Scores may be percentages."""
    scores = inputs[0].scores
    floors = [floor * max(scores.max(), 1) for floor in _FLOORS]
    return [each.select(each.scores > f) for f in floors if f >= scores.min() for each in inputs]


def _without(made: Made, kind: type[Stage]) -> Made:
    return {
        hidden: tuple(stage for stage in stages if not isinstance(stage, kind))
        for hidden, stages in made.items()
    }


def _lifted(made: Made, feature: str, end: int) -> Made:
    def lift(stage: Stage) -> Stage:
        if not isinstance(stage, Refine):
            return stage
        limits = list(stage.when[feature])
        limits[end] = UNLIMITED if end else 0.0
        otherwise = stage.otherwise and lift(stage.otherwise)
        return replace(stage, when={**stage.when, feature: limits}, otherwise=otherwise)

    return {hidden: tuple(map(lift, stages)) for hidden, stages in made.items()}
