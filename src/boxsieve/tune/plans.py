"""The finalists. A plan is a way to make a recipe from whichever folds it is allowed to see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from boxsieve.recipe import Calibrate, ScoreFilter, SoftNMS, Stage
from boxsieve.suppress.rescore import Refine, Rescore
from boxsieve.tune.examples import Examples
from boxsieve.tune.fit_boxes import fit_calibration, fit_refinement
from boxsieve.tune.fit_scores import fit_rescoring
from boxsieve.tune.ghosts import Ghosts, ellipse_stage
from boxsieve.tune.goals import AveragePrecision, Goal
from boxsieve.tune.ranking import match
from boxsieve.tune.scene import HIDDEN_SETS, PLAIN, Hidden, Stages
from boxsieve.tune.space import METHODS, active_settings, rounded, value_at
from boxsieve.tune.study import Attempt

Base = Callable[[Hidden], Stages]
Cached = TypeVar("Cached")
SINGLE_METHOD = 1
TITLES = {
    "hard": "Hard NMS",
    "diou": "DIoU-NMS",
    "soft": "Soft-NMS",
    "hybrid": "Hybrid NMS",
    "cluster": "Cluster-NMS",
    "weighted": "Weighted NMS",
    "matrix": "Matrix NMS",
    "anisotropic": "Anisotropic NMS",
}
_TARGETS_FOR_OWN_SETTING = 30
_CLASS_POSITIONS = np.linspace(0, 1, 8)  # where in its range a class tries its own setting
_BOXES_WORTH_FITTING = 200  # a picture; the fitted stages' time grows with them


@dataclass(frozen=True, eq=False)
class Plan:
    """``base`` chooses the methods, and a stage of each kind in ``fitted`` is then fitted on top.

    ``opening`` holds the stages that come first to save time. Of two plans that do about equally
    well, the one of lower ``complexity`` wins.
    """

    name: str
    complexity: int
    base: Base
    fitted: tuple[type[Stage], ...] = ()
    opening: Stages = ()


class Planner:
    """Lists the plans that suit a scene, and makes their recipes."""

    def __init__(self, goal: Goal, attempts: Sequence[Attempt], ghosts: Ghosts) -> None:
        self.goal = goal
        self.scene = goal.scene
        self.attempts = attempts
        self.ellipse = cache(ghosts.fit)
        self._by_class = AveragePrecision(self.scene, goal.thresholds)
        # Stages hold mappings, which can't be hashed, so the caches go by their text.
        self._fits: dict[tuple[str, type[Stage], Hidden], Stages] = {}
        self._examples = _by_text(partial(Examples.of, self.scene, thresholds=goal.thresholds), 2)
        self._tails = _by_text(self._tail_filters, len(HIDDEN_SETS))
        self._class_aps = _by_text(
            self._ap_by_class, (1 + len(_CLASS_POSITIONS)) * len(HIDDEN_SETS)
        )

    def plans(self) -> list[Plan]:
        """Plain NMS first."""
        best = partial(self._best, lambda stages: len(stages) == 1)
        plans = [Plan("Plain NMS", 0, lambda hidden: PLAIN)]
        plans += [
            Plan(TITLES.get(name, name), SINGLE_METHOD, partial(self._best_of, kind))
            for name, kind in METHODS.items()
        ]
        plans.append(Plan("Anisotropic NMS", SINGLE_METHOD, self._anisotropic))
        if any(len(attempt.stages) > 1 for attempt in self.attempts):
            plans.append(Plan("Two methods in a row", 2, partial(self._best, lambda s: len(s) > 1)))
        if len(self.scene.classes) > 1 and self._large_classes(()):
            plans.append(
                Plan("Best method, set per class", 2, lambda h: self._per_class(best(h), h))
            )
        soft: Base = lambda hidden: (SoftNMS(sigma=0.5),)  # noqa: E731
        plans += [
            Plan("Best method, calibrated", 3, best, (Calibrate,)),
            Plan("Soft-NMS, refined", 4, soft, (Refine,)),
            Plan("Soft-NMS, rescored", 4, soft, (Rescore,)),
            Plan("Soft-NMS, refined and rescored", 5, soft, (Refine, Rescore)),
            Plan("Best method, refined and rescored", 5, best, (Refine, Rescore)),
        ]
        if self.goal.thresholds == 1 and self.ellipse(()) is not None:
            name = "Anisotropic NMS, refined and rescored"
            plans.append(Plan(name, 6, self._anisotropic, (Refine, Rescore)))
        return plans

    def make(self, plan: Plan, hidden: Hidden) -> Stages:
        """The plan's recipe, from the pictures outside the hidden folds alone."""
        stages = plan.opening + plan.base(hidden)
        if Refine in plan.fitted or Rescore in plan.fitted:
            stages += self._tails(stages)[hidden]
        for kind in plan.fitted:
            key = (repr(stages), kind, hidden)
            if key not in self._fits:
                fitted = self._fit(kind, self._examples(stages), hidden)
                self._fits[key] = () if fitted is None else (fitted,)
            stages += self._fits[key]
        return stages

    def _fit(self, kind: type[Stage], examples: Examples, hidden: Hidden) -> Stage | None:
        if kind is Rescore:
            return fit_rescoring(examples, hidden, self.goal.thresholds)
        return (fit_refinement if kind is Refine else fit_calibration)(examples, hidden)

    def _best(
        self, suits: Callable[[Stages], bool], hidden: Hidden, other: Stages = PLAIN
    ) -> Stages:
        allowed = [a for a in self.attempts if a.allowed(hidden) and suits(a.stages)]
        # The first of equals is the one nearest to the defaults.
        return max(allowed, key=lambda a: a.merits[hidden]).stages if allowed else other

    def _best_of(self, kind: type[Stage], hidden: Hidden) -> Stages:
        return self._best(lambda stages: [*map(type, stages)] == [kind], hidden, (kind(),))

    def _anisotropic(self, hidden: Hidden) -> Stages:
        ellipse = self.ellipse(hidden)
        return PLAIN if ellipse is None else (ellipse_stage(ellipse),)

    def _large_classes(self, hidden: Hidden) -> list[int]:
        """The lanes of the classes with enough targets for a setting of their own."""
        counts = (self.scene.weights(hidden) @ self._by_class.targets)[0]
        return np.flatnonzero(counts >= _TARGETS_FOR_OWN_SETTING).tolist()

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
            int(self.scene.classes[lane]): values[int(table[:, lane].argmax())]
            for lane in self._large_classes(hidden)
        }
        return (replace(method, **{setting.name: {**own, "default": shared}}),)

    def _ap_by_class(self, stages: Stages) -> dict[Hidden, NDArray[np.float64]]:
        ranking = self._by_class.rank(self.scene.run(stages))
        table = self._by_class.by_class(ranking, self.scene.hidden_weights)
        return dict(zip(HIDDEN_SETS, table, strict=True))

    def _tail_filters(self, stages: Stages) -> dict[Hidden, Stages]:
        """Cut a long tail of low scores, well below nearly all those that find targets."""
        detections = self.scene.run(stages)
        filters: dict[Hidden, Stages] = dict.fromkeys(HIDDEN_SETS, ())
        worth = _BOXES_WORTH_FITTING * len(self.scene.groups)
        if len(detections.scores) <= worth:
            return filters
        found = match(detections, self.scene.truth).found
        given_up = 0.0 if self.goal.name == "recall" else 0.01
        crowded = np.partition(detections.scores, -worth)[-worth]
        for hidden in HIDDEN_SETS:
            useful = detections.scores[found & self.scene.visible(detections, hidden)]
            if len(useful):
                threshold = min(crowded, np.quantile(useful, given_up) / 2)
                filters[hidden] = (ScoreFilter(threshold=rounded(threshold, 1)),)
        return filters


def _by_text(function: Callable[[Stages], Cached], size: int) -> Callable[[Stages], Cached]:
    """Remember the results for the last few recipes."""
    results: dict[str, Cached] = {}

    def cached(stages: Stages) -> Cached:
        key = repr(stages)
        if key not in results and len(results) == size:
            del results[next(iter(results))]  # first, to make room for the new one
        results[key] = results.pop(key) if key in results else function(stages)
        return results[key]

    return cached
