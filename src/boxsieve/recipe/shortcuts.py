"""Spares steps the work on boxes that a later score filter or top-k drops. No result changes."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from boxsieve.backends.steps import NO_LIMIT, ClusterForm, Method, PerClass, Scope, Step
from boxsieve.suppress.settings import values_of

_FITTED = (Method.REFINE, Method.RESCORE)
_FILTERED_FIRST = (Method.HARD, Method.MATRIX, Method.CLUSTER)
# In these, no score rises, and no box has a say in what becomes of a better one.
_BEST_FIRST = (*_FILTERED_FIRST, Method.SOFT, Method.ELLIPSE, Method.TOP_K)


class _Needed(NamedTuple):
    """The boxes that later steps have a use for: above this score, and this many of the best."""

    floor: float = -math.inf
    limit: int = NO_LIMIT


def with_shortcuts(steps: Sequence[Step]) -> list[Step]:
    """Steps with the same detections. Their explanation would put drops down to other stages."""
    needs = dict.fromkeys(Scope, _Needed())
    shortened: list[Step] = []
    for place, step in reversed(list(enumerate(steps))):
        shortened += reversed(_shortened(step, needs[step.scope]))
        needs[step.scope] = _needed_before(step, needs[step.scope])
        if step.scope == Scope.ALL:
            needs = dict.fromkeys(Scope, needs[Scope.ALL])
            continue
        floor = min(needs[Scope.LISTED].floor, needs[Scope.OTHERS].floor)
        needs[Scope.ALL] = _Needed(floor)
        if place == 0 and floor > -math.inf:  # so that fewer boxes are sorted into the scopes
            shortened.append(Step(Method.SCORE_FILTER, (floor,), stage=step.stage))
    return shortened[::-1]


def _needed_before(step: Step, after: _Needed) -> _Needed:
    if step.method == Method.SCORE_FILTER:
        (cut,) = step.settings
        limit = NO_LIMIT if isinstance(cut, Mapping) else after.limit
        return _Needed(max(after.floor, min(values_of(cut))), limit)
    if step.method == Method.TOP_K:
        return after._replace(limit=min(after.limit, max(step.limit, 1)))
    if step.method in _FITTED:
        faint = step.numbers[0]
        return _Needed(faint) if 0 < faint <= after.floor else _Needed()
    if step.method == Method.CALIBRATE:
        return after
    return _Needed(after.floor) if _is_best_first(step) else _Needed()


def _shortened(step: Step, needed: _Needed) -> list[Step]:
    if step.method in (Method.HARD, Method.SOFT):
        step = step._replace(limit=min(step.limit, needed.limit))
    floor = _needed_before(step, needed).floor
    if floor == -math.inf:
        return [step]
    if step.method == Method.SOFT:
        *decay, own = step.settings
        return [step._replace(settings=(*decay, _at_least(own, floor)))]
    first = Step(Method.SCORE_FILTER, (floor,), stage=step.stage, scope=step.scope)
    return [first, step] if step.method in _FILTERED_FIRST + _FITTED else [step]


def _is_best_first(step: Step) -> bool:
    averages = step.method == Method.CLUSTER and step.option & ClusterForm.WEIGHTED
    return step.method in _BEST_FIRST and not averages


def _at_least(setting: PerClass, least: float) -> PerClass:
    if isinstance(setting, Mapping):
        return {label: max(value, least) for label, value in setting.items()}
    return max(setting, least)
