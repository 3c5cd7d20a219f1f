"""The two steps that the tuner fits. A picture's case picks a row of tables that hold them all."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from boxsieve.backends.steps import PerClass, Step
from boxsieve.export.functions import as_rows, concat, where
from boxsieve.export.graph import Tensor
from boxsieve.export.steps.features import Features, describe
from boxsieve.export.steps.scene import Scene
from boxsieve.suppress.rescore import FEATURES, PICTURE_FEATURES


class _Case(NamedTuple):
    ranges: dict[str, tuple[float, ...]]
    settings: Sequence[PerClass]
    numbers: Sequence[float]


def refine(scene: Scene, step: Step) -> Scene:
    cases, axes = list(_cases(step)), scene.shape.width
    read = sorted({number for case in cases for number in case.numbers})
    names = [FEATURES[int(number)] for number in read]
    scene, features = describe(scene, ["wide", "narrow", *names], step.numbers[0])
    tables = [_box_model(case, read, axes) for case in cases]
    unmoved = [0.0] * len(tables[0])
    settings = scene.settings([*tables, unmoved], _first_met(cases, features, scene))
    rows = as_rows([_of_each_box(features, name) for name in ("size", *names)])
    inputs = concat([rows, features["wide"], features["narrow"]]).transposed().with_axis(1)
    model = settings.reshape(-1, 2 + axes, 1 + len(read) + 2 * axes)
    inputs = inputs.clip(model.cut(0, 1, 1), model.cut(1, 2, 1))
    moves = (model.cut(2, None, 1) * inputs).sum(2)
    moves = moves.clip(-1, 1)
    shift, growth = moves.cut(0, 2, 1), (moves.cut(2, 4, 1).op("Exp") - 1) * 0.5
    turn = moves.take(4, 1) if axes > 4 else None
    return replace(scene, boxes=scene.shape.adjusted(scene.boxes, shift, growth, turn))


def rescore(scene: Scene, step: Step) -> Scene:
    cases = list(_cases(step))
    curves = [list(_curves(case.numbers)) for case in cases]
    read = sorted({name for each in curves for name, points in each if len(points) > 1})
    faint = step.numbers[0]
    scene, features = describe(scene, read, faint)
    met = _first_met(cases, features, scene)
    chosen = met.at_most(len(cases) - 1)
    sums = scene.settings([case.settings for case in cases], chosen).without_axis(1)
    sums += sums.like([sum(points[0, 1] for _, points in each) for each in curves])[chosen]
    if read:
        # Each straight piece of a curve: its feature, where it starts and ends, and its slope.
        pieces = [
            [
                (read.index(name), start[0], end[0], start[2])
                for name, points in each
                for start, end in pairwise(points)
            ]
            for each in curves
        ]
        most = max(map(len, pieces))
        table = sums.like([each + [(0, 0, 0, 0)] * (most - len(each)) for each in pieces])
        places, starts, ends, slopes = table[chosen].split(4, 1)
        values = as_rows([_of_each_box(features, name) for name in read])
        values = values[places.without_axis(1).to(np.int64)]
        sums += ((values.clip(starts, ends) - starts) * slopes).sum(0)
    scores = 1 / (1 + (0 - sums).op("Exp"))
    if faint:
        scores = where(scene.scores > faint, scores, scores.at_most(faint))
    return scene.rescored(where(met < len(cases), scores, scene.scores))


def _of_each_box(features: Features, name: str) -> Tensor:
    return features[name] + features["size"] * 0 if name in PICTURE_FEATURES else features[name]


def _cases(step: Step) -> Iterator[_Case]:
    """As ``FittedCase`` in the core reads them."""
    settings, numbers = step.settings, step.numbers[1:]
    while numbers:
        conditions, count, own = map(int, numbers[:3])
        end = 3 + 3 * conditions
        ranges = {FEATURES[int(numbers[at])]: numbers[at + 1 : at + 3] for at in range(3, end, 3)}
        yield _Case(ranges, settings[:count], numbers[end : end + own])
        settings, numbers = settings[count:], numbers[end + own :]


def _first_met(cases: Sequence[_Case], features: Features, scene: Scene) -> Tensor:
    """The position of the first case whose ranges the picture lies in, or the number of cases."""
    names = sorted({name for case in cases for name in case.ranges})
    if not names:
        return scene.graph.constant(0)
    ranges = [*(case.ranges for case in cases), {}]
    low, high = np.transpose([[r.get(n, (-np.inf, np.inf)) for r in ranges] for n in names])
    values = concat([features[name] for name in names])
    return values.clip(low, high).equals(values).to(np.float32).min(1).argmax(0)


def _box_model(case: _Case, read: Sequence[float], axes: int) -> list[PerClass]:
    """The lowest and the highest inputs, and each axis's weights, with zeros for what a case lacks.

    The inputs are one that is held at 1, these features, and all the wide and the narrow votes.
    """
    settings, unbounded = iter(case.settings), [np.inf] * 2 * axes

    def for_features() -> list[PerClass]:
        own = {number: next(settings, 0.0) for number in case.numbers}
        return [own.get(number, 0.0) for number in read]

    row = [1.0, *for_features(), *np.negative(unbounded), 1.0, *for_features(), *unbounded]
    for axis in range(axes):
        bias, *votes = (next(settings, 0.0) for _ in range(3))
        row += [bias, *for_features()]
        row += [vote if each == axis else 0.0 for vote in votes for each in range(axes)]
    return row


def _curves(numbers: Sequence[float]) -> Iterator[tuple[str, np.ndarray]]:
    """Each feature's points, as rows of place, height and slope."""
    start = 0
    while start < len(numbers):
        end = start + 2 + 3 * int(numbers[start + 1])
        yield FEATURES[int(numbers[start])], np.reshape(numbers[start + 2 : end], (-1, 3))
        start = end
