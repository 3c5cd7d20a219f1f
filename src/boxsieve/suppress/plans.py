"""From stages, or from a function's arguments, to the plan that a backend runs."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from boxsieve.backends.steps import Plan
from boxsieve.suppress.rowwise import ScoreFilter, TopK
from boxsieve.suppress.settings import checked_count, settings_of
from boxsieve.suppress.stage import Stage

_MOST_CACHED = 512
_IMMUTABLE = (type, type(None), int, float, str)
_cache: dict[tuple[Any, ...], Plan] = {}


def plan_of(stages: Iterable[Stage]) -> Plan:
    """The steps of these stages, each marked with its stage's position."""
    return Plan(
        step._replace(stage=position)
        for position, stage in enumerate(stages)
        for step in stage.steps()
    )


def plan_for(*arguments: Any) -> Plan:
    """The plan of one function call; checking its settings anew would cost more than the work.

    Args:
        arguments: The stage's type, ``score_threshold``, ``top_k``, ``max_output``,
            ``across_classes``, then the stage's own settings in their order.
    """
    try:
        return _cache[arguments]
    except (KeyError, TypeError):
        pass
    key = tuple(map(_frozen, arguments))
    with suppress(KeyError, TypeError):
        return _cache[key]
    plan = _build(*arguments)
    if _is_immutable(key):
        if len(_cache) >= _MOST_CACHED:
            _cache.clear()
        _cache[key] = plan
    return plan


def _build(
    stage_type: Any,
    score_threshold: Any,
    top_k: int | None,
    max_output: int | None,
    across_classes: bool,
    *settings: Any,
) -> Plan:
    before: list[Stage] = []
    if score_threshold is not None:
        named = replace(settings_of(ScoreFilter)[0], name="score_threshold")
        before.append(ScoreFilter(named.checked(score_threshold)))
    if top_k is not None:
        before.append(TopK(checked_count(top_k, "top_k")))
    stages = [*before, stage_type(*settings, across_classes=across_classes)]
    steps = [step for stage in stages for step in stage.steps()]
    if max_output is not None:
        most = checked_count(max_output, "max_output")
        steps[-1:] = [steps[-1]._replace(limit=max(most, 1)), *TopK(most).steps()]
    return Plan(steps)


def _frozen(value: Any) -> Any:
    """The present content of a list, a dict or an array."""
    if isinstance(value, _IMMUTABLE):
        return value
    if isinstance(value, dict):
        return dict, tuple(value), tuple(value.values())
    if hasattr(value, "tolist"):
        value = value.tolist()
    return tuple(value) if isinstance(value, list) else value


def _is_immutable(value: object) -> bool:
    if isinstance(value, tuple):
        return all(_is_immutable(each) for each in value)
    return isinstance(value, _IMMUTABLE)
