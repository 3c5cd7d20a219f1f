"""Runs plans in the C++ core. Plain arrays go straight in; others are converted when it says no."""

from collections.abc import Sequence
from typing import Any

from boxsieve import _core
from boxsieve.backends.inputs import check_needs, converted, diagnosed
from boxsieve.backends.offload import offer_one
from boxsieve.backends.options import thread_count
from boxsieve.backends.steps import Plan
from boxsieve.boxes.arrays import Array, device_of, numpy_views, to_device

_run = _core.run
_UNEXPLAINED = "the core refused input that passed the checks; was it changed during the call?"


def run(
    plan: Plan,
    want: int,
    boxes: Array,
    scores: Array,
    labels: Array = None,
    image: Any = None,
    angles: Array = None,
    models: Array = None,
) -> Any:
    """Run one picture. ``want`` is one of the constants in ``steps``."""
    if plan.needs_image or plan.needs_models:
        check_needs(plan, image, angles, models)
    as_given = image is None and angles is None  # the core doesn't check the values of these two
    if as_given:
        result = _run(plan.program, want, boxes, scores, labels, None, None, models)
        if result is not None:
            return result
    if models is None:
        result = offer_one(plan, want, boxes, scores, labels, image, angles)
        if result is not None:
            return result
    views = numpy_views(boxes, scores, labels)
    result = _run(plan.program, want, *views, None, None, models) if views and as_given else None
    if result is None:
        inputs = converted(boxes, scores, labels, image, angles, models)
        result = _run(plan.program, want, *inputs)
    if result is None:
        result = _run(plan.program, want, *diagnosed(plan, inputs))
    if result is None:
        raise RuntimeError(_UNEXPLAINED)
    return to_device(result, device_of(boxes))


def run_many(
    plan: Plan,
    want: int,
    pictures: Sequence[tuple[Any, ...]],
    threads: int | None = None,
    names: Sequence[object] | None = None,
) -> list[Any]:
    """Run many pictures over threads. Each is a tuple of the six fields of ``Inputs``."""
    threads = thread_count(threads)
    has_needs = plan.needs_image or plan.needs_models
    if not has_needs and all(each[3] is None and each[4] is None for each in pictures):
        results = _core.run_many(plan.program, want, tuple(pictures), threads)
        if isinstance(results, list):
            return results

    def prepare(position: int, diagnose: bool) -> tuple[Any, ...]:
        try:
            inputs = converted(*pictures[position])
            check_needs(plan, inputs.image, inputs.angles, inputs.models)
            return diagnosed(plan, inputs) if diagnose else inputs
        except ValueError as error:
            name = position if names is None else names[position]
            raise ValueError(f"picture {name}: {error}") from None

    for diagnose in (False, True):
        prepared = tuple(prepare(position, diagnose) for position in range(len(pictures)))
        results = _core.run_many(plan.program, want, prepared, threads)
        if isinstance(results, list):
            break
    else:
        raise RuntimeError(_UNEXPLAINED)
    return [to_device(r, device_of(given[0])) for r, given in zip(results, pictures, strict=True)]
