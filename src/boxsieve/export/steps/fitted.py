"""The two steps that the tuner fits, in float64 as in the core."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from boxsieve.backends.steps import Step
from boxsieve.export.steps.pairs import Boxes, Pairs
from boxsieve.export.steps.scene import Scene
from boxsieve.export.steps.sweeps import with_neighbours
from boxsieve.export.tensor import Tensor, as_columns, concat, square
from boxsieve.suppress.rescore import BOX_FEATURES, FEATURES

_LEAST_SIDE, _LEAST_AREA = 1e-6, 1e-12

Features = dict[str, Tensor]


def refine(scene: Scene, step: Step) -> Scene:
    wide, narrow, features = _support(scene, spreads=False)
    settings = scene.settings(step.settings)
    inputs = as_columns([features[name] for name in BOX_FEATURES])
    inputs = inputs.clip(settings.cut(0, 4, 1), settings.cut(4, 8, 1))
    weights = settings.cut(8, None, 1).reshape(-1, 4, 7)
    moves = weights.take(0, 2) + weights.take(1, 2) * wide + weights.take(2, 2) * narrow
    moves = (moves + (weights.cut(3, None, 2) * inputs.with_axis(1)).sum(2)).clip(-1, 1)
    shift, growth = moves.cut(0, 2, 1), (moves.cut(2, 4, 1).op("Exp") - 1) * 0.5
    low, high = _corners(scene.boxes.to(np.float64))
    new_low = (low + (shift - growth) * (high - low)).to(np.float32)
    new_high = (high + (shift + growth) * (high - low)).to(np.float32)
    return replace(scene, boxes=concat([new_low, new_high.at_least(new_low)], 1))


def rescore(scene: Scene, step: Step) -> Scene:
    scene, curves = scene.best_first(), list(_curves(step.numbers))
    spreads = any(name.endswith("spread") for name, _ in curves)
    features = _support(scene, spreads)[2] | _competition(scene)
    sums = scene.settings(step.settings).without_axis(1)
    for name, points in curves:
        at, adds, slopes = points.T
        sums = sums + adds[0]
        if len(at) > 1:
            reached = features[name].with_axis(1).clip(at[:-1], at[1:]) - at[:-1]
            sums = sums + (reached * slopes[:-1]).sum(1)
    return scene.rescored((1 / (1 + (0 - sums).op("Exp"))).to(np.float32))


def _curves(numbers: Sequence[float]) -> Iterator[tuple[str, np.ndarray]]:
    """Each feature's points, as rows of place, height and slope."""
    start = 0
    while start < len(numbers):
        end = start + 2 + 3 * int(numbers[start + 1])
        yield FEATURES[int(numbers[start])], np.reshape(numbers[start + 2 : end], (-1, 3))
        start = end


def _support(scene: Scene, spreads: bool) -> tuple[Tensor, Tensor, Features]:
    """What the candidates of its class say about a box: two kernels' votes, and the features."""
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
    wide_votes = table.cut(3, 7, 1) / wide.with_axis(1)
    return wide_votes, table.cut(8, 12, 1) / narrow.with_axis(1), features


def _competition(ranked: Scene) -> Features:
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


def _corners(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return boxes.cut(0, 2, 1), boxes.cut(2, 4, 1)


def _centres_and_sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    low, high = _corners(boxes)
    return (low + high) * 0.5, high - low
