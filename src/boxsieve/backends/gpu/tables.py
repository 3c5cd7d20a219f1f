"""A plan's settings as small tensors on the device."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from boxsieve.backends.gpu.kernels.memory import SETTINGS
from boxsieve.backends.steps import Method, Plan, Step, class_table, class_value

_MOST_CACHED = 256


class Tables(NamedTuple):
    """What the kernels know of a plan.

    Attributes:
        settings: For each step, a row for each listed class and a last one for all others.
        classes: The listed labels in order, then 1 for each of those rows that lacks no value.
        listed: How many labels are listed.
    """

    settings: tuple[Tensor, ...]
    classes: Tensor
    listed: int


_cache: dict[tuple[Plan, torch.dtype, torch.device], Tables] = {}


def tables_of(plan: Plan, dtype: torch.dtype, device: torch.device) -> Tables:
    """The remembered tables, or new ones that are on their way to the device."""
    if (tables := _cache.get((plan, dtype, device))) is not None:
        return tables
    settings = [setting for step in plan.steps for setting in step.settings]
    labels = sorted({label for setting in settings for label in class_table(setting)[1]})
    keys: list[int | str] = [*labels, "default"]
    rows = [[_row(step, key) for key in keys] for step in plan.steps]
    values = np.reshape(rows, (len(rows), len(labels) + 1, SETTINGS.value))
    whole = [not np.isnan(row).any() for row in values.swapaxes(0, 1)]
    return Tables(
        uploaded(values, dtype, device).unbind(),
        uploaded([*labels, *whole], torch.int64, device),
        len(labels),
    )


def remember(tables: Tables, plan: Plan, dtype: torch.dtype, device: torch.device) -> None:
    """Call it after waiting for the device: only then may another stream read the tables."""
    if len(_cache) >= _MOST_CACHED:
        _cache.clear()
    _cache[plan, dtype, device] = tables


def uploaded(values: object, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Numbers as a tensor on the device, without waiting for the work that is queued there."""
    return torch.tensor(values, dtype=dtype, device="cpu").to(device, non_blocking=True)


def _row(step: Step, label: int | str) -> list[float]:
    values = [class_value(each, label) for each in step.settings]
    if step.method == Method.SOFT:
        values[0] = -1 / values[0]
    elif step.method == Method.ELLIPSE:
        angle = values.pop()
        values += [0.0 if angle == math.pi / 2 else math.cos(angle), math.sin(angle)]
    return values + [0.0] * (SETTINGS.value - len(values))
