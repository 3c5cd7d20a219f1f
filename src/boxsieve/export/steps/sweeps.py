"""The ways to go through all pairs that matter, a few rows at a time, in linear memory."""

from collections.abc import Callable, Sequence

import numpy as np

from boxsieve.export.steps.pairs import Boxes, Pairs
from boxsieve.export.tensor import Tensor, as_columns, concat

_TILE = 64
_CONTENDERS = 64
# A turn of a loop costs as much as thousands of pairs, so small classes share their turns.
CLASSES_TOGETHER = 2048


def in_tiles(
    positions: Tensor, size: int, work: Callable[[Tensor], Tensor], empty: Tensor
) -> Tensor:
    """The rows that ``work`` gives for ``size`` positions at a time."""

    def tile(turn: Tensor) -> list[Tensor]:
        start = turn.reshape(1) * size
        return [work(positions[start : start + size])]

    tiles = (positions.count() + (size - 1)) // size
    return positions.graph.gather_turns(tiles, tile, [empty])[0]


def with_neighbours(
    ours: Boxes, others: Boxes, width: int, measure: Callable[[Pairs], Sequence[Tensor] | Tensor]
) -> Tensor:
    """A row of ``width`` numbers for each of our boxes, from the other boxes that it touches.

    ``measure`` gets boxes that lie together as ``a``. ``b`` has all their neighbours, is never
    empty, and may have strangers. It returns its columns, or the whole rows.
    """
    order = (ours.columns["x1"] + ours.columns["x2"]).order()
    if ours.labels is not None:
        order = order[ours.labels[order].order()]
    first = others.corners.positions().equals(0)

    def tile(positions: Tensor) -> Tensor:
        a, near = ours.down(positions), others.columns
        touching = (near["x2"] > a.x1.min(0)) & (near["x1"] < a.x2.max(0))
        touching &= (near["y2"] > a.y1.min(0)) & (near["y1"] < a.y2.max(0))
        if a.labels is not None and others.labels is not None:
            touching &= (others.labels >= a.labels[0]) & (others.labels <= a.labels[-1])
        found = measure(Pairs(a, others.along((touching | first).nonzero())))
        return found if isinstance(found, Tensor) else as_columns(list(found))

    empty = order.graph.nothing(ours.corners.dtype, width)
    return in_tiles(order, _TILE, tile, empty)[order.order()]


def each_class(
    everyone: Tensor,
    labels: Tensor | None,
    work: Callable[[Tensor], Sequence[Tensor]],
    empty: Sequence[Tensor],
    together: int = 1,
) -> list[Tensor]:
    """What ``work`` gives for the positions of each class, which ascend and are never none.

    With ``together``, a group is all the classes that start within that many boxes.
    """
    graph = everyone.graph
    if labels is None:
        return graph.gather_turns(everyone.count().at_most(1), lambda _: work(everyone), empty)
    order = labels.order()
    starts = _run_starts(labels[order])
    if together > 1:
        starts = starts[_run_starts(starts // together)]
    bounds = concat([starts, order.count()])

    def group(turn: Tensor) -> Sequence[Tensor]:
        start, stop = bounds[turn + np.arange(2)].split(2, 0)
        members = order[start:stop]
        return work(members[members.order()] if together > 1 else members)

    return graph.gather_turns(starts.count(), group, empty)


def _unopposed(boxes: Boxes, best_first: Tensor, acts: Callable[[Pairs], Tensor]) -> Tensor:
    """Of the leading boxes, which ones no better box acts on, as places in ``best_first``.

    Their turn would come with nothing changed, so a greedy method can take them all at once.
    """
    leaders = best_first[:_CONTENDERS]
    pairs = Pairs(boxes.down(leaders), boxes.along(leaders))
    places = leaders.positions().to(np.float32)
    opposed = pairs.within_class(acts(pairs)) & (places.with_axis(1) < places)
    return opposed.to(np.float32).max(0).equals(0).nonzero()


def greedy(boxes: Boxes, removes: Callable[[Pairs], Tensor]) -> Tensor:
    """The positions that stay when each ranked box in turn ``removes`` later ones."""
    graph = boxes.corners.graph

    def take_some(_: Tensor, waiting: Tensor, kept: Tensor) -> list[Tensor]:
        places = _unopposed(boxes, waiting, removes)
        winners = waiting[places]
        pairs = Pairs(boxes.down(winners), boxes.along(waiting))
        removed = pairs.within_class(removes(pairs)).to(np.float32)
        # The rule may be one-sided, and a winner must not remove a better box that still waits.
        removed = removed.only(winners.with_axis(1) < waiting).max(0)
        gone = removed.put(places, removed.like(1).repeated(places.count()))
        return [waiting[gone.equals(0).nonzero()], concat([kept, winners])]

    def group(members: Tensor) -> list[Tensor]:
        state = [members, graph.nothing(np.int64)]
        return graph.loop(take_some, state, as_long_as=lambda left, _: left.count() > 0)[1:]

    everyone, empty = boxes.corners.positions(), [graph.nothing(np.int64)]
    (kept,) = each_class(everyone, boxes.labels, group, empty, CLASSES_TOGETHER)
    return kept[kept.order()]


def _run_starts(values: Tensor) -> Tensor:
    return (~values.equals(concat([values[:1] - 1, values[:-1]]))).nonzero()
