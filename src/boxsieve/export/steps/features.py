"""What the boxes around a box say about it, as in csrc/kernels/neighbourhood.hpp."""

from collections.abc import Collection
from functools import reduce
from itertools import accumulate
from operator import add

import numpy as np

from boxsieve.export.functions import as_rows, concat, square, where
from boxsieve.export.graph import Tensor
from boxsieve.export.steps.pairs import Boxes, Pairs
from boxsieve.export.steps.scene import Scene, first_of_class
from boxsieve.export.steps.sweeps import with_neighbours

_LEAST_SIDE, _LEAST_AREA = 1e-6, 1e-12
_LEADERS = 16
_UNKNOWN = 1e30  # outside every range

# A value for each box or, for a feature of the whole picture, a list of one.
Features = dict[str, Tensor]


def describe(scene: Scene, read: Collection[str], faint: float) -> tuple[Scene, Features]:
    """The boxes, perhaps in another order, and their features. Only ``read`` costs time.

    ``wide`` and ``narrow`` are the votes, a row for each box.
    """
    if not scene.one_class:
        scene = scene.best_first()  # each class's first box is then its best
    boxes = _packed(scene)
    features = _support(scene, boxes, read) | _competition(scene, faint) | _input(scene)
    return scene, features | _layout(scene, boxes, features["size"], features["aspect"], faint)


def _packed(scene: Scene, **numbers: Tensor) -> Boxes:
    return Boxes(scene.boxes, None if scene.one_class else scene.labels, scene.shape, **numbers)


def _support(scene: Scene, ours: Boxes, read: Collection[str]) -> Features:
    """What the candidates of its class say about a box."""
    candidates, axes = scene.candidates or scene, scene.shape.width
    theirs = _packed(candidates, score=candidates.scores.op("Relu"))
    width, height = (side.at_least(_LEAST_SIDE) for side in scene.shape.frame(ours.columns)[2:])
    widths = dict.fromkeys(["peak", "agreement", "wide_total", "narrow_total"], 1)
    widths |= {name: 1 for name in ("wide_spread", "narrow_spread") if name in read}
    widths |= {name: axes for name in ("wide", "narrow") if name in read}

    def measure(pairs: Pairs) -> list[Tensor]:
        u = pairs.within_class(pairs.iou)
        u4 = square(square(u))
        wide, narrow = u * pairs.b.score, u4 * pairs.b.score
        offsets, units = scene.shape.relative(pairs.a.numbers, pairs.b.numbers)
        shares = [
            each / unit.at_least(_LEAST_SIDE) for each, unit in zip(offsets, units, strict=True)
        ]
        distances = reduce(add, map(square, shares))
        columns = {"peak": [narrow.max(1)], "agreement": [(narrow * u4).sum(1)]}
        for kernel, weights in (("wide", wide), ("narrow", narrow)):
            columns[f"{kernel}_total"] = [weights.sum(1)]
            columns[f"{kernel}_spread"] = [(weights * distances).sum(1)]
            columns[kernel] = [(weights * each).sum(1) for each in shares]
        return [column for name in widths for column in columns[name]]

    table = with_neighbours(ours, theirs, sum(widths.values()), measure).transposed()
    starts = dict(zip(widths, accumulate(widths.values(), initial=0), strict=False))
    totals = {kernel: table[starts[f"{kernel}_total"]] + 1e-6 for kernel in ("wide", "narrow")}
    features = {
        "peak": table[starts["peak"]],
        "support": (totals["narrow"] + 1e-3).op("Log"),
        "agreement": (table[starts["agreement"]] + 1e-6) / totals["narrow"],
        "aspect": (width / height).op("Log"),
        "size": (width * height).op("Log") * 0.5,
    }
    for kernel, total in totals.items():
        if (spread := f"{kernel}_spread") in read:
            features[spread] = (table[starts[spread]] / total + 0.01).op("Log")
        if kernel in read:
            features[kernel] = (table[starts[kernel] : starts[kernel] + axes] / total).transposed()
    return features


def _layout(scene: Scene, boxes: Boxes, size: Tensor, aspect: Tensor, faint: float) -> Features:
    """What the confident boxes together, and the picture's size, say about a box."""
    scores = scene.scores.to(np.float64)  # a mean of places far from the origin needs the digits
    weights = square((scores - 0.1 * _largest(scores, 0)).at_least(0))
    if faint:
        counts = (scene.scores > faint) | ~(_largest(scene.scores, 0) > faint)
        weights = weights * counts.to(np.float64)
    shares = weights / weights.sum(0).at_least(np.finfo(np.float32).tiny)

    def means(*lists: Tensor) -> Tensor:
        return (as_rows(list(lists)) * shares).sum(1)

    x, y, w, h = scene.shape.frame(
        {name: each.to(np.float64) for name, each in boxes.columns.items()}
    )
    sizes = size.to(np.float64)
    firsts = means(x, y, sizes, aspect.to(np.float64))
    # No Split: with unused parts here, ONNX Runtime 1.18 goes wrong from its second run on.
    mean_x, mean_y, mean_size = firsts[0], firsts[1], firsts[2]
    distances = square(x - mean_x) + square(y - mean_y) + (square(w) + square(h)) / 12
    seconds = means(distances, square(sizes - mean_size))
    both = firsts.then(seconds).to(np.float32)
    usual, usual_aspect, spread, variety = (both[[place]] for place in range(2, 6))
    given = size.like([0, 0]) if scene.image_size is None else scene.image_size.to(np.float32)
    height, width = given.at_least(_LEAST_SIDE).split(2, 0)
    picture, bounds = (width * height).op("Log") * 0.5, boxes.columns
    gap_x, gap_y = (
        (length - high).at_most(low) / (high - low).at_least(_LEAST_SIDE)
        for length, low, high in (
            (width, bounds["x1"], bounds["x2"]),
            (height, bounds["y1"], bounds["y2"]),
        )
    )
    return {
        "relative_size": size - usual,
        "size_in_layout": size - spread.at_least(_LEAST_AREA).op("Log") * 0.5,
        "size_variety": variety.op("Sqrt"),
        "size_in_picture": size - picture,
        "usual_size_in_picture": where(given.min(0) > 0, usual - picture, _UNKNOWN),
        "picture_aspect": (width / height).op("Log"),
        "usual_aspect": usual_aspect,
        "cut": size * 0,  # by a tile
        "edge": gap_x.at_most(gap_y).clip(0, 0.1),
    }


def _input(scene: Scene) -> Features:
    """The signs of a score floor and of an earlier NMS."""
    candidates = scene.candidates or scene
    assert scene.given_scores is not None
    lowest = scene.given_scores.then([_UNKNOWN]).min(0).reshape(1)
    if not scene.one_class:
        best = concat([scene.scores_or(-np.inf), scene.scores.like([-np.inf])]).argmax(0)
        label = concat([scene.labels, scene.labels.like([0])])[best]
        candidates = candidates.only(candidates.labels.equals(label))
    leaders = candidates.scores_or(-np.inf).leading(_LEADERS, falling=True, ties=candidates.rows)
    boxes, everyone = candidates.packed(None), candidates.scores.positions()
    overlaps = Pairs(boxes.down(leaders), boxes.along(everyone)).iou
    closest = _largest(overlaps.only(~leaders.with_axis(1).equals(everyone)).reshape(-1), 0)
    return {"lowest_score": lowest, "closest_pair": closest}


def _competition(scene: Scene, faint: float) -> Features:
    """What the other current boxes say about a box."""
    scores = scene.scores.op("Relu")
    logs = (scores + 1e-3).op("Log")
    if scene.one_class:
        kind, best = scores * 0, _largest(logs, -_UNKNOWN)
    else:
        kind = first_of_class(scene)
        best = logs[kind]
    boxes = scene.packed(None, score=scores, kind=kind)

    def measure(pairs: Pairs) -> list[Tensor]:
        a, b = pairs.a, pairs.b
        others = (a.kind - b.kind).abs().at_most(1)
        lead = ((b.score - a.score) * (4 / (b.score + 1e-6))).clip(0, 1 - others)
        weighted = pairs.intersection * lead * b.score
        as_rival = b.score.only(b.score > faint) if faint else b.score
        return [
            (pairs.iou * lead).max(1),
            weighted.max(1) / a.area.without_axis(1).at_least(_LEAST_AREA),
            (weighted / b.area.at_least(_LEAST_AREA)).max(1),
            (pairs.iou * as_rival * others).max(1),
        ]

    columns = with_neighbours(boxes, boxes, 4, measure).columns(4)
    features = dict(zip(("overlap", "covered", "covers", "rival"), columns, strict=True))
    return features | {"score": logs, "relative_score": logs - best}


def _largest(values: Tensor, least: float) -> Tensor:
    """Runtimes differ on the maximum of nothing."""
    return concat([values, values.like([least])]).max(0).reshape(1)
