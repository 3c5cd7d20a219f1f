"""The ways to go through all pairs that matter, a few rows at a time, in linear memory."""

from collections.abc import Callable, Sequence

import numpy as np

from boxsieve.export.functions import as_columns, concat
from boxsieve.export.graph import Tensor
from boxsieve.export.steps.pairs import Boxes, Pairs, Side

_TILE = 64
_BLOCK = 64
# A turn of a loop costs as much as thousands of pairs, so small classes share their turns.
CLASSES_TOGETHER = 256


def by_count(
    rows: Tensor,
    few: int,
    at_once: Callable[[], Tensor],
    in_parts: Callable[[], Tensor],
    empty: Tensor,
) -> Tensor:
    """A static graph, and a list of up to ``few`` rows, take one matrix of all pairs."""
    graph = rows.graph
    if graph.static:
        return at_once()
    # Loops of one turn or none, as OpenVINO's If gives wrong results when its output grows.
    count = rows.size()
    many = (count > few).to(np.int64)
    found = graph.gather_turns(count.at_most(1) - many, lambda _: [at_once()], [empty])
    return graph.gather_turns(many, lambda _: [in_parts()], found)[0]


def in_tiles(
    positions: Tensor, size: int, work: Callable[[Tensor], Tensor], empty: Tensor
) -> Tensor:
    """The rows that ``work`` gives for ``size`` positions at a time."""

    def tile(turn: Tensor) -> list[Tensor]:
        start = turn * [size]
        return [work(positions[start : start + size])]

    tiles = (positions.size() + (size - 1)) // size
    return positions.graph.gather_turns(tiles, tile, [empty])[0]


def with_neighbours(
    ours: Boxes, others: Boxes, width: int, measure: Callable[[Pairs], list[Tensor]]
) -> Tensor:
    """A row of ``width`` numbers for each of our boxes, from the other boxes that it touches.

    ``measure`` gets boxes that lie together as ``a``. ``b`` has all their neighbours, is never
    empty, and may have strangers. It returns the columns.
    """
    empty, near = ours.boxes.graph.nothing(ours.boxes.dtype, width), others.columns

    def measured(a: Side, b: Side) -> Tensor:
        return as_columns(measure(Pairs(a, b)))

    def at_once() -> Tensor:
        return measured(ours.down(), others.along())

    def tile(positions: Tensor) -> Tensor:
        a = ours.down(positions)
        touching = (near["x2"] > a.x1.min(0)) & (near["x1"] < a.x2.max(0))
        touching &= (near["y2"] > a.y1.min(0)) & (near["y1"] < a.y2.max(0))
        if a.labels is not None and others.labels is not None:
            touching &= ~((others.labels < a.labels.min(0)) | (others.labels > a.labels.max(0)))
        first = near["x1"].positions().equals(0)
        return measured(a, others.along((touching | first).nonzero()))

    def tiled() -> Tensor:
        places = ours.columns["x1"] + ours.columns["x2"]
        if ours.labels is not None:  # any order is right, and this one makes small tiles
            places = places.to(np.float64) + ours.labels.to(np.float64) * 2**18
        order = places.sorted()[1]
        return in_tiles(order, _TILE, tile, empty)[order.sorted()[1]]

    return by_count(ours.columns["x1"], _TILE, at_once, tiled, empty)


def each_class(
    everyone: Tensor,
    labels: Tensor | None,
    work: Callable[[Tensor], Sequence[Tensor]],
    empty: Sequence[Tensor],
    together: int = 1,
) -> list[Tensor]:
    """What ``work`` gives for the positions of each class, which ascend and are never none.

    With ``together``, a group is all the classes that start within that many boxes. In a static
    graph there is one group.
    """
    graph = everyone.graph
    if graph.static:
        return list(work(everyone))
    if labels is None:
        return graph.gather_turns(everyone.count().at_most(1), lambda _: work(everyone), empty)
    ascending, order = labels.sorted()
    starts = _run_starts(ascending)
    if together > 1:
        starts = starts[_run_starts(starts // together)]
    bounds = concat([starts, order.count()])

    def group(turn: Tensor) -> Sequence[Tensor]:
        start, stop = bounds[turn + np.arange(2)].split(2, 0)
        return work(order[start:stop].sorted()[0])

    return graph.gather_turns(starts.count(), group, empty)


def greedy(boxes: Boxes, alive: Tensor | None, removes: Callable[[Pairs], Tensor]) -> Tensor:
    """Which boxes stay when each ranked box in turn ``removes`` later ones."""
    graph, everyone = boxes.boxes.graph, boxes.boxes.positions()

    def removal(ours: Tensor, theirs: Tensor) -> Tensor:
        pairs = Pairs(boxes.down(ours), boxes.along(theirs))
        return pairs.within_class(removes(pairs))

    def survivors(block: Tensor) -> Tensor:
        """Cluster-NMS's iteration, whose fixed point is the greedy result."""
        acts = removal(block, block) & (block.with_axis(1) < block)
        matrix = (acts if alive is None else acts & alive.with_axis(1)).to(np.float32)

        def iterate(_: Tensor, kept: Tensor) -> list[Tensor]:
            spared = 1 - (matrix * kept.with_axis(1)).sum(0).at_most(1)
            return [(spared - kept).abs().max(0) > 0, spared]

        state = [graph.constant(True, bool), 1 - matrix.sum(0).at_most(1)]
        return graph.loop(iterate, state, while_first=True)[0] > 0

    if graph.static:
        return survivors(everyone)

    def take_block(_: Tensor, waiting: Tensor, kept: Tensor) -> list[Tensor]:
        block = waiting[:_BLOCK]
        winners = block[survivors(block).nonzero()]
        later = ~removal(winners, waiting).any(0) & (waiting > block[-1])
        waiting = waiting[later.nonzero()]
        return [waiting.count()[0] > 0, waiting, concat([kept, winners])]

    def group(members: Tensor) -> list[Tensor]:
        state = [graph.constant(True, bool), members, graph.nothing(np.int64)]
        return graph.loop(take_block, state, while_first=True)[1:]

    (kept,) = each_class(everyone, boxes.labels, group, [graph.nothing(np.int64)], CLASSES_TOGETHER)
    return flags_at(kept, everyone)


def flags_at(positions: Tensor, everyone: Tensor) -> Tensor:
    return (everyone * 0).put(positions, positions + 1) > 0


def _run_starts(values: Tensor) -> Tensor:
    return (~values.equals(concat([values[:1] - 1, values[:-1]]))).nonzero()
