"""Greedy suppression by any overlap."""

from dataclasses import replace
from typing import Any

import numpy as np

from boxsieve.backends.steps import OVERLAPS, Step, class_table
from boxsieve.export.functions import concat
from boxsieve.export.graph import Tensor
from boxsieve.export.steps.pairs import Pairs
from boxsieve.export.steps.scene import Scene, distinct
from boxsieve.export.steps.shapes import SHAPES
from boxsieve.export.steps.sweeps import flags_at, greedy

_HALF_OVERLAP = [[[0, 0, 2, 2], [0, 0, 2, 1]]]


def hard(scene: Scene, step: Step) -> Scene:
    if scene.by_row and has_operator(scene, step):  # the operator sorts by itself
        return replace(scene.take(_by_operator(scene, step)), by_row=False)
    scene = scene.best_first()
    return scene.only(survivors(scene, step))


def survivors(ranked: Scene, step: Step) -> Tensor:
    """Which boxes hard NMS keeps. The step's settings begin with the threshold and beta."""
    if has_operator(ranked, step):
        return flags_at(_by_operator(ranked, step), ranked.scores.positions())
    kind, (threshold, beta) = OVERLAPS[step.option], step.settings
    numbers = {"threshold": ranked.overlap_threshold(threshold)}
    if beta != 1:
        numbers["beta"] = ranked.setting(beta)

    def removes(pairs: Pairs) -> Tensor:
        return pairs.overlap(kind, pairs.a.numbers.get("beta")) > pairs.a.threshold

    return greedy(ranked.packed(step, **numbers), ranked.alive, removes)


def has_operator(scene: Scene, step: Step) -> bool:
    is_plain = OVERLAPS[step.option] == "iou" and scene.shape is SHAPES["upright"]
    return is_plain and not scene.graph.static


def _by_operator(scene: Scene, step: Step) -> Tensor:
    """The kept positions. Of equal scores, the operator prefers the earlier."""
    default, _, listed = class_table(step.settings[0])
    values = sorted({np.float32(each) for each in (default, *listed) if not np.isnan(each)})
    if len(values) == 1:
        return _suppress(scene, step, values[0])
    thresholds = scene.setting(step.settings[0])
    parts = [(thresholds.equals(value).nonzero(), value) for value in values]
    return concat([rows[_suppress(scene.take(rows), step, value)] for rows, value in parts])


def score_table(scores: Tensor, places: Tensor, classes: Tensor) -> Tensor:
    """As the operator takes scores: a row for each class, with -inf for the others' boxes."""
    count = scores.count()
    blank = scores.like([-np.inf]).repeated(classes * count)
    table = blank.put(places * count + scores.positions(), scores)
    return table.op("Reshape", concat([count.like([1]), classes, count.like([-1])]))


def _suppress(scene: Scene, step: Step, threshold: np.float32) -> Tensor:
    table, count = scene.scores.reshape(1, 1, -1), scene.scores.count()
    if (labels := scene.classes(step)) is not None:
        classes, places = distinct(labels)
        table = score_table(scene.scores, places, classes.count())
    # OpenVINO also removes a box that is right at the threshold, so there it gets the next number.
    # The probe must be allowed both of its boxes, however few the scene has.
    above = threshold + max(np.spacing(threshold), np.finfo(np.float32).tiny)
    limit = table.like([[above], [threshold]])[keeps_half_overlap(table, count + 2)]
    return operator(scene.boxes.with_axis(0), table, count, limit).take(2, axis=1)


def keeps_half_overlap(floats: Tensor, most: Any, floor: Any = (-np.inf,)) -> Tensor:
    """1 if the operator keeps a box whose IoU is the threshold, as ONNX says, and otherwise 0.

    It is 0 too if the floor is NaN.
    """
    pair = floats.like(_HALF_OVERLAP), floats.like([[[2, 1]]])
    return operator(*pair, most, [0.5], floor).op("ReduceSum", keepdims=0)


def operator(
    boxes: Tensor, table: Tensor, most: Any, threshold: Any, floor: Any = (-np.inf,)
) -> Tensor:
    """OpenCV's own version removes other boxes than ONNX says. It stops at this score threshold."""
    settings = most, table.like(threshold), table.like(floor)
    return boxes.op("NonMaxSuppression", table, *settings, dtype=np.int64)
