"""Overlaps between a few boxes and many. Sums and products come in the core's order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from boxsieve.export.functions import square, where
from boxsieve.export.graph import Tensor
from boxsieve.export.steps.shapes import Shape


class Boxes:
    """Boxes with further numbers for each. Those that nothing reads cost no time."""

    def __init__(
        self, boxes: Tensor, labels: Tensor | None, shape: Shape, **numbers: Tensor
    ) -> None:
        self.shape, self.boxes, self.labels = shape, boxes, labels
        self.columns = shape.columns(boxes)
        self.columns |= {name: each.to(boxes.dtype) for name, each in numbers.items()}

    def down(self, positions: Tensor | None = None) -> "Side":
        """Some of them, or all, one for each row of a matrix."""
        if positions is None:
            return self._side(self.boxes.positions(), lambda values: values.with_axis(1))
        column = positions.with_axis(1)
        return self._side(positions, lambda values: values[column])

    def along(self, positions: Tensor | None = None) -> "Side":
        """Some of them, or all, one for each column of a matrix."""
        if positions is None:
            return self._side(self.boxes.positions(), lambda values: values)
        return self._side(positions, lambda values: values[positions])

    def _side(self, positions: Tensor, chosen: Callable[[Tensor], Tensor]) -> "Side":
        numbers = {name: chosen(each) for name, each in self.columns.items()}
        labels = None if self.labels is None else chosen(self.labels)
        return Side(self.shape, positions, labels, numbers)


@dataclass(frozen=True)
class Side:
    """One side of a matrix of pairs. Its numbers are attributes."""

    shape: Shape
    positions: Tensor
    labels: Tensor | None
    numbers: dict[str, Tensor]

    def __getattr__(self, name: str) -> Tensor:
        return self.numbers[name]

    @cached_property
    def frame(self) -> list[Tensor]:
        """The centre's x and y, the width and the height."""
        return self.shape.frame(self.numbers)


class Pairs:
    """Every box of ``a`` with every box of ``b``."""

    def __init__(self, a: Side, b: Side) -> None:
        self.a, self.b = a, b
        self._tiny = np.finfo(np.float32).tiny

    def within_class(self, values: Tensor) -> Tensor:
        """Zero or false for boxes of different classes."""
        if self._same_class is None:
            return values
        return values & self._same_class if values.dtype == bool else values.only(self._same_class)

    @cached_property
    def intersection(self) -> Tensor:
        return self.a.shape.intersection(self.a.numbers, self.b.numbers)

    @cached_property
    def iou(self) -> Tensor:
        return self.intersection / self._union

    @cached_property
    def distance(self) -> Tensor:
        """The squared distance of the centres over the squared diagonal of the enclosing box."""
        dx, dy = (self.a.frame[axis] - self.b.frame[axis] for axis in range(2))
        return self._ratio(square(dx) + square(dy), self._enclosure[1])

    def overlap(self, kind: str, beta: Any = None) -> Tensor:
        """One of ``OVERLAPS``. ``beta`` is the power of DIoU's distance, unless that is 1."""
        if kind == "iou":
            return self.iou
        if kind == "ios":
            return self._ratio(self.intersection, self.a.area.at_most(self.b.area))
        if kind == "diou":
            return self.iou - (self.distance if beta is None else self.distance**beta)
        if kind == "giou":
            hull = self._enclosure[0]
            empty = self._ratio((hull - self._union).op("Relu"), hull)
            return self.iou - where(hull > 0, empty, 1)
        v = square(self._aspect_angle(self.a) - self._aspect_angle(self.b)) * (4 / np.pi**2)
        return self.iou - self.distance - self._ratio(v, (1 - self.iou) + v) * v

    @cached_property
    def _same_class(self) -> Tensor | None:
        return None if self.a.labels is None else self.a.labels.equals(self.b.labels)

    @cached_property
    def _union(self) -> Tensor:
        # A floor under one side's areas keeps 0 / 0 away without a pass over all pairs.
        return self.a.area.at_least(self._tiny) + self.b.area - self.intersection

    @cached_property
    def _enclosure(self) -> tuple[Tensor, Tensor]:
        return self.a.shape.enclosure(self.a.numbers, self.b.numbers)

    def _ratio(self, part: Tensor, whole: Tensor) -> Tensor:
        return part / whole.at_least(self._tiny)

    def _aspect_angle(self, side: Side) -> Tensor:
        return self._ratio(*side.frame[2:]).op("Atan")
