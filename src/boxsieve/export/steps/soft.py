"""Soft-NMS, several picks at a time, with every product in the core's order."""

import numpy as np

from boxsieve.backends.steps import DECAYS, NO_LIMIT, Step
from boxsieve.export.steps.exp import exp_of_negative, gaussian_rate
from boxsieve.export.steps.pairs import Boxes, Pairs
from boxsieve.export.steps.scene import Scene
from boxsieve.export.steps.sweeps import CLASSES_TOGETHER, each_class
from boxsieve.export.tensor import Tensor, concat, square

_LEADERS = 32
_ROUNDING = 1.001  # more than an estimate of a decayed score can be off by


def soft(scene: Scene, step: Step) -> Scene:
    """With a limit, the result has at least that many of the best boxes, and perhaps no more."""
    sigma, iou_threshold, score_threshold = step.settings
    scene = scene.above(score_threshold).by_row()
    graph, labels = scene.graph, scene.classes(step)
    gaussian = DECAYS[step.option] == "gaussian"
    decay = scene.setting(sigma, gaussian_rate) if gaussian else scene.setting(iou_threshold)
    boxes = Boxes(scene.boxes, labels, decay=decay, floor=scene.setting(score_threshold))

    def take_some(_: Tensor, waiting: Tensor, scores: Tensor, *kept: Tensor) -> list[Tensor]:
        leading = scores.order(falling=True, count=_LEADERS)
        places = leading[_next_picks(boxes, waiting[leading], scores[leading], gaussian)]
        picks = waiting[places]
        pairs = Pairs(boxes.down(picks), boxes.along(waiting))
        strengths = _strengths(pairs, gaussian)
        # Only the few boxes that a pick touches are worth an exponential.
        touched = (strengths.min(0) < 0).nonzero()
        strengths = strengths.take(touched, axis=1)
        factors = exp_of_negative(strengths) if gaussian else 1 + strengths
        decayed = scores.put(touched, concat([scores[touched].with_axis(0), factors]).product(0))
        decayed = decayed.put(places, scores.like(-np.inf).repeated(places.count()))
        staying = (decayed > pairs.b.floor.without_axis(0)).nonzero()
        taken = concat([kept[0], picks]), concat([kept[1], scores[places]])
        return [waiting[staying], decayed[staying], *taken]

    def unfinished(waiting: Tensor, _: Tensor, picks: Tensor, *__: Tensor) -> Tensor:
        if step.limit == NO_LIMIT:
            return waiting.count() > 0
        return (waiting.count() > 0) & (picks.count() < step.limit)

    def nothing() -> list[Tensor]:
        return [graph.nothing(np.int64), graph.nothing(np.float32)]

    def group(members: Tensor) -> list[Tensor]:
        state = [members, scene.scores[members], *nothing()]
        return graph.loop(take_some, state, as_long_as=unfinished)[2:]

    kept, scores = each_class(scene.scores.positions(), labels, group, nothing(), CLASSES_TOGETHER)
    ascending = kept.order()
    return scene.take(kept[ascending]).rescored(scores[ascending])


def _strengths(pairs: Pairs, gaussian: bool) -> Tensor:
    """A Gaussian decay's exponent, or a linear one's factor less 1. It is 0 where none acts."""
    u = pairs.within_class(pairs.iou)
    return square(u) * pairs.a.decay if gaussian else 0 - u.only(u > pairs.a.decay)


def _next_picks(boxes: Boxes, leaders: Tensor, scores: Tensor, gaussian: bool) -> Tensor:
    """Which of the best boxes would be picked next, one after the other, with their scores as is.

    These are the ones that no better box decays, down to the score that any other keeps.
    """
    places = leaders.positions().to(np.float32)
    strengths = _strengths(Pairs(boxes.down(leaders), boxes.along(leaders)), gaussian)
    strengths = strengths.only(places.with_axis(1) < places)
    opposed = strengths.min(0) < 0
    # Where the linear factor is 1 + x, exp(x) is above it, so one estimate serves both decays.
    by_picks = strengths.only(~opposed.with_axis(1)).sum(0)
    estimates = scores * by_picks.op("Exp") * _ROUNDING + np.finfo(np.float32).tiny
    clear = scores > estimates.only(opposed).max(0)
    first = opposed.to(np.float32).op("CumSum", 0) < 1
    return (first | (clear & ~opposed)).nonzero()
