"""The two steps that the tuner fits, in float64 as in the core."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import and_
from typing import NamedTuple

import numpy as np

from boxsieve.backends.steps import PerClass, Step
from boxsieve.export.steps.features import Features, competition, corners, describe
from boxsieve.export.steps.scene import Scene
from boxsieve.export.tensor import Tensor, as_columns, concat, where
from boxsieve.suppress.rescore import FEATURES


class _Case(NamedTuple):
    ranges: Mapping[str, Sequence[float]]
    settings: Sequence[PerClass]
    numbers: Sequence[float]


def refine(scene: Scene, step: Step) -> Scene:
    cases = _cases(scene, step)
    read = [[FEATURES[int(number)] for number in case.numbers] for case in cases]
    features = describe(scene, spreads=any("spread" in name for names in read for name in names))
    low, high = corners(scene.boxes.to(np.float64))
    boxes = scene.boxes
    for case, names in zip(cases[::-1], read[::-1], strict=True):
        count, settings = len(names), scene.settings(case.settings)
        weights = settings.cut(2 * count, None, 1).reshape(-1, 4, 3 + count)
        moves = weights.take(0, 2) + weights.take(1, 2) * features["wide"]
        moves = moves + weights.take(2, 2) * features["narrow"]
        if names:
            inputs = as_columns([features[name] for name in names])
            inputs = inputs.clip(settings.cut(0, count, 1), settings.cut(count, 2 * count, 1))
            moves = moves + (weights.cut(3, None, 2) * inputs.with_axis(1)).sum(2)
        moves = moves.clip(-1, 1)
        shift, growth = moves.cut(0, 2, 1), (moves.cut(2, 4, 1).op("Exp") - 1) * 0.5
        new_low = (low + (shift - growth) * (high - low)).to(np.float32)
        new_high = (high + (shift + growth) * (high - low)).to(np.float32)
        boxes = _if_met(case, features, concat([new_low, new_high.at_least(new_low)], 1), boxes)
    return replace(scene, boxes=boxes)


def rescore(scene: Scene, step: Step) -> Scene:
    scene, cases = scene.best_first(), _cases(scene, step)
    spreads = any("spread" in name for case in cases for name, _ in _curves(case.numbers))
    features = describe(scene, spreads) | competition(scene)
    scores = scene.scores
    for case in cases[::-1]:
        sums = scene.settings(case.settings).without_axis(1)
        for name, points in _curves(case.numbers):
            at, adds, slopes = points.T
            sums = sums + adds[0]
            if len(at) > 1:
                reached = features[name].with_axis(1).clip(at[:-1], at[1:]) - at[:-1]
                sums = sums + (reached * slopes[:-1]).sum(1)
        scores = _if_met(case, features, (1 / (1 + (0 - sums).op("Exp"))).to(np.float32), scores)
    return scene.rescored(scores)


def _cases(scene: Scene, step: Step) -> list[_Case]:
    """As ``case_for`` in the core reads them, but for those that need a size which isn't known."""
    cases, settings, numbers = [], step.settings, step.numbers
    while numbers:
        conditions, count, own = map(int, numbers[:3])
        end = 3 + 3 * conditions
        ranges = {FEATURES[int(numbers[at])]: numbers[at + 1 : at + 3] for at in range(3, end, 3)}
        if scene.image_size is not None or "usual_size_in_picture" not in ranges:
            cases.append(_Case(ranges, settings[:count], numbers[end : end + own]))
        settings, numbers = settings[count:], numbers[end + own :]
    return cases


def _if_met(case: _Case, features: Features, chosen: Tensor, otherwise: Tensor) -> Tensor:
    met = [
        (features[name] >= low) & (features[name] <= high)
        for name, (low, high) in case.ranges.items()
    ]
    return where(reduce(and_, met), chosen, otherwise) if met else chosen


def _curves(numbers: Sequence[float]) -> Iterator[tuple[str, np.ndarray]]:
    """Each feature's points, as rows of place, height and slope."""
    start = 0
    while start < len(numbers):
        end = start + 2 + 3 * int(numbers[start + 1])
        yield FEATURES[int(numbers[start])], np.reshape(numbers[start + 2 : end], (-1, 3))
        start = end
