"""Runs plans in the C++ core. Plain arrays go straight in; others are converted when it says no."""

from collections.abc import Sequence
from typing import Any

from boxsieve import _core
from boxsieve.backends.inputs import Inputs, check_needs, converted, diagnosed
from boxsieve.backends.offload import offer_one
from boxsieve.backends.options import thread_count
from boxsieve.backends.steps import Plan
from boxsieve.boxes.arrays import device_of, numpy_views, to_device

_run = _core.run
_UNEXPLAINED = "the core refused input that passed the checks; was it changed during the call?"


def run(plan: Plan, want: int, *fields: Any) -> Any:
    """Run one picture, given as the fields of ``Inputs``. ``want`` is a constant of ``steps``."""
    # The core doesn't check the values of a picture or of angles.
    as_given = len(fields) < 4 or (fields[3] is None and fields[4] is None)
    if plan.has_needs:
        given = Inputs(*fields)
        check_needs(plan, given.image, given.angles, given.models, given.tiles)
    if as_given and (result := _run(plan.program, want, fields)) is not None:
        return result
    if (result := offer_one(plan, want, fields)) is not None:
        return result
    if (views := numpy_views(*fields[:3])) and as_given:
        result = _run(plan.program, want, views + fields[3:])
    if result is None:
        inputs = converted(Inputs(*fields))
        result = _run(plan.program, want, inputs)
    if result is None:
        result = _run(plan.program, want, diagnosed(plan, inputs))
    if result is None:
        raise RuntimeError(_UNEXPLAINED)
    return to_device(result, device_of(fields[0]))


def run_many(
    plan: Plan,
    want: int,
    pictures: Sequence[Inputs],
    threads: int | None = None,
    names: Sequence[object] | None = None,
) -> list[Any]:
    """Run many pictures over threads."""
    threads = thread_count(threads)
    if not plan.has_needs and all(each.image is None and each.angles is None for each in pictures):
        results = _core.run_many(plan.program, want, tuple(pictures), threads)
        if isinstance(results, list):
            return results

    def prepare(position: int, diagnose: bool) -> Inputs:
        try:
            inputs = converted(pictures[position])
            check_needs(plan, inputs.image, inputs.angles, inputs.models, inputs.tiles)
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
    return [
        to_device(r, device_of(given.boxes)) for r, given in zip(results, pictures, strict=True)
    ]
