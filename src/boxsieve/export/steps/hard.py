"""Greedy suppression by any overlap."""

import numpy as np

from boxsieve.backends.steps import OVERLAPS, Step
from boxsieve.export.steps.pairs import Boxes, Pairs
from boxsieve.export.steps.scene import Scene
from boxsieve.export.steps.sweeps import each_class, greedy
from boxsieve.export.tensor import Tensor


def hard(scene: Scene, step: Step) -> Scene:
    scene = scene.best_first()
    kind, (threshold, beta) = OVERLAPS[step.option], step.settings
    if kind == "iou":
        return scene.take(kept_by_iou(scene, step))
    numbers = {"threshold": scene.setting(threshold)}
    if beta != 1:
        numbers["beta"] = scene.setting(beta)

    def removes(pairs: Pairs) -> Tensor:
        return pairs.overlap(kind, pairs.a.numbers.get("beta")) > pairs.a.threshold

    return scene.take(greedy(Boxes(scene.boxes, scene.classes(step), **numbers), removes))


def kept_by_iou(ranked: Scene, step: Step) -> Tensor:
    """The positions that hard NMS keeps, ascending. The step's first setting is the threshold."""
    graph, thresholds = ranked.graph, ranked.setting(step.settings[0])

    def suppress(members: Tensor) -> list[Tensor]:
        # Ranks stand in for scores, because the operator doesn't say how it breaks ties.
        merits = 0 - members.to(np.float32).reshape(1, 1, -1)
        boxes, threshold = ranked.boxes[members].with_axis(0), thresholds[members[:1]]
        chosen = boxes.op("NonMaxSuppression", merits, members.count(), threshold, dtype=np.int64)
        return [members[chosen.take(2, axis=1)]]

    everyone, empty = ranked.scores.positions(), [graph.nothing(np.int64)]
    (kept,) = each_class(everyone, ranked.classes(step), suppress, empty)
    return kept[kept.order()]
