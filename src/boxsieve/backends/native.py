"""Runs plans in the C++ core. Plain arrays go straight in; others are converted when it says no."""

from collections.abc import Callable, Sequence
from typing import Any

from boxsieve import _core
from boxsieve.backends.inputs import Inputs, check_needs, converted, diagnosed
from boxsieve.backends.offload import offer_one
from boxsieve.backends.options import thread_count
from boxsieve.backends.steps import DETECTIONS, Plan
from boxsieve.boxes.arrays import device_of, uncompiled
from boxsieve.boxes.columns import taken
from boxsieve.boxes.masks import Masks
from boxsieve.boxes.transfer import numpy_views, to_device

_run = _core.run
_UNEXPLAINED = "the core refused input that passed the checks; was it changed during the call?"


def run(plan: Plan, want: int, fields: tuple[Any, ...]) -> Any:
    """Run one picture, given as the fields of ``Inputs``. ``want`` is a constant of ``steps``."""
    # The core doesn't check the values of a picture or of angles.
    as_given = plan.takes_arrays and (len(fields) < 4 or fields[3] is fields[4] is None)
    if as_given and (result := _run(plan.program, want, fields)) is not None:
        return result
    return _run_any(plan, want, fields, as_given)


@uncompiled
def _run_any(plan: Plan, want: int, fields: tuple[Any, ...], as_given: bool) -> Any:
    if (result := offer_one(plan, want, fields)) is not None:
        return result
    given = fields[0]
    if (views := numpy_views(*fields[:3]) if as_given else None) is not None:
        result = _run(plan.program, want, fields := views + fields[3:])
    if result is None:
        result = run_converted(plan, want, prepared(plan, Inputs(*fields)))
    return _as_given(plan, want, result, given)


def prepared(plan: Plan, given: Inputs) -> Inputs:
    inputs = converted(given, plan.geometry)
    check_needs(plan, inputs.image, inputs.angles, inputs.models, inputs.tiles)
    return inputs


def run_converted(plan: Plan, want: int, inputs: Inputs) -> Any:
    """The core's own result, in NumPy arrays."""
    result = _run(plan.program, want, inputs)
    if result is None:
        result = _run(plan.program, want, diagnosed(plan, inputs))
    if result is None:
        raise RuntimeError(_UNEXPLAINED)
    return result


def kept_masks(given: Any, rows: Any, joined: Any) -> Any:
    """The detections' masks in the caller's form. The core returns only those it joined."""
    if joined is None:
        return taken(given, rows)
    masks = Masks(*joined)
    if isinstance(given, Masks):
        return masks
    if isinstance(given, list | tuple) and given and isinstance(given[0], dict):
        return masks.to_rle()
    return to_device(masks.to_dense(), device_of(given))


def _as_given(plan: Plan, want: int, result: Any, given: Any) -> Any:
    """The result on the device of the caller's boxes or masks."""
    if plan.geometry != "mask" or want != DETECTIONS:
        return to_device(result, device_of(given))
    return *to_device(result[:4], device_of(given)), kept_masks(given, result[3], result[4])


def as_tuple(*columns: Any) -> tuple[Any, ...]:
    return columns


def run_many(
    plan: Plan,
    pictures: Sequence[tuple[Any, ...]],
    threads: int | None = None,
    names: Sequence[object] | None = None,
    make: Callable[..., Any] = as_tuple,
) -> list[Any]:
    """``make(*columns)`` of each picture's detections. All have the same fields of ``Inputs``."""
    threads = thread_count(threads)
    is_bare = not pictures or len(pictures[0]) < 4
    if plan.takes_arrays and (is_bare or all(f is None for each in pictures for f in each[3:5])):
        results = _core.run_many(plan.program, tuple(pictures), threads, make)
        if isinstance(results, list):
            return results

    def prepare(position: int, diagnose: bool) -> Inputs:
        try:
            inputs = prepared(plan, Inputs(*pictures[position]))
            return diagnosed(plan, inputs) if diagnose else inputs
        except ValueError as error:
            name = position if names is None else names[position]
            raise ValueError(f"picture {name}: {error}") from None

    for diagnose in (False, True):
        ready = tuple(prepare(position, diagnose) for position in range(len(pictures)))
        results = _core.run_many(plan.program, ready, threads, as_tuple)
        if isinstance(results, list):
            break
    else:
        raise RuntimeError(_UNEXPLAINED)
    pairs = zip(results, pictures, strict=True)
    return [make(*_as_given(plan, DETECTIONS, result, given[0])) for result, given in pairs]
