"""The finalists. A strategy is a way to make a recipe from whichever folds it is allowed to see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from boxsieve.recipe import Calibrate, HardNMS, ScoreFilter, SoftNMS, Stage, Stitch
from boxsieve.suppress.rescore import FittedStage, Refine, Rescore
from boxsieve.tune.class_groups import ClassOverlaps
from boxsieve.tune.conditions import conditions
from boxsieve.tune.examples import Examples
from boxsieve.tune.fit_boxes import fit_calibration, fit_refinement
from boxsieve.tune.fit_scores import fit_rescoring, fit_score_calibration
from boxsieve.tune.ghosts import Ghosts, ellipse_stage
from boxsieve.tune.goals import AveragePrecision, Goal
from boxsieve.tune.space import active_settings, methods_for, value_at
from boxsieve.tune.study import Attempt
from boxsieve.tune.tuning_set import HIDDEN_SETS, PLAIN, TARGETS_FOR_OWN_SETTING, Hidden, Stages

Base = Callable[[Hidden], Stages]
SINGLE_METHOD = 1
BEST_HARD = "Hard NMS at its best threshold"
# The nearest to 0.5 come first, and win a tie.
_IOU_THRESHOLDS = sorted(np.linspace(0.1, 0.9, 17).round(2).tolist(), key=lambda t: abs(t - 0.5))
_CLASS_POSITIONS = np.linspace(0, 1, 8)  # where in its range a class tries its own setting
_TAIL_THRESHOLDS = (0.002, 0.003, 0.005, 0.007, 0.01, 0.015, 0.02, 0.03)
_AP_IN_TAIL, _TAIL_MARGIN = 0.002, 2


@dataclass(frozen=True, eq=False)
class Strategy:
    """``base`` chooses the methods, and a stage of each kind in ``fitted`` is then fitted on top.

    Attributes:
        complexity: Of two strategies that do equally well, the one with less of it wins.
        opening: Stages that come first to save time.
        sized: The fitted stages read the picture's size.
        without_size: The kinds that are then also fitted for calls that don't give it.
    """

    name: str
    complexity: int
    base: Base
    fitted: tuple[type[Stage], ...] = ()
    opening: Stages = ()
    sized: bool = False
    without_size: tuple[type[Stage], ...] = ()


def fixed(stages: Stages) -> Strategy:
    """A recipe that needs no labels, as a baseline does."""
    name = "Plain NMS" if stages == PLAIN else "Your recipe" if stages else "No NMS"
    match stages:
        case (HardNMS(iou_threshold=float(at)),) if PLAIN != stages == (HardNMS(at),):
            name = f"Hard NMS at {at:g}"
    return Strategy(name, 0, lambda hidden: stages)


class RecipeMaker:
    """Lists the strategies that suit the pictures, and makes their recipes."""

    def __init__(self, goal: Goal, attempts: Sequence[Attempt], ghosts: Ghosts) -> None:
        self.goal = goal
        self.data = goal.data
        self.attempts = attempts
        self.ellipse = cache(ghosts.fit)
        self._by_class = AveragePrecision(self.data, goal.thresholds)
        self._class_groups = ClassOverlaps(self.data).groups
        self._examples = lru_cache(2)(partial(Examples.of, self.data, thresholds=goal.thresholds))
        self._fitted: Callable[..., Stage | None] = cache(self._fit)
        self._without_tails = cache(self._cut_tails)
        self._class_aps = cache(self._ap_by_class)
        self._merits = cache(self._merit_by_hidden)

    def strategies(self) -> list[Strategy]:
        """Those with the picture's size come last."""
        data, best = self.data, partial(self._best, lambda stages: len(stages) == 1)
        found = [fixed(PLAIN), fixed(())]
        found.append(Strategy(BEST_HARD, 0, partial(self.best_threshold, HardNMS)))
        soft: Base = lambda hidden: (SoftNMS(sigma=0.5),)  # noqa: E731
        soft_name, kinds = "Soft-NMS", methods_for(data).values()
        if data.tiled:
            found.append(Strategy(Stitch.title, SINGLE_METHOD, partial(self._best_of, (Stitch,))))
            found += [
                Strategy(f"Stitching, then {kind.title}", 2, partial(self._best_of, (Stitch, kind)))
                for kind in kinds
            ]
            soft, soft_name = partial(self._best_of, (Stitch, SoftNMS)), "Stitching, then Soft-NMS"
        else:
            found += [
                Strategy(kind.title, SINGLE_METHOD, partial(self._best_of, (kind,)))
                for kind in kinds
            ]
            found.append(Strategy("Anisotropic NMS", SINGLE_METHOD, self._anisotropic))
            if any(len(attempt.stages) > 1 for attempt in self.attempts):
                pair = partial(self._best, lambda stages: len(stages) > 1)
                found.append(Strategy("Two methods in a row", 2, pair))
        if len(data.classes) > 1 and self._large_classes(()):
            name = "Best method, set per class"
            found.append(Strategy(name, 2, lambda hidden: self._per_class(best(hidden), hidden)))
        if len(data.classes) > 1 and self._class_groups(()):
            name = "Best method, with class groups"
            found.append(Strategy(name, 2, lambda hidden: self._grouped(best(hidden), hidden)))
        both = (Refine, Rescore) if data.takes(Refine()) else (Rescore,)
        words = "refined and rescored" if data.takes(Refine()) else "rescored"
        if data.takes(Refine()):
            found += [
                Strategy("Best method, calibrated", 3, best, (Calibrate,)),
                Strategy(f"{soft_name}, refined", 4, soft, (Refine,)),
                Strategy(f"{soft_name}, rescored", 4, soft, (Rescore,)),
            ]
        found.append(Strategy(f"{soft_name}, {words}", 5, soft, both))
        found.append(Strategy(f"Best method, {words}", 5, best, both))
        if self.goal.thresholds == 1 and not data.tiled and self.ellipse(()) is not None:
            found.append(Strategy(f"Anisotropic NMS, {words}", 6, self._anisotropic, both))
        if data.sized:
            name = f"{soft_name}, {words} with the picture's size"
            # It can tell cameras apart, which flatters it most on few of them.
            found.append(Strategy(name, 20, soft, both, sized=True))
        return found

    def make(self, strategy: Strategy, hidden: Hidden) -> Stages:
        """The strategy's recipe, from the pictures outside the hidden folds alone."""
        base = strategy.opening + strategy.base(hidden)
        if any(issubclass(kind, FittedStage) for kind in strategy.fitted):
            base = self._without_tails(base)[hidden]
        fitted = self._fit_in_turn(base, strategy.fitted, hidden, strategy.sized)
        if strategy.sized:
            others = self._fit_in_turn(base, strategy.without_size, hidden, False)
            for kind, stage in fitted.items():
                if kind in others and isinstance(stage, FittedStage):
                    fitted[kind] = replace(stage, otherwise=others[kind])
        return (*base, *fitted.values())

    def best_threshold(self, kind: Callable[[float], Stage], hidden: Hidden) -> Stages:
        """A method at the best of some IoU thresholds, with nothing else changed."""
        tried = [(kind(threshold),) for threshold in _IOU_THRESHOLDS]
        return max(tried, key=lambda stages: self._merits(stages)[hidden])

    def _fit_in_turn(
        self, base: Stages, kinds: Sequence[type[Stage]], hidden: Hidden, sized: bool
    ) -> dict[type[Stage], Stage]:
        fitted: dict[type[Stage], Stage] = {}
        for kind in kinds:
            if stage := self._fitted(base, tuple(fitted.values()), kind, hidden, sized):
                fitted[kind] = stage
        return fitted

    def _fit(
        self, base: Stages, earlier: Stages, kind: type[Stage], hidden: Hidden, sized: bool
    ) -> Stage | None:
        first, examples = self._examples(base), self._examples(base + earlier)
        if kind is Calibrate:
            return fit_calibration(examples, hidden)
        stage: FittedStage | None
        if kind is Refine:
            stage = fit_refinement(examples, hidden, sized)
        elif stage := fit_rescoring(examples, hidden, self.goal.thresholds, sized):
            # Where it stands aside, the scores must still be probabilities for the thresholds.
            stage = replace(stage, otherwise=fit_score_calibration(first, hidden))
        return stage and replace(stage, when=conditions(first, hidden, sized))

    def _best(
        self, suits: Callable[[Stages], bool], hidden: Hidden, other: Stages = PLAIN
    ) -> Stages:
        allowed = [a for a in self.attempts if a.allowed(hidden) and suits(a.stages)]
        # The first of equals is the one nearest to the defaults.
        return max(allowed, key=lambda a: a.merits[hidden]).stages if allowed else other

    def _best_of(self, kinds: tuple[type[Stage], ...], hidden: Hidden) -> Stages:
        defaults = tuple(kind() for kind in kinds)
        return self._best(lambda stages: tuple(map(type, stages)) == kinds, hidden, defaults)

    def _anisotropic(self, hidden: Hidden) -> Stages:
        ellipse = self.ellipse(hidden)
        return PLAIN if ellipse is None else (ellipse_stage(ellipse),)

    def _grouped(self, stages: Stages, hidden: Hidden) -> Stages:
        groups = {"class_groups": self._class_groups(hidden), "across_classes": False}
        return (replace(stages[0], **groups),)

    def _large_classes(self, hidden: Hidden) -> list[int]:
        """The lanes of the classes with enough targets for a setting of their own."""
        counts = (self.data.weights(hidden) @ self._by_class.targets)[0]
        return np.flatnonzero(counts >= TARGETS_FOR_OWN_SETTING).tolist()

    def _per_class(self, stages: Stages, hidden: Hidden) -> Stages:
        """Give each large class the value of the method's main setting that suits it best."""
        (method,) = stages
        setting = next((s for s in active_settings(method) if s.per_class), None)
        if setting is None or getattr(method, "across_classes", False):
            return stages
        shared = getattr(method, setting.name)
        values = [shared, *(value_at(setting, position) for position in _CLASS_POSITIONS)]
        variants = (replace(method, **{setting.name: value}) for value in values)
        table = np.vstack([self._class_aps((variant,))[hidden] for variant in variants])
        own: dict[int | str, float] = {
            int(self.data.classes[lane]): values[int(table[:, lane].argmax())]
            for lane in self._large_classes(hidden)
        }
        return (replace(method, **{setting.name: {**own, "default": shared}}),)

    def _merit_by_hidden(self, stages: Stages) -> dict[Hidden, float]:
        merits = self.goal.merit(self.goal.rank(self.data.run(stages)), self.data.hidden_weights)
        return dict(zip(HIDDEN_SETS, merits, strict=True))

    def _ap_by_class(self, stages: Stages) -> dict[Hidden, NDArray[np.float64]]:
        ranking = self._by_class.rank(self.data.run(stages))
        table = self._by_class.by_class(ranking, self.data.hidden_weights)
        return dict(zip(HIDDEN_SETS, table, strict=True))

    def _cut_tails(self, stages: Stages) -> dict[Hidden, Stages]:
        """The fitted stages' time grows with their boxes, so cut the tail that adds no AP."""
        detections = self.data.run(stages)
        ranking = self._by_class.rank(detections)
        shortened = dict.fromkeys(HIDDEN_SETS, stages)
        whole = self._by_class.utility(ranking, self.data.hidden_weights)
        most_lost = 0 if self.goal.name == "recall" else _AP_IN_TAIL
        for threshold in _TAIL_THRESHOLDS:
            # The margin is for boxes that rescoring would raise, and for unseen targets.
            head = ranking.take(np.flatnonzero(ranking.scores > _TAIL_MARGIN * threshold))
            lost = whole - self._by_class.utility(head, self.data.hidden_weights)
            if (detections.scores <= threshold).any():
                harmless = compress(HIDDEN_SETS, lost <= most_lost)
                shortened |= dict.fromkeys(harmless, _ending_above(stages, threshold))
        return shortened


def _ending_above(stages: Stages, threshold: float) -> Stages:
    if stages and isinstance(stages[-1], SoftNMS):  # its own threshold saves its work too
        return (*stages[:-1], replace(stages[-1], score_threshold=threshold))
    return (*stages, ScoreFilter(threshold))
