"""Offers a call to the GPU kernels, if they are chosen. None means that the core is to run it.

That is also the answer to bad input, so errors are the core's own.
"""

import sys
import warnings
from functools import cache
from typing import Any

from boxsieve.backends.inputs import Inputs
from boxsieve.backends.options import get_gpu_backend, lacking_for_kernels
from boxsieve.backends.steps import OVERLAPS, Method, Plan, Scope, Step
from boxsieve.boxes.arrays import is_tensor

_METHODS = frozenset((Method.SCORE_FILTER, Method.TOP_K, Method.HARD, Method.SOFT, Method.ELLIPSE))
# The fewest pictures, and the most boxes in each, for which the kernels beat the core on an H100.
_GREEDY_BATCH, _SOFT_BATCH = (8, 32_768), (32, 4_096)
_OLDEST_GPU = (8, 0)  # that Triton supports

_have_failed = False


def offer_one(plan: Plan, want: int, fields: tuple[Any, ...]) -> Any:
    """``fields`` are those of ``Inputs``. For one picture, the core is faster."""
    if get_gpu_backend() != "triton" or not is_tensor(fields[0]) or not _has_kernels(plan):
        return None
    from boxsieve.backends.gpu.pipeline import run_one

    given = Inputs(*fields)
    if not (given.models is given.image_size is given.tiles is None):  # only the core checks these
        return None
    return run_one(plan, want, given.boxes, given.scores, given.labels, given.image, given.angles)


def offer_batch(plan: Plan, boxes: Any, *others: Any) -> list[Any] | None:
    """``others`` are scores, labels, images, angles and counts."""
    global _have_failed
    backend = get_gpu_backend()
    first = boxes[0] if isinstance(boxes, list | tuple) and boxes else boxes
    if backend == "core" or not is_tensor(first) or not _has_kernels(plan):
        return None
    if backend == "triton":
        return _run_batch(plan, boxes, *others)
    if _have_failed or not (first.is_cuda and _pays(plan, boxes, *others[2:4])):
        return None
    try:
        # A subclass, such as a compiler's stand-in, may have no memory to launch on.
        is_plain = type(first) is sys.modules["torch"].Tensor
        return _run_batch(plan, boxes, *others) if is_plain and _can_launch(first.device) else None
    except sys.modules["torch"].OutOfMemoryError:  # the core needs less, and the next call may fit
        return None
    except Exception as error:  # Triton builds with a C compiler, which many containers lack
        _have_failed = True
        cause = str(error).strip().partition("\n")[0]
        message = f"boxsieve's GPU kernels can't run, so the CPU core stands in: {cause}"
        warnings.warn(message, stacklevel=1)
        return None


def _run_batch(plan: Plan, *inputs: Any) -> list[Any] | None:
    from boxsieve.backends.gpu.pipeline import run_batch

    return run_batch(plan, *inputs)


def _has_kernels(plan: Plan) -> bool:
    return plan.geometry == "upright" and all(
        step.method in _METHODS and step.scope == Scope.ALL and not step.class_groups
        for step in plan.steps
    )


def _pays(plan: Plan, boxes: Any, images: Any, angles: Any) -> bool:
    """Whether the kernels are faster than the core, and give its very bits."""
    is_soft = any(step.method == Method.SOFT for step in plan.steps)
    fewest, widest = _SOFT_BATCH if is_soft else _GREEDY_BATCH
    shape = boxes.shape[:2] if is_tensor(boxes) else (len(boxes), max(map(_rows, boxes)))
    fits = len(shape) == 2 and shape[0] >= fewest and shape[1] <= widest
    is_exact = images is angles is None and not any(map(_needs_own_mathematics, plan.steps))
    return fits and is_exact


def _rows(boxes: Any) -> int:
    return boxes.numel() // 4 if is_tensor(boxes) else 0


def _needs_own_mathematics(step: Step) -> bool:
    return bool(step.method == Method.HARD) and (
        OVERLAPS[step.option] == "ciou" or step.settings[1] != 1
    )


@cache
def _can_launch(device: Any) -> bool:
    capability = sys.modules["torch"].cuda.get_device_capability(device)
    return capability >= _OLDEST_GPU and not lacking_for_kernels()
