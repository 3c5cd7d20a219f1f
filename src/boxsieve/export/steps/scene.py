"""One picture's boxes on their way through a graph, and their classes' settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from boxsieve.backends.steps import PerClass, Step, class_table, group_table
from boxsieve.export.graph import Graph
from boxsieve.export.steps.pairs import Boxes
from boxsieve.export.steps.shapes import SHAPES, Shape
from boxsieve.export.tensor import Tensor, concat, where


@dataclass(frozen=True)
class Scene:
    """The boxes that are still there.

    Attributes:
        rows: Where each was among the candidates. Of equal scores, the lower row wins.
        alive: In a static graph, which rows hold a box. The others have zeros for a box and a score.
        image: ``(H, W, 3)``, if a step looks at it.
        image_size: float64 height and width of the picture, if they are known.
        one_class: All labels are known to be the same, which spares comparing them.
        ranked: The boxes are in the order of ``best_first``.
        by_row: Their rows ascend.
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
    by_row: bool = True
    image_size: Tensor | None = None
    alive: Tensor | None = None
    shape: Shape = SHAPES["upright"]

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
            alive=None if self.alive is None else self.alive[positions],
        )

    def only(self, flags: Tensor) -> Self:
        """Without the other boxes. A static graph keeps their rows, emptied."""
        if self.alive is None:
            return self.take(flags.nonzero())
        alive = self.alive & flags
        boxes, scores = where(alive.with_axis(1), self.boxes, 0), where(alive, self.scores, 0)
        return replace(self, boxes=boxes, scores=scores, alive=alive)

    def joined(self, other: Self) -> Self:
        names = ["boxes", "scores", "labels", "rows"] + ["alive"] * (self.alive is not None)
        both: Any = {name: concat([getattr(self, name), getattr(other, name)]) for name in names}
        scene = replace(self, **both, ranked=False, by_row=False)
        return scene if self.alive is None else scene.best_first(self.graph.static)

    def above(self, threshold: PerClass) -> Self:
        floors = self.setting(threshold) if isinstance(threshold, Mapping) else threshold
        return self.only(self.scores > floors)

    def best_first(self, count: int | None = None) -> Self:
        """By falling score, then by row; only the first ``count`` if that is given."""
        if self.ranked and self.alive is None:
            return self if count is None else self.take(self.scores.positions()[:count])
        if self.ranked and count is None:
            return self
        return self.sorted(count)

    def sorted(self, count: int | None = None) -> Self:
        """As ``best_first``, with no emptied rows among the boxes."""
        order = self.scores_or(-np.inf).order(falling=True, count=count, ties=self.rows)
        return replace(self.take(order), ranked=True, by_row=False)

    def in_row_order(self) -> Self:
        if self.by_row:
            return self
        return replace(self.take(self.rows.sorted()[1]), ranked=False, by_row=True)

    def rescored(self, scores: Tensor) -> Self:
        return replace(self, scores=replace(self, scores=scores).scores_or(0), ranked=False)

    def scores_or(self, filler: float) -> Tensor:
        return self.scores if self.alive is None else where(self.alive, self.scores, filler)

    def packed(self, step: Step | None, **numbers: Tensor) -> Boxes:
        """The boxes for a matrix of pairs, in which only those that the step lets act are alike."""
        return Boxes(self.boxes, step and self.classes(step), self.shape, **numbers)

    def count(self) -> Tensor:
        """The number of boxes, as a list of one. In a static graph, -1 if a check has failed."""
        if self.alive is None:
            return self.scores.count()
        count = self.alive.to(np.int64).sum(0).reshape(1)
        return where(reduce(add, self.graph.faults, count * 0) > 0, -1, count)

    def padded(self, ids: Tensor) -> Tensor:
        """-1 in the emptied rows."""
        return ids if self.alive is None else where(self.alive, ids, -1)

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


def passing(scores: Tensor, threshold: float) -> tuple[Tensor, Tensor | None]:
    """The ascending places of the scores above a threshold, and a scene's ``alive`` for them.

    A static graph takes its number of the best instead.
    """
    if not scores.graph.static:
        return (scores > threshold).nonzero(), None
    best = scores.leading(scores.graph.static, falling=True, ties=scores.positions())
    places = best.sorted()[0]
    return places, scores[places] > threshold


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
