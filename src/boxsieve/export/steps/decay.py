"""Soft-NMS and Matrix NMS."""

from typing import Any

import numpy as np

from boxsieve.backends.steps import DECAYS, NO_LIMIT, Step
from boxsieve.export.steps.pairs import Boxes, Pairs
from boxsieve.export.steps.scene import Scene
from boxsieve.export.steps.sweeps import (
    CLASSES_TOGETHER,
    contenders,
    each_class,
    unopposed,
    with_neighbours,
)
from boxsieve.export.tensor import Tensor, concat, square


def gaussian_rate(sigma: Any) -> Any:
    """What turns a squared overlap into the exponent of a Gaussian decay."""
    return -np.minimum(1 / sigma, np.finfo(np.float32).max)


def exp(values: Tensor) -> Tensor:
    """In float32, a runtime may round equal inputs differently, and that would break ties."""
    return values.to(np.float64).op("Exp").to(np.float32)


def soft(scene: Scene, step: Step) -> Scene:
    """With a limit, the result has at least that many of the best boxes, and perhaps no more."""
    sigma, iou_threshold, score_threshold = step.settings
    scene = scene.above(score_threshold).by_row()
    graph, labels = scene.graph, scene.classes(step)
    gaussian = DECAYS[step.option] == "gaussian"
    decay = scene.setting(sigma, gaussian_rate) if gaussian else scene.setting(iou_threshold)
    boxes = Boxes(scene.boxes, labels, decay=decay, floor=scene.setting(score_threshold))

    def decays(pairs: Pairs) -> Tensor:
        return pairs.intersection > 0 if gaussian else pairs.iou > pairs.a.decay

    def take_some(_: Tensor, waiting: Tensor, scores: Tensor, *kept: Tensor) -> list[Tensor]:
        leading = contenders(scores)
        places = leading[unopposed(boxes, waiting[leading], decays)]
        winners = waiting[places]
        pairs = Pairs(boxes.down(winners), boxes.along(waiting))
        u = pairs.within_class(pairs.iou)
        if gaussian:
            factors = exp(square(u).sum(0) * pairs.b.decay.without_axis(0))
        else:
            factors = (1 - u.only(u > pairs.a.decay)).product(0)
        decayed = (scores * factors).put(places, scores.like(-np.inf).repeated(places.count()))
        staying = (decayed > pairs.b.floor.without_axis(0)).nonzero()
        taken = concat([kept[0], winners]), concat([kept[1], scores[places]])
        return [waiting[staying], decayed[staying], *taken]

    def unfinished(waiting: Tensor, scores: Tensor, _: Tensor, final: Tensor) -> Tensor:
        if step.limit == NO_LIMIT:
            return waiting.count() > 0
        best_waiting = concat([scores, scores.like([0])]).max(0)
        return (waiting.count() > 0) & ((final > best_waiting).nonzero().count() < step.limit)

    def nothing() -> list[Tensor]:
        return [graph.nothing(np.int64), graph.nothing(np.float32)]

    def group(members: Tensor) -> list[Tensor]:
        state = [members, scene.scores[members], *nothing()]
        return graph.loop(take_some, state, as_long_as=unfinished)[2:]

    kept, scores = each_class(scene.scores.positions(), labels, group, nothing(), CLASSES_TOGETHER)
    ascending = kept.order()
    return scene.take(kept[ascending]).rescored(scores[ascending])


def matrix(scene: Scene, step: Step) -> Scene:
    sigma, score_threshold = step.settings
    scene = scene.above(score_threshold).best_first()
    labels, ranks = scene.classes(step), scene.scores.positions()
    boxes = Boxes(scene.boxes, labels, rank=ranks)
    largest = with_neighbours(boxes, boxes, 1, lambda pairs: [with_better(pairs).max(1)])
    largest = largest.without_axis(1)
    rivals = Boxes(scene.boxes, labels, rank=ranks, largest=largest)

    def gaussian(pairs: Pairs) -> list[Tensor]:
        return [(square(pairs.b.largest) - square(with_better(pairs))).min(1).at_most(0)]

    def linear(pairs: Pairs) -> list[Tensor]:
        original = pairs.b.largest < 1  # a copy of a better box decays nothing
        factors = (1 - with_better(pairs).only(original)) / (1 - pairs.b.largest.only(original))
        return [factors.min(1).at_most(1)]

    if DECAYS[step.option] == "gaussian":
        least = with_neighbours(boxes, rivals, 1, gaussian).without_axis(1)
        factors = exp((0 - least) * scene.setting(sigma, gaussian_rate))
    else:
        factors = with_neighbours(boxes, rivals, 1, linear).without_axis(1)
    return scene.rescored(scene.scores * factors).above(score_threshold)


def with_better(pairs: Pairs) -> Tensor:
    """The IoU where ``b`` is of ``a``'s class and ranks before it, and otherwise 0."""
    return pairs.within_class(pairs.iou).only(pairs.b.rank < pairs.a.rank)
