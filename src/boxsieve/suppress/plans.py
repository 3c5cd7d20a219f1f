"""From stages, or from a function's arguments, to the plan that a backend runs."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from boxsieve.backends.steps import Plan
from boxsieve.boxes.columns import GEOMETRIES
from boxsieve.errors import InputError
from boxsieve.suppress.rowwise import ScoreFilter, TopK
from boxsieve.suppress.settings import checked_choice, checked_count, settings_of
from boxsieve.suppress.stage import Stage

_SCALARS = (type, type(None), int, float, str, np.generic)
_PLAIN = {type, type(None), bool, int, float, str}


class _Snapshot(NamedTuple):
    """The present content of a list or a dict, with the types, as True equals 1."""

    keys: tuple[Any, ...] | None
    values: tuple[Any, ...]
    types: frozenset[type]


def plan_for(*arguments: Any) -> Plan:
    """The plan of one function call; checking its settings anew would cost more than the work.

    Args:
        arguments: The stage's type, ``geometry``, ``score_threshold``, ``top_k``, ``max_output``,
            ``across_classes``, ``class_groups``, then the stage's own settings in their order.
    """
    try:
        return _cached_plan(*arguments)
    except TypeError:
        pass
    with suppress(TypeError):
        keys = [each if type(each) in _PLAIN else frozen(each) for each in arguments]
        return _cached_plan(*keys)
    return _new_plan(*(_thawed(each) if type(each) is _Snapshot else each for each in arguments))


def check_geometry(stage: Stage, geometry: str) -> None:
    if geometry not in stage.geometries:
        raise InputError(
            f'{stage} can\'t take the geometry "{geometry}", only {" or ".join(stage.geometries)}'
        )


@lru_cache(maxsize=512, typed=True)
def _cached_plan(*arguments: Any) -> Plan:
    return _new_plan(*map(_thawed, arguments))


def _new_plan(
    stage_type: Any,
    geometry: str,
    score_threshold: Any,
    top_k: int | None,
    max_output: int | None,
    across_classes: bool,
    class_groups: Any,
    *settings: Any,
) -> Plan:
    geometry = checked_choice(geometry, GEOMETRIES, "geometry")
    before: list[Stage] = []
    if score_threshold is not None:
        named = replace(settings_of(ScoreFilter)[0], name="score_threshold")
        before.append(ScoreFilter(named.checked(score_threshold)))
    if top_k is not None:
        before.append(TopK(checked_count(top_k, "top_k")))
    method = stage_type(*settings, across_classes=across_classes, class_groups=class_groups)
    check_geometry(method, geometry)
    steps = [step for stage in (*before, method) for step in stage.steps()]
    if max_output is not None:
        most = checked_count(max_output, "max_output")
        steps[-1:] = [steps[-1]._replace(limit=max(most, 1)), *TopK(most).steps()]
    return Plan(steps, geometry)


def frozen(value: Any) -> Any:
    """A setting as a key, which ``plan_for`` also takes in its place and finds sooner."""
    if isinstance(value, (*_SCALARS, _Snapshot)):
        return value
    if isinstance(value, dict):
        values = tuple(value.values())
        return _Snapshot(tuple(value), values, frozenset(map(type, values)))
    if hasattr(value, "tolist"):
        value = value.tolist()
    if not isinstance(value, list | tuple):
        return value
    values = tuple(value if not value or isinstance(value[0], _SCALARS) else map(frozen, value))
    return _Snapshot(None, values, frozenset(map(type, values)))


def _thawed(value: Any) -> Any:
    """A ``TypeError`` for anything that could change while it is a key, as a tensor can."""
    if isinstance(value, _Snapshot):
        values = [_thawed(each) for each in value.values]
        return values if value.keys is None else dict(zip(value.keys, values, strict=True))
    if not isinstance(value, _SCALARS):
        raise TypeError
    return value
