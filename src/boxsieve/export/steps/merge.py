"""The methods that move a kept box to a mean: Weighted-NMS, Cluster-NMS and fusion."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from boxsieve.backends.steps import ClusterForm, Step
from boxsieve.export.functions import concat, square, where
from boxsieve.export.graph import Tensor
from boxsieve.export.steps.exp import exp_of_negative, gaussian_rate
from boxsieve.export.steps.hard import survivors
from boxsieve.export.steps.matrix import with_better
from boxsieve.export.steps.pairs import Boxes, Pairs
from boxsieve.export.steps.scene import Scene
from boxsieve.export.steps.shapes import Shape
from boxsieve.export.steps.sweeps import each_class, with_neighbours

_MERGED_ABOVE, _DISTANCE_POWER = 0.8, 0.6


def weighted(scene: Scene, step: Step) -> Scene:
    scene = scene.best_first()
    heads, ranks = _heads(scene, step)
    keepers = heads.packed(step, rank=ranks, threshold=heads.overlap_threshold(step.settings[0]))

    def first_to_remove(pairs: Pairs) -> list[Tensor]:
        return [where(with_better(pairs) > pairs.b.threshold, pairs.b.rank, np.inf).min(1)]

    owners = with_neighbours(
        scene.packed(step, rank=scene.scores.positions()), keepers, 1, first_to_remove
    )
    members = scene.packed(step, owner=owners.without_axis(1))

    def shares(pairs: Pairs) -> Tensor:
        return pairs.iou.only(pairs.b.owner.equals(pairs.a.rank))

    return replace(heads, boxes=_means(heads, keepers, scene, members, shares))


def cluster(scene: Scene, step: Step) -> Scene:
    """At the fixed point, only the boxes that hard NMS keeps act on later ones."""
    _, sigma, score_threshold = step.settings
    scene = scene.above(score_threshold).best_first()
    (heads, ranks), form = _heads(scene, step), ClusterForm(step.option)
    keepers = heads.packed(step, rank=ranks, merges=heads.overlap_threshold(_MERGED_ABOVE))
    rates = scene.setting(sigma, gaussian_rate)
    everyone = scene.packed(step, rank=scene.scores.positions(), rate=rates)

    def shares(pairs: Pairs) -> Tensor:
        u = pairs.within_class(pairs.iou)
        return u.only((u > pairs.a.merges) & (pairs.a.rank < pairs.b.rank))

    def penalty(pairs: Pairs) -> list[Tensor]:
        exponents = square(with_better(pairs)) * pairs.a.rate
        if ClusterForm.DISTANCE not in form:
            return [exp_of_negative(exponents.sum(1))]
        factors = exp_of_negative(exponents) + pairs.distance**_DISTANCE_POWER
        return [factors.at_most(1).product(1)]

    if ClusterForm.WEIGHTED in form:
        heads = replace(heads, boxes=_means(heads, keepers, scene, everyone, shares))
        moved = heads.boxes
        if heads.alive is not None:
            moved = where(heads.alive.with_axis(1), moved, scene.boxes)
        scene = replace(scene, boxes=scene.boxes.put(ranks, moved))
    if ClusterForm.SCORE_PENALTY not in form:
        return heads
    factors = with_neighbours(everyone, keepers, 1, penalty).without_axis(1)
    return scene.rescored(scene.scores * factors).above(score_threshold)


def fuse(scene: Scene, step: Step) -> Scene:
    """One model's boxes. Each moves the box that it joins, so they take a turn each."""
    scene = scene.best_first()
    graph, shape, width = scene.graph, scene.shape, scene.shape.width
    thresholds, labels = scene.overlap_threshold(step.settings[0]), scene.classes(step)

    def fuse_class(members: Tensor) -> list[Tensor]:
        own = scene.take(members)
        boxes, exact = own.packed(step), own.boxes.to(np.float64)
        scores = own.scores.to(np.float64).with_axis(1)

        def join(turn: Tensor, fused: Tensor, sums: Tensor) -> list[Tensor]:
            """A slot's sums are the weighted offsets from its founder, the weight and the count."""
            row = turn.reshape(1)
            pairs = Pairs(boxes.down(row), Boxes(fused, boxes.labels, shape).along())
            u = pairs.within_class(pairs.iou).without_axis(0)
            best = concat([thresholds[members[row]], u]).argmax(0).reshape(1)
            slot = where(best > 0, best - 1, row)
            offsets = shape.offsets(exact[row].split(width, 1), exact[slot].split(width, 1))
            weighted = concat(offsets, 1) * scores[row]
            total = sums[slot] + concat([weighted, scores[row], scores.like([[1]])], 1)
            mean = _moved(shape, exact[slot], total.cut(0, width, 1), total.cut(width, -1, 1))
            return [fused.put(slot, mean), sums.put(slot, total)]

        state = [own.boxes * 0, scores * np.zeros(width + 2)]
        return [members, *graph.loop(join, state, times=members.count())]

    everyone = scene.scores.positions()
    empty = [graph.nothing(np.int64), graph.nothing(np.float32, width)]
    empty.append(graph.nothing(np.float64, width + 2))
    rows, fused, sums = each_class(everyone, labels, fuse_class, empty)
    total, count = sums.take(width, axis=1), sums.take(width + 1, axis=1)
    scores = (total / count.at_least(1)).at_most(1).to(np.float32)
    return replace(scene.take(rows), boxes=fused).rescored(scores).only(count > 0)


def _heads(ranked: Scene, step: Step) -> tuple[Scene, Tensor]:
    """The boxes that hard NMS keeps, and their positions."""
    plain = step._replace(option=0, settings=(step.settings[0], 1))
    kept, ranks = survivors(ranked, plain), ranked.scores.positions()
    return ranked.only(kept), replace(ranked, rows=ranks).only(kept).rows


def _means(
    heads: Scene, keepers: Boxes, scene: Scene, members: Boxes, shares: Callable[[Pairs], Tensor]
) -> Tensor:
    """Each head's mean with the members, which weigh their score times their share in it."""
    shape, width = scene.shape, scene.shape.width

    def sums(pairs: Pairs) -> list[Tensor]:
        ours, theirs = pairs.a.positions, pairs.b.positions
        weights = shares(pairs) * scene.scores[theirs]
        others = scene.boxes[theirs].transposed().split(width, 0)
        offsets = shape.offsets(others, heads.boxes[ours].split(width, 1))
        return [*((weights * each).sum(1) for each in offsets), weights.sum(1) + heads.scores[ours]]

    table = with_neighbours(keepers, members, width + 1, sums)
    return _moved(shape, heads.boxes, table.cut(0, width, 1), table.cut(width, None, 1))


def _moved(shape: Shape, first: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    """Offsets from the first box leave a lone box as it was, to the last bit."""
    return shape.moved(first, offsets / where(weight > 0, weight, 1))
