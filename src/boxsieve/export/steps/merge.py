"""The methods that move a kept box to a mean: Weighted-NMS, Cluster-NMS and fusion."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from boxsieve.backends.steps import ClusterForm, Step
from boxsieve.export.steps.exp import exp_of_negative, gaussian_rate
from boxsieve.export.steps.hard import kept_by_iou
from boxsieve.export.steps.matrix import with_better
from boxsieve.export.steps.pairs import Boxes, Pairs
from boxsieve.export.steps.scene import Scene
from boxsieve.export.steps.sweeps import each_class, with_neighbours
from boxsieve.export.tensor import Tensor, concat, square, where

_MERGED_ABOVE, _DISTANCE_POWER = 0.8, 0.6


def weighted(scene: Scene, step: Step) -> Scene:
    scene = scene.best_first()
    kept, ranks = kept_by_iou(scene, step), scene.scores.positions()
    heads, labels = scene.take(kept), scene.classes(step)
    keepers = Boxes(
        heads.boxes, heads.classes(step), rank=kept, threshold=heads.setting(step.settings[0])
    )

    def first_to_remove(pairs: Pairs) -> list[Tensor]:
        return [where(with_better(pairs) > pairs.b.threshold, pairs.b.rank, np.inf).min(1)]

    owners = with_neighbours(Boxes(scene.boxes, labels, rank=ranks), keepers, 1, first_to_remove)
    members = Boxes(scene.boxes, labels, owner=owners.without_axis(1))

    def shares(pairs: Pairs) -> Tensor:
        return pairs.iou.only(pairs.b.owner.equals(pairs.a.rank))

    return replace(heads, boxes=_means(heads, keepers, scene, members, shares))


def cluster(scene: Scene, step: Step) -> Scene:
    """At the fixed point, only the boxes that hard NMS keeps act on later ones."""
    _, sigma, score_threshold = step.settings
    scene = scene.above(score_threshold).best_first()
    kept, ranks = kept_by_iou(scene, step), scene.scores.positions()
    heads, form = scene.take(kept), ClusterForm(step.option)
    keepers = Boxes(heads.boxes, heads.classes(step), rank=kept)
    rates = scene.setting(sigma, gaussian_rate)
    everyone = Boxes(scene.boxes, scene.classes(step), rank=ranks, rate=rates)

    def shares(pairs: Pairs) -> Tensor:
        u = pairs.within_class(pairs.iou)
        return u.only((u > _MERGED_ABOVE) & (pairs.a.rank < pairs.b.rank))

    def penalty(pairs: Pairs) -> list[Tensor]:
        exponents = square(with_better(pairs)) * pairs.a.rate
        if ClusterForm.DISTANCE not in form:
            return [exp_of_negative(exponents.sum(1))]
        factors = exp_of_negative(exponents) + pairs.distance**_DISTANCE_POWER
        return [factors.at_most(1).product(1)]

    if ClusterForm.WEIGHTED in form:
        heads = replace(heads, boxes=_means(heads, keepers, scene, everyone, shares))
        scene = replace(scene, boxes=scene.boxes.put(kept, heads.boxes))
    if ClusterForm.SCORE_PENALTY not in form:
        return heads
    factors = with_neighbours(everyone, keepers, 1, penalty).without_axis(1)
    return scene.rescored(scene.scores * factors).above(score_threshold)


def fuse(scene: Scene, step: Step) -> Scene:
    """One model's boxes. Each moves the box that it joins, so they take a turn each."""
    scene = scene.best_first()
    graph, thresholds = scene.graph, scene.setting(step.settings[0])
    boxes, exact = Boxes(scene.boxes, None), scene.boxes.to(np.float64)
    scores = scene.scores.to(np.float64).with_axis(1)
    ones = scores.like(1).repeated(scores.shape())

    def sums_of(row: Tensor, founder: Tensor) -> Tensor:
        """The weighted offsets from the founder's box, the weight, and the count of members."""
        return concat([(exact[row] - exact[founder]) * scores[row], scores[row], ones[row]], 1)

    def fuse_class(members: Tensor) -> list[Tensor]:
        def join(turn: Tensor, founders: Tensor, fused: Tensor, sums: Tensor) -> list[Tensor]:
            row = members[turn.reshape(1)]
            # The box opens a slot of its own, which wins only if no other is above the threshold.
            own, founders = founders.count(), concat([founders, row])
            fused, sums = concat([fused, scene.boxes[row]]), concat([sums, sums_of(row, row) * 0])
            u = Pairs(boxes.down(row), Boxes(fused, None).along(founders.positions())).iou
            best = concat([thresholds[row], u.without_axis(0)[:own]]).argmax(0).reshape(1)
            slot = where(best > 0, best - 1, own)
            total = sums[slot] + sums_of(row, founders[slot])
            mean = _moved(exact[founders[slot]], total.cut(0, 4, 1), total.cut(4, 5, 1))
            used = own.at_least(slot + 1)
            return [founders[:used], fused.put(slot, mean)[:used], sums.put(slot, total)[:used]]

        return graph.loop(join, nothing(), times=members.count())

    def nothing() -> list[Tensor]:
        return [graph.nothing(np.int64), graph.nothing(np.float32, 4), graph.nothing(np.float64, 6)]

    everyone = scene.scores.positions()
    founders, fused, sums = each_class(everyone, scene.classes(step), fuse_class, nothing())
    mean_scores = (sums.take(4, axis=1) / sums.take(5, axis=1)).at_most(1).to(np.float32)
    return replace(scene.take(founders), boxes=fused).rescored(mean_scores)


def _means(
    heads: Scene, keepers: Boxes, scene: Scene, members: Boxes, shares: Callable[[Pairs], Tensor]
) -> Tensor:
    """Each head's mean with the members, which weigh their score times their share in it."""
    scores, own_scores = scene.scores.to(np.float64), heads.scores.to(np.float64).with_axis(1)
    corners, own_corners = scene.boxes.to(np.float64), heads.boxes.to(np.float64)

    def mean(pairs: Pairs) -> Tensor:
        ours, theirs = pairs.a.positions, pairs.b.positions
        weights = shares(pairs).to(np.float64) * scores[theirs]
        total, first = weights.sum(1).with_axis(1), own_corners[ours]
        return _moved(first, weights @ corners[theirs] - total * first, total + own_scores[ours])

    return with_neighbours(keepers, members, 4, mean)


def _moved(first: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    """Offsets from the first box leave a lone box as it was, to the last bit."""
    moved = (first + offsets / where(weight > 0, weight, 1)).to(np.float32)
    return moved.at_least(moved.take([0, 1, 0, 1], axis=1))
