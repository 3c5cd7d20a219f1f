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

    ``wide`` and ``narrow`` are the votes, a row for each axis.
    """
    if not scene.one_class:
        scene = scene.best_first()  # each class's first box is then its best
    boxes = _packed(scene)
    width, height = (side.at_least(_LEAST_SIDE) for side in scene.shape.frame(boxes.columns)[2:])
    boxes.columns |= {"width": width, "height": height}
    features = _support(scene, boxes, read) | _competition(scene, faint) | _input(scene)
    return scene, features | _layout(scene, boxes, features["size"], features["aspect"], faint)


def _packed(scene: Scene, **numbers: Tensor) -> Boxes:
    return Boxes(scene.boxes, None if scene.one_class else scene.labels, scene.shape, **numbers)


def _support(scene: Scene, ours: Boxes, read: Collection[str]) -> Features:
    """What the candidates of its class say about a box."""
    candidates, axes = scene.candidates or scene, scene.shape.width
    theirs = _packed(candidates, score=candidates.scores.op("Relu"))
    width, height = ours.columns["width"], ours.columns["height"]
    widths = dict.fromkeys(["peak", "agreement", "wide_total", "narrow_total"], 1)
    widths |= {name: 1 for name in ("wide_spread", "narrow_spread") if name in read}
    widths |= {name: axes for name in ("wide", "narrow") if name in read}

    def measure(pairs: Pairs) -> list[Tensor]:
        u = pairs.within_class(pairs.iou)
        u4 = square(square(u))
        wide, narrow = u * pairs.b.score, u4 * pairs.b.score
        shares = scene.shape.relative(pairs.a.numbers, pairs.b.numbers)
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
            features[kernel] = table[starts[kernel] : starts[kernel] + axes] / total
    return features


def _layout(scene: Scene, boxes: Boxes, size: Tensor, aspect: Tensor, faint: float) -> Features:
    """What the confident boxes together, and the picture's size, say about a box."""
    best = _largest(scene.scores, 0)
    margins = (scene.scores - 0.1 * best).at_least(0)
    if faint:
        margins = margins.only(scene.scores > where(best > faint, best.like(faint), 0))
    weights = square(margins.to(np.float64))  # a mean far from the origin needs the digits
    shares = weights / weights.sum(0).at_least(np.finfo(np.float32).tiny)
    frame = scene.shape.frame({name: each.to(np.float64) for name, each in boxes.columns.items()})
    table = as_rows([*frame, size.to(np.float64), aspect.to(np.float64)])
    means = (table * shares).sum(1)
    # The variances of the centres and of the size, and the mean squares of the sides.
    centred = table - (means * [1, 1, 0, 0, 1, 0]).with_axis(1)
    squares = (square(centred) * shares).sum(1).to(np.float32)
    spread, variety = (squares * [1, 1, 1 / 12, 1 / 12, 0, 0]).sum(0), squares[[4]]
    # No Split: with unused parts here, ONNX Runtime 1.18 goes wrong from its second run on.
    usual, usual_aspect = (means[[place]].to(np.float32) for place in (4, 5))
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
    overlaps = Pairs(boxes.down(leaders), boxes.along()).iou
    closest = _largest(overlaps.only(~leaders.with_axis(1).equals(everyone)).reshape(-1), 0)
    return {"lowest_score": lowest, "closest_pair": closest.reshape(1)}


def _competition(scene: Scene, faint: float) -> Features:
    """What the other current boxes say about a box."""
    scores = scene.scores.op("Relu")
    logs = (scores + 1e-3).op("Log")
    kind = None if scene.one_class else first_of_class(scene)
    best = _largest(logs, -_UNKNOWN) if kind is None else logs[kind]
    boxes = scene.packed(None, score=scores, **({} if kind is None else {"kind": kind}))
    names = ["overlap", "covered", "covers"] + ["rival"] * (kind is not None)

    def measure(pairs: Pairs) -> list[Tensor]:
        a, b = pairs.a, pairs.b
        others = 0 if kind is None else (a.kind - b.kind).abs().at_most(1)
        lead = ((b.score - a.score) * (4 / (b.score + 1e-6))).clip(0, 1 - others)
        weighted = pairs.intersection * lead * b.score
        as_rival = b.score.only(b.score > faint) if faint else b.score
        return [
            (pairs.iou * lead).max(1),
            weighted.max(1) / a.area.without_axis(1).at_least(_LEAST_AREA),
            (weighted / b.area.at_least(_LEAST_AREA)).max(1),
            (pairs.iou * as_rival * others).max(1),
        ][: len(names)]

    columns = with_neighbours(boxes, boxes, len(names), measure).columns(len(names))
    features = {"rival": scores * 0} | dict(zip(names, columns, strict=True))
    return features | {"score": logs, "relative_score": logs - best}


def _largest(values: Tensor, least: float) -> Tensor:
    """Runtimes differ on the maximum of nothing."""
    return values.then([least]).max(0)
