"""What the boxes around a box say about it, in float64 as in csrc/kernels/neighbourhood.hpp."""

import numpy as np

from boxsieve.export.steps.pairs import Boxes, Pairs
from boxsieve.export.steps.scene import Scene
from boxsieve.export.steps.sweeps import with_neighbours
from boxsieve.export.tensor import Tensor, as_columns, concat, square, where

_LEAST_SIDE, _LEAST_AREA = 1e-6, 1e-12
_LEADERS = 16

# A value for each box or, for a feature of the whole picture, a list of one.
Features = dict[str, Tensor]


def describe(scene: Scene, spreads: bool) -> Features:
    """All but the competition. The graph leaves out what nothing reads."""
    features = _support(scene, spreads)
    return features | _layout(scene, features["size"]) | _input(scene)


def _support(scene: Scene, spreads: bool) -> Features:
    """What the candidates of its class say about a box. ``wide`` and ``narrow`` are the votes."""
    candidates = scene.candidates or scene
    ours, theirs = (
        Boxes(each.boxes.to(np.float64), None if scene.one_class else each.labels, **numbers)
        for each, numbers in ((scene, {}), (candidates, {"score": candidates.scores.op("Relu")}))
    )
    centres, sides = _centres_and_sides(ours.corners)
    sides = sides.at_least(_LEAST_SIDE)
    own, units = concat([centres, sides], 1), concat([sides, sides], 1)
    shapes = concat(list(_centres_and_sides(theirs.corners)), 1)

    def measure(pairs: Pairs) -> Tensor:
        u = pairs.within_class(pairs.iou)
        u4 = square(square(u))
        wide, narrow = u * pairs.b.score, u4 * pairs.b.score
        others, origin = shapes[pairs.b.positions], own[pairs.a.positions]
        unit = units[pairs.a.positions]
        parts = [as_columns([narrow.max(1), (narrow * u4).sum(1)])]
        for weights in (wide, narrow):
            total = weights.sum(1).with_axis(1)
            parts += [total, (weights @ others - total * origin) / unit]
        if spreads:
            axes = zip(others.transposed().split(4, 0), origin.split(4, 1), strict=True)
            scales = (1 / unit).split(4, 1)
            x, y, w, h = (square((b - a) * per) for (b, a), per in zip(axes, scales, strict=True))
            distances = (x + y) + (w + h)
            parts.append(as_columns([(each * distances).sum(1) for each in (wide, narrow)]))
        return concat(parts, 1)

    table = with_neighbours(ours, theirs, 12 + 2 * spreads, measure)
    wide, narrow = table.take(2, 1) + 1e-6, table.take(7, 1) + 1e-6
    width, height = sides.columns(2)
    features = {
        "peak": table.take(0, 1),
        "support": (narrow + 1e-3).op("Log"),
        "agreement": (table.take(1, 1) + 1e-6) / narrow,
        "aspect": (width / height).op("Log"),
        "size": (width * height).op("Log") * 0.5,
    }
    if spreads:
        features["wide_spread"] = (table.take(12, 1) / wide + 0.01).op("Log")
        features["narrow_spread"] = (table.take(13, 1) / narrow + 0.01).op("Log")
    features["wide"] = table.cut(3, 7, 1) / wide.with_axis(1)
    return features | {"narrow": table.cut(8, 12, 1) / narrow.with_axis(1)}


def _layout(scene: Scene, size: Tensor) -> Features:
    """What the confident boxes together, and the picture's size, say about a box."""
    scores, boxes = scene.scores.to(np.float64), scene.boxes.to(np.float64)
    weights = square((scores - 0.1 * _largest(scores, 0)).op("Relu"))
    shares = weights / weights.sum(0).at_least(np.finfo(np.float64).tiny)

    def mean(values: Tensor) -> Tensor:
        return (shares * values).sum(0).reshape(1)

    centres, sides = _centres_and_sides(boxes)
    x, y = (square(each - mean(each)) for each in centres.columns(2))
    spread = mean(x + y + square(sides).sum(1) / 12).at_least(_LEAST_AREA)
    usual, for_each_box = mean(size), size * 0
    features = {
        "relative_size": size - usual,
        "size_in_layout": size - spread.op("Log") * 0.5,
        "size_variety": mean(square(size - usual)).op("Sqrt") + for_each_box,
    }
    if scene.image_size is None:
        return features
    height, width = scene.image_size.split(2, 0)
    picture = (width * height).op("Log") * 0.5
    low, high = corners(boxes)
    gaps = (concat([width, height]) - high).at_most(low) / sides.at_least(_LEAST_SIDE)
    return features | {
        "size_in_picture": size - picture,
        "usual_size_in_picture": usual - picture,
        "picture_aspect": (width / height).op("Log") + for_each_box,
        "edge": gaps.min(1).clip(0, 0.1),
    }


def _input(scene: Scene) -> Features:
    """The signs of a score floor and of an earlier NMS."""
    candidates = scene.candidates or scene
    scores = candidates.scores
    best = concat([scene.scores, scores.like([-np.inf])]).argmax(0)
    mine = candidates.labels.equals(concat([scene.labels, scene.labels.like([0])])[best])
    leaders = where(mine, scores, -np.inf).order(falling=True, count=_LEADERS)
    boxes, everyone = Boxes(candidates.boxes.to(np.float64), None), scores.positions()
    others = mine & mine[leaders].with_axis(1) & ~leaders.with_axis(1).equals(everyone)
    overlaps = Pairs(boxes.down(leaders), boxes.along(everyone)).iou.only(others)
    return {
        "lowest_score": 0 - _largest(0 - scores.to(np.float64), -np.inf),
        "closest_pair": _largest(overlaps.reshape(-1), 0),
    }


def _largest(values: Tensor, least: float) -> Tensor:
    """Runtimes differ on the maximum of nothing."""
    return concat([values, values.like([least])]).max(0).reshape(1)


def competition(ranked: Scene) -> Features:
    """What the other current boxes say about a box."""
    scores = ranked.scores.op("Relu").to(np.float64)
    _, first_of_class, classes = ranked.graph.node("Unique", [ranked.labels], [np.int64] * 3)
    boxes = Boxes(ranked.boxes.to(np.float64), None, score=scores, kind=classes)

    def measure(pairs: Pairs) -> list[Tensor]:
        a, b = pairs.a, pairs.b
        same = 1 - (a.kind - b.kind).op("Abs").at_most(1)
        lead = ((b.score - a.score) * (4 / (b.score + 1e-6))).clip(0, 1) * same
        weighted = pairs.intersection * lead * b.score
        return [
            (pairs.iou * lead).max(1),
            weighted.max(1) / a.area.without_axis(1).at_least(_LEAST_AREA),
            (weighted / b.area.at_least(_LEAST_AREA)).max(1),
            (pairs.iou * b.score * (1 - same)).max(1),
        ]

    columns = with_neighbours(boxes, boxes, 4, measure).columns(4)
    logs = (scores + 1e-3).op("Log")
    features = dict(zip(("overlap", "covered", "covers", "rival"), columns, strict=True))
    return features | {"score": logs, "relative_score": logs - logs[first_of_class][classes]}


def corners(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return boxes.cut(0, 2, 1), boxes.cut(2, 4, 1)


def _centres_and_sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    low, high = corners(boxes)
    return (low + high) * 0.5, high - low
