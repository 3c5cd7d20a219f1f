"""Hard NMS as little more than ONNX's operator.

On a few hundred boxes, the nodes that name faults and make up for OpenVINO's ways take longer than
the operator does. Quick tests, in which anything unusual ends as NaN, send them only what may need
them.
"""

from dataclasses import replace

import numpy as np

from boxsieve.backends.steps import Method, Plan, Step, class_value
from boxsieve.export.graph import Branch, Tensor
from boxsieve.export.steps.hard import has_operator, keeps_half_overlap, operator, score_table
from boxsieve.export.steps.pipeline import run_recipe
from boxsieve.export.steps.scene import Scene
from boxsieve.export.steps.sweeps import flags_at
from boxsieve.recipe import Recipe

UNEQUAL = "boxes, scores and labels differ in length"
# Corners to sides, so large that a coordinate beyond the core's limit overflows.
_TO_SIDES = np.array([[-1, 0], [0, -1], [1, 0], [0, 1]]) * 2.0**70
_HIGHEST_LABEL = 4095


def has_shortcut(plan: Plan, scene: Scene) -> bool:
    """Whether the operator can do all of it: its own limit and floor stand for the other steps."""
    steps = [step for step in plan.steps if step.method != Method.SCORE_FILTER]
    return (
        [step.method for step in steps] == [Method.HARD] + [Method.TOP_K] * (len(steps) - 1)
        and has_operator(scene, steps[0])
        and plan.geometry == "upright"
        and not plan.needs_labels
    )


def kept_rows(recipe: Recipe, scene: Scene) -> Tensor:
    """The rows of the detections, best first. Inputs of unequal length stop the run."""
    steps = recipe.plan.steps
    hard, *top_ks = (step for step in steps if step.method != Method.SCORE_FILTER)
    floor = max(
        [-np.inf, *(_setting(step) for step in steps if step.method == Method.SCORE_FILTER)]
    )
    most = min([2**31 - 1, *(step.limit for step in top_ks)])

    def kept_of(table: Tensor) -> Tensor:
        boxes = scene.boxes.with_axis(0)
        return operator(boxes, table, [most], [_setting(hard)], [floor]).take(2, axis=1)

    def in_full() -> Tensor:
        return run_recipe(recipe, replace(scene, rows=scene.scores.positions())).rows

    def of_one_class() -> Tensor:
        return kept_of(scene.scores.reshape(1, 1, -1))

    def of_several_classes() -> Tensor:
        if (labels := scene.classes(hard)) is None:
            return in_full()
        # ONNX Runtime 1.18 reduces no empty list, and its sums of one can be NaN.
        never_empty = labels.then([0])
        lowest, highest = never_empty.op("ReduceMin"), never_empty.op("ReduceMax")

        def by_class() -> Tensor:
            table = score_table(scene.scores, *_numbered(labels, highest))
            rows = flags_at(kept_of(table), labels).nonzero()
            return rows[scene.scores[rows].sorted(falling=True, count=most)[1]]

        room = lowest.at_most(_HIGHEST_LABEL - highest).to(np.float32).op("Sqrt")
        return _if_finite(sound.op("MatMul", sound) + room, by_class, in_full)

    # Both sums need sound boxes. The first also needs finite scores, and the second one class.
    roots = scene.boxes.op("MatMul", scene.boxes.like(_TO_SIDES)).op("Sqrt")
    is_alike = scene.labels.equals(scene.labels if hard.across_classes else scene.labels[:1])
    sound, alike = (
        weights.op("MatMul", roots, name=scene.graph.free_name(UNEQUAL))
        for weights in (scene.scores, is_alike.to(np.float32).op("Reciprocal"))
    )
    return _if_finite(sound.op("MatMul", alike), of_one_class, of_several_classes)


def _if_finite(number: Tensor, then: Branch, otherwise: Branch) -> Tensor:
    """OpenVINO, whose operator and order of ties differ, always goes the other way."""
    is_plain = keeps_half_overlap(number, [2], number - number).to(bool)
    return number.graph.either(is_plain, then, otherwise)


def _numbered(labels: Tensor, highest: Tensor) -> tuple[Tensor, Tensor]:
    """Each small label's place among the classes present, and their number. Unique is slower."""
    zeros, ones = labels.like(0).repeated(highest + 1), labels.like(1).repeated(labels.count())
    places = zeros.put(labels, ones).op("CumSum", 0, exclusive=1)
    return places[labels], places[highest] + 1


def _setting(step: Step) -> float:
    return class_value(step.settings[0], "default")
