"""One picture's boxes on their way through a graph, and their classes' settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from boxsieve.backends.steps import PerClass, Step, class_table, group_table
from boxsieve.export.graph import Graph
from boxsieve.export.tensor import Tensor, concat, where


@dataclass(frozen=True)
class Scene:
    """The boxes that are still there.

    Attributes:
        rows: Where each was among the candidates. They ascend, unless the scene is ``ranked``.
        image: ``(H, W, 3)``, if a step looks at it.
        image_size: float64 height and width of the picture, if they are known.
        one_class: All labels are known to be the same, which spares comparing them.
        candidates: The scene before any step.
    """

    boxes: Tensor
    scores: Tensor
    labels: Tensor
    rows: Tensor
    image: Tensor | None = None
    one_class: bool = False
    ranked: bool = False
    candidates: "Scene | None" = None
    image_size: Tensor | None = None

    @property
    def graph(self) -> Graph:
        return self.boxes.graph

    def take(self, positions: Tensor) -> Self:
        return replace(
            self,
            boxes=self.boxes[positions],
            scores=self.scores[positions],
            labels=self.labels[positions],
            rows=self.rows[positions],
        )

    def joined(self, other: Self) -> Self:
        """The boxes of both, by row."""
        columns = ("boxes", "scores", "labels", "rows")
        both: Any = {name: concat([getattr(self, name), getattr(other, name)]) for name in columns}
        return replace(self, **both, ranked=True).by_row()

    def above(self, threshold: PerClass) -> Self:
        return self.take((self.scores > self.setting(threshold)).nonzero())

    def best_first(self, count: int | None = None) -> Self:
        """By falling score, then by row; only the first ``count`` if that is given."""
        if self.ranked and count is None:
            return self
        return replace(self.take(self.scores.order(falling=True, count=count)), ranked=True)

    def by_row(self) -> Self:
        return replace(self.take(self.rows.order()), ranked=False) if self.ranked else self

    def rescored(self, scores: Tensor) -> Self:
        return replace(self, scores=scores).by_row()

    def classes(self, step: Step) -> Tensor | None:
        """The class or group of each box, or None where all boxes act on each other."""
        if step.across_classes or self.one_class:
            return None
        if not step.class_groups:
            return self.labels
        grouped, leaders = group_table(step.class_groups)
        place = place_among(self.labels, grouped)
        return where(place < len(grouped), self.labels.like([*leaders, 0])[place], self.labels)

    def setting(
        self, setting: PerClass, convert: Callable[[Any], Any] = lambda values: values
    ) -> Tensor:
        """A float32 for each box. ``convert`` works on the float64 values first."""
        default, listed, values = class_table(setting)
        table = convert(np.array([*values, default], np.float64))
        return self._looked_up(listed, table, np.float32)

    def settings(self, settings: Sequence[PerClass]) -> Tensor:
        """A row of float64 for each box."""
        tables = [class_table(setting) for setting in settings]
        listed = sorted({label for _, labels, _ in tables for label in labels})
        columns = []
        for default, labels, values in tables:
            own = dict(zip(labels, values, strict=True))
            columns.append([*(own.get(label, default) for label in listed), default])
        return self._looked_up(listed, np.transpose(columns), np.float64)

    def _looked_up(self, listed: Sequence[int], table: Any, dtype: DTypeLike) -> Tensor:
        return self.graph.constant(table, dtype)[place_among(self.labels, listed)]


def place_among(labels: Tensor, listed: Sequence[int]) -> Tensor:
    """Each label's position in an ascending list, or the list's length. A binary search."""
    place = labels.like(0).repeated(labels.count())
    if not listed:
        return place
    ascending = labels.like(listed)
    for bit in reversed(range((len(listed) - 1).bit_length())):
        further = (place + (1 << bit)).at_most(len(listed) - 1)
        place = where(labels >= ascending[further], further, place)
    return where(labels.equals(ascending[place]), place, len(listed))
