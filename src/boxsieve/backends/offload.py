"""Offers a call to the GPU kernels, if they are chosen. None means that the core is to run it.

That is also the answer to bad input, so errors are the core's own.
"""

from typing import Any

from boxsieve.backends.inputs import Inputs
from boxsieve.backends.options import get_gpu_backend
from boxsieve.backends.steps import Plan
from boxsieve.boxes.arrays import is_tensor


def offer_one(plan: Plan, want: int, fields: tuple[Any, ...]) -> Any:
    """``fields`` are those of ``Inputs``."""
    if get_gpu_backend() != "triton" or not is_tensor(fields[0]):
        return None
    from boxsieve.backends.gpu.pipeline import run_one

    given = Inputs(*fields)
    if given.models is not None:
        return None
    return run_one(plan, want, given.boxes, given.scores, given.labels, given.image, given.angles)


def offer_batch(plan: Plan, boxes: Any, *others: Any) -> list[Any] | None:
    """``others`` are scores, labels, images, angles and counts."""
    first = boxes[0] if isinstance(boxes, list | tuple) and boxes else boxes
    if get_gpu_backend() != "triton" or not is_tensor(first):
        return None
    from boxsieve.backends.gpu.pipeline import run_batch

    return run_batch(plan, boxes, *others)
