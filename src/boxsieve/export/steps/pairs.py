"""Overlaps between a few boxes and many. Sums and products come in the core's order."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from boxsieve.export.tensor import Tensor, as_columns, square, where


class Boxes:
    """Boxes with further numbers for each, packed so that one lookup fetches them all."""

    def __init__(self, corners: Tensor, labels: Tensor | None, **numbers: Tensor) -> None:
        self.corners, self.labels = corners, labels
        x1, y1, x2, y2 = corners.columns(4)
        self.columns = {"x1": x1, "y1": y1, "x2": x2, "y2": y2, "area": (x2 - x1) * (y2 - y1)}
        self.columns |= {name: each.to(corners.dtype) for name, each in numbers.items()}
        self._packed = as_columns(list(self.columns.values()))

    def down(self, positions: Tensor) -> "Side":
        """Some of them as a column, one for each row of a matrix."""
        return self._side(positions, self._packed[positions], 1)

    def along(self, positions: Tensor) -> "Side":
        """Some of them as a row, one for each column of a matrix."""
        return self._side(positions, self._packed[positions].transposed(), 0)

    def _side(self, positions: Tensor, packed: Tensor, axis: int) -> "Side":
        numbers = dict(zip(self.columns, packed.split(len(self.columns), axis), strict=True))
        labels = None if self.labels is None else self.labels[positions].with_axis(axis)
        return Side(positions, labels, numbers)


@dataclass(frozen=True)
class Side:
    """One side of a matrix of pairs. Its numbers are attributes."""

    positions: Tensor
    labels: Tensor | None
    numbers: dict[str, Tensor]

    def __getattr__(self, name: str) -> Tensor:
        return self.numbers[name]

    @property
    def centre(self) -> tuple[Tensor, Tensor]:
        return (self.x1 + self.x2) * 0.5, (self.y1 + self.y2) * 0.5

    @property
    def sides(self) -> tuple[Tensor, Tensor]:
        return self.x2 - self.x1, self.y2 - self.y1


class Pairs:
    """Every box of ``a`` with every box of ``b``."""

    def __init__(self, a: Side, b: Side) -> None:
        self.a, self.b = a, b
        self._tiny = np.finfo(a.area.dtype).tiny

    def within_class(self, values: Tensor) -> Tensor:
        """Zero or false for boxes of different classes."""
        if self._same_class is None:
            return values
        return values & self._same_class if values.dtype == bool else values.only(self._same_class)

    @cached_property
    def intersection(self) -> Tensor:
        a, b = self.a, self.b
        width, height = a.x2.at_most(b.x2) - a.x1.at_least(b.x1), a.y2.at_most(b.y2)
        return width.op("Relu") * (height - a.y1.at_least(b.y1)).op("Relu")

    @cached_property
    def iou(self) -> Tensor:
        return self.intersection / self._union

    @cached_property
    def distance(self) -> Tensor:
        """The squared distance of the centres over the squared diagonal of the enclosing box."""
        dx, dy = (ours - theirs for ours, theirs in zip(self.a.centre, self.b.centre, strict=True))
        width, height = self._hull
        return self._ratio(square(dx) + square(dy), square(width) + square(height))

    def overlap(self, kind: str, beta: Any = None) -> Tensor:
        """One of ``OVERLAPS``. ``beta`` is the power of DIoU's distance, unless that is 1."""
        if kind == "iou":
            return self.iou
        if kind == "ios":
            return self._ratio(self.intersection, self.a.area.at_most(self.b.area))
        if kind == "diou":
            return self.iou - (self.distance if beta is None else self.distance**beta)
        if kind == "giou":
            hull = self._hull[0] * self._hull[1]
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
    def _hull(self) -> tuple[Tensor, Tensor]:
        a, b = self.a, self.b
        width = a.x2.at_least(b.x2) - a.x1.at_most(b.x1)
        return width, a.y2.at_least(b.y2) - a.y1.at_most(b.y1)

    def _ratio(self, part: Tensor, whole: Tensor) -> Tensor:
        return part / whole.at_least(self._tiny)

    def _aspect_angle(self, side: Side) -> Tensor:
        return self._ratio(*side.sides).op("Atan")
