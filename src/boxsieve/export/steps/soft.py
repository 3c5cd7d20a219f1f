"""Soft-NMS, with every product in the core's order."""

import numpy as np

from boxsieve.backends.steps import DECAYS, NO_LIMIT, PerClass, Step
from boxsieve.export.functions import concat, square, where
from boxsieve.export.graph import Tensor
from boxsieve.export.steps.exp import exp_of_negative, gaussian_rate
from boxsieve.export.steps.pairs import Pairs
from boxsieve.export.steps.scene import Scene
from boxsieve.export.steps.sweeps import CLASSES_TOGETHER, by_count, each_class, flags_at
from boxsieve.suppress.settings import values_of

# A few boxes fit one matrix. Of many, a small block has nearly as many picks as a large one.
_FEW, _BLOCK = 256, 96
_HIGH_FLOOR = 0.1  # from here on, a block's picks remove most other boxes, so it pays sooner
_JUST_BELOW_1 = 1 - 2**-24
_MOST_PICKS = 2**31 - 1
_SHARING_A_LIMIT = 4096


def soft(scene: Scene, step: Step) -> Scene:
    """With a limit, the result has at least that many of the best boxes, and perhaps no more."""
    sigma, iou_threshold, score_threshold = step.settings
    scene = scene.above(score_threshold).in_row_order()
    graph, gaussian = scene.graph, DECAYS[step.option] == "gaussian"
    decay = (
        scene.setting(sigma, gaussian_rate) if gaussian else scene.overlap_threshold(iou_threshold)
    )
    boxes = scene.packed(step, decay=decay)
    # A box below its own class's threshold decays only others that are below it too.
    floor = max(_least(score_threshold), 0)
    few = _FEW if floor < _HIGH_FLOOR else _FEW // 2
    limit = graph.constant(min(step.limit, _MOST_PICKS))

    def factors(ours: Tensor | None = None, theirs: Tensor | None = None) -> Tensor:
        pairs = Pairs(boxes.down(ours), boxes.along(theirs))
        u = pairs.within_class(pairs.iou)
        if gaussian:
            return exp_of_negative(square(u) * pairs.a.decay, 2 * gaussian_rate(_least(sigma)))
        return 1 - u.only(u > pairs.a.decay)

    def take_block(
        _: Tensor, waiting: Tensor, scores: Tensor, final: Tensor, left: Tensor
    ) -> list[Tensor]:
        """Pick among the best boxes for as long as they beat all others, then decay those."""
        first = scores.argmax(0).reshape(1)
        places = scores.put(first, scores.like([np.inf])).sorted(falling=True, count=_BLOCK)[1]
        places = places.sorted()[0]
        outside = (~flags_at(places, waiting.positions())).nonzero()
        others, block = scores.put(places, scores[places] * 0), waiting[places]
        rival = others.argmax(0)
        bars = where(places < rival, others[rival] * _JUST_BELOW_1, others[rival]).at_least(floor)
        remaining, picked = _picks(factors(block, block), scores[places], bars, left)
        chosen = (picked > 0).nonzero()
        chosen = chosen[picked[chosen].order(falling=True)]
        picks = block[chosen]
        decayed = concat([scores[outside].with_axis(0), factors(picks, waiting[outside])]).product(
            0
        )
        decayed = scores.put(outside, decayed).put(places, remaining)
        left = left - picks.count()[0]
        staying = ((decayed > floor) & (left > 0)).nonzero()
        goes_on = staying.count()[0] > few
        return [goes_on, waiting[staying], decayed[staying], final.put(picks, picked[chosen]), left]

    def group(members: Tensor) -> list[Tensor]:
        state = [members.count()[0] > few, members, scene.scores[members], scene.scores * 0, limit]
        waiting, scores, final, left = graph.loop(take_block, state, while_first=True)
        block = waiting.then([0])  # a box without a score, as there may be no other
        picked = _picks(factors(block, block), scores.then([0]), scores.like(floor), left)[1]
        return [members, final.put(waiting, picked[:-1])[members]]

    def at_once() -> Tensor:
        return _picks(factors(), scene.scores, decay.like(floor), limit)[1]

    def in_groups() -> Tensor:
        together = CLASSES_TOGETHER if step.limit == NO_LIMIT else _SHARING_A_LIMIT
        everyone, empty = scene.scores.positions(), list(map(graph.nothing, (np.int64, np.float32)))
        return scene.scores.put(*each_class(everyone, boxes.labels, group, empty, together))

    final = by_count(scene.scores, few, at_once, in_groups, graph.nothing(np.float32))
    return scene.rescored(final).above(score_threshold)


def _least(setting: PerClass) -> float:
    return min(values_of(setting))


def _picks(factors: Tensor, scores: Tensor, bars: Tensor, limit: Tensor) -> list[Tensor]:
    """The scores of the boxes that remain, and of those that were picked, with 0 for the others.

    Every pick but the first is above its bar.
    """
    graph, places = scores.graph, scores.positions()
    factors = factors.only(~places.with_axis(1).equals(places))

    def pick(_: Tensor, best: Tensor, scores: Tensor, picked: Tensor) -> list[Tensor]:
        place = best.reshape(1)
        picked, scores = picked.put(place, scores[place]), scores * factors[best]
        best = scores.argmax(0)
        return [(scores > bars)[best], best, scores, picked]

    state = [graph.constant(True, bool), scores.argmax(0), scores, scores * 0]
    return graph.loop(pick, state, times=limit.at_least(1), while_first=True)[1:]
