"""One picture's boxes on their way through a graph, and their classes' settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from operator import add
from typing import Any, Self

import numpy as np

from boxsieve.backends.steps import PerClass, Step, class_table, class_value, group_table
from boxsieve.export.functions import concat, where
from boxsieve.export.graph import Graph, Tensor
from boxsieve.export.steps.pairs import Boxes
from boxsieve.export.steps.shapes import SHAPES, Shape

_FEW_CLASSES = 8  # for more, a binary search takes fewer nodes


@dataclass(frozen=True)
class Scene:
    """The boxes that are still there.

    Attributes:
        rows: Where each was among the candidates. Of equal scores, the lower row wins.
        alive: In a static graph, which rows hold a box. The others have a box and a score of 0.
        image: ``(H, W, 3)``, if a step looks at it.
        image_size: The height and width of the picture, if they are known.
        one_class: All labels are known to be the same, which spares comparing them.
        ranked: The boxes are in the order of ``best_first``.
        by_row: Their rows ascend.
        candidates: The scene before any step, perhaps without the classes that aren't here.
        given_scores: The scores of all candidates, with infinity in emptied rows.
        floor: All scores are known to be above this.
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
    given_scores: Tensor | None = None
    floor: float = -np.inf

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
        scene = replace(self, **both, ranked=False, by_row=False, floor=-np.inf)
        return scene if self.alive is None else scene.best_first(self.graph.static)

    def above(self, threshold: PerClass) -> Self:
        if isinstance(threshold, Mapping):
            return self.only(self.scores > self.setting(threshold))
        if threshold <= self.floor:
            return self
        return replace(self.only(self.scores > threshold), floor=threshold)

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
        scene = replace(self, scores=scores, ranked=False, floor=-np.inf)
        return replace(scene, scores=scene.scores_or(0))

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

    def overlap_threshold(self, setting: PerClass) -> Tensor:
        """OpenVINO multiplies by a reciprocal to divide, which can lift an IoU that equals this."""
        zeros, threshold = self.scores * 0, self.setting(setting)
        is_inexact = ~((zeros + 3) / (zeros + 15)).equals(0.2)
        return threshold + (threshold.abs() * 2**-22).only(is_inexact)

    def setting(
        self, setting: PerClass, convert: Callable[[Any], Any] = lambda values: values
    ) -> Tensor:
        """A float32 for each box. ``convert`` works on the float64 values first."""
        default, listed, values = class_table(setting)
        table = convert(np.array([*values, default], np.float64))
        if not listed:
            return self.scores.like(table).repeated(self.scores.count())
        return self.graph.constant(table, np.float32)[place_among(self.labels, listed)]

    def settings(self, choices: Sequence[Sequence[PerClass]], chosen: Tensor) -> Tensor:
        """A row for each box, or one for all, from one of several equal lists of settings."""
        listed = sorted({label for each in chain(*choices) for label in class_table(each)[1]})
        keys: list[int | str] = [*listed, "default"]
        table = [
            [[class_value(each, label) for each in settings] for label in keys]
            for settings in choices
        ]
        rows = self.scores.like(table)[chosen]
        return rows[place_among(self.labels, listed)] if listed else rows


def passing(scores: Tensor, threshold: float) -> tuple[Tensor, Tensor | None]:
    """The ascending places of the scores above a threshold, and a scene's ``alive`` for them.

    A static graph takes its number of the best instead.
    """
    if not scores.graph.static:
        return (scores > threshold).nonzero(), None
    best = scores.leading(scores.graph.static, falling=True, ties=scores.positions())
    places = best.sorted()[0]
    return places, scores[places] > threshold


def distinct(labels: Tensor) -> list[Tensor]:
    """The position of each class's first box, and each box's place among the classes."""
    never_empty = concat([labels, labels.like([0])])  # or OpenVINO repeats its last result
    _, firsts, places = labels.graph.node("Unique", [never_empty], [np.int64] * 3)
    return [firsts, places[:-1]]


def first_of_class(scene: Scene) -> Tensor:
    """For each box, the position of the first box with its label."""
    if scene.alive is not None:
        return (
            (scene.labels.with_axis(1).equals(scene.labels) & scene.alive).to(np.float32).argmax(1)
        )
    firsts, places = distinct(scene.labels)
    return firsts[places]


def place_among(labels: Tensor, listed: Sequence[int]) -> Tensor:
    """Each label's position in an ascending list, or the list's length."""
    if not listed:
        return labels * 0
    if len(listed) <= _FEW_CLASSES:
        place = labels.like(len(listed))
        for position, label in enumerate(listed):
            place = where(labels.equals(label), position, place)
        return place
    ascending, place = labels.like(listed), labels * 0
    for bit in reversed(range((len(listed) - 1).bit_length())):
        further = (place + (1 << bit)).at_most(len(listed) - 1)
        place = where(labels < ascending[further], place, further)
    return where(labels.equals(ascending[place]), place, len(listed))
