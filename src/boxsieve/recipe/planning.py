"""From a recipe's stages, and the baseline for its other classes, to one plan."""

from collections.abc import Sequence
from itertools import takewhile

from boxsieve.backends.steps import Plan, Scope, Step
from boxsieve.boxes.arrays import Array, to_numpy
from boxsieve.boxes.checks import first_row
from boxsieve.recipe.shortcuts import with_shortcuts
from boxsieve.suppress.fuse import FuseBoxes
from boxsieve.suppress.plans import check_geometry
from boxsieve.suppress.stage import Stage


def plan_of(
    stages: Sequence[Stage],
    baseline: Sequence[Stage],
    classes: tuple[int, ...] | None,
    geometry: str,
    labelled: bool,
    explained: bool,
) -> Plan:
    """Each step is marked with its stage's position in the stages and then the baseline.

    Stages that both lists begin or end with run once, on all boxes, so that a top-k there counts
    every class. Boxes without labels all take the stages.
    """
    for stage in (*stages, *baseline):
        check_geometry(stage, geometry)
    finished = list if explained else with_shortcuts
    if classes is None or not labelled:
        one_class = classes is not None and len(classes) == 1
        if classes and one_class:
            stages = [stage.renumbered({0: classes[0]}) for stage in stages]
        return Plan(finished(_steps(stages, 0, Scope.ALL)), geometry, as_class_0=one_class)
    first = _shared(stages, baseline)
    last = _shared(stages[first:][::-1], baseline[first:][::-1])
    end = len(stages) - last
    steps = [
        *_steps(stages[:first], 0, Scope.ALL),
        *_steps(stages[first:end], first, Scope.LISTED),
        *_steps(baseline[first : len(baseline) - last], len(stages) + first, Scope.OTHERS),
        *_steps(stages[end:], end, Scope.ALL),
    ]
    return Plan(finished(steps), geometry, classes)


def check_models(stages: Sequence[Stage], models: Array, where: str = "") -> None:
    """A model that found nothing is absent from ``models``, so only weights can count."""
    for stage in stages if models is not None else ():
        if not isinstance(stage, FuseBoxes):
            continue
        if not stage.weights:
            raise ValueError("to fuse several models, give FuseBoxes a weight for each of them")
        seen, known = to_numpy(models, "models").ravel(), len(stage.weights)
        if (unknown := ~((seen >= 0) & (seen < known))).any():
            row = first_row(unknown)
            raise ValueError(f"{where}models row {row} is {seen[row]}, not from 0 to {known - 1}")


def _steps(stages: Sequence[Stage], start: int, scope: int) -> list[Step]:
    return [
        step._replace(stage=position, scope=scope)
        for position, stage in enumerate(stages, start)
        for step in stage.steps()
    ]


def _shared(ours: Sequence[Stage], theirs: Sequence[Stage]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs, strict=False))))
