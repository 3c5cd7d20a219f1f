"""Puts a recipe's steps one after the other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from boxsieve.backends.steps import Method, Plan, Scope, Step, class_table
from boxsieve.boxes.checks import CERTAIN
from boxsieve.errors import InputError
from boxsieve.export.steps import ellipse, fitted, hard, matrix, merge, rowwise, soft
from boxsieve.export.steps.scene import Scene, place_among
from boxsieve.export.tensor import Tensor
from boxsieve.recipe import Recipe

_LARGEST_COORDINATE = 1e18

_BUILDERS: dict[int, Callable[[Scene, Step], Scene]] = {
    Method.SCORE_FILTER: rowwise.score_filter,
    Method.TOP_K: rowwise.top_k,
    Method.CALIBRATE: rowwise.calibrate,
    Method.HARD: hard.hard,
    Method.WEIGHTED: merge.weighted,
    Method.SOFT: soft.soft,
    Method.ELLIPSE: ellipse.ellipse,
    Method.CLUSTER: merge.cluster,
    Method.MATRIX: matrix.matrix,
    Method.FUSE: merge.fuse,
    Method.REFINE: fitted.refine,
    Method.RESCORE: fitted.rescore,
}


def check_exportable(recipe: Recipe) -> None:
    """Name the first stage that has no ONNX form."""
    for step in recipe.plan.steps:
        if step.method == Method.FUSE and len(step.numbers) > 1:
            reason = f"it fuses {len(step.numbers)} models' boxes, and an ONNX file has one model"
        elif step.method not in _BUILDERS:
            reason = "it has no ONNX form"
        else:
            continue
        name = (recipe.stages + recipe.baseline)[step.stage].name
        raise InputError(f"stage {step.stage + 1} of the recipe, {name}, can't export: {reason}")


def run_recipe(recipe: Recipe, candidates: Scene, *, probabilities: bool = False) -> Scene:
    """The detections, best first. With ``probabilities``, a score beyond 0 to 1 is refused."""
    scene = _guarded(candidates, recipe.plan, probabilities)
    scene = replace(scene, candidates=scene)
    steps = recipe.plan.steps
    for is_scoped, run in groupby(steps, lambda step: step.scope != Scope.ALL):
        if not is_scoped:
            scene = _run_steps(scene, list(run), steps)
            continue
        scoped, listed = list(run), _is_listed(scene, recipe.plan.classes)
        ours, others = (
            _run_steps(scene.take(rows.nonzero()), [s for s in scoped if s.scope == scope], steps)
            for scope, rows in ((Scope.LISTED, listed), (Scope.OTHERS, ~listed))
        )
        scene = ours.joined(others)
    return scene.best_first()


def _run_steps(scene: Scene, steps: Sequence[Step], all_steps: Sequence[Step]) -> Scene:
    for step in steps:
        if step.method == Method.SOFT:
            after = next(place for place, each in enumerate(all_steps) if each is step) + 1
            later = [each for each in all_steps[after:] if each.scope in (Scope.ALL, step.scope)]
            step = _stopping_early(step, later)
        scene = _BUILDERS[step.method](scene, step)
    return scene


def _is_listed(scene: Scene, classes: Sequence[int]) -> Tensor:
    return place_among(scene.labels, classes) < len(classes)


def _stopping_early(step: Step, later: Sequence[Step]) -> Step:
    """A box decays only weaker ones, so Soft-NMS may skip those that are cut right after it."""
    if later and later[0].method == Method.TOP_K:
        return step._replace(limit=min(step.limit, later[0].limit))
    if later and later[0].method == Method.SCORE_FILTER:
        own, cut = step.settings[2], later[0].settings[0]
        if not isinstance(own, Mapping) and not isinstance(cut, Mapping):
            raised = step._replace(settings=(*step.settings[:2], max(own, cut)))
            return _stopping_early(raised, later[1:])
    return step


def _guarded(scene: Scene, plan: Plan, probabilities: bool) -> Scene:
    """Input that the core refuses stops the run."""
    graph, scores = scene.graph, scene.scores
    equal = scene.boxes.count().equals(scores.count()) & scene.labels.count().equals(scores.count())
    scores = graph.checked(scores, equal, "boxes, scores and labels differ in length")
    low, high = scene.boxes.cut(0, 2, 1), scene.boxes.cut(2, 4, 1)
    # Strict comparisons, which NaN can't pass in any runtime.
    sound = (low > -_LARGEST_COORDINATE) & (high < _LARGEST_COORDINATE) & ~(high < low)
    scores = graph.checked(scores, sound, "a box is not finite, or not x1 y1 x2 y2")
    least, most = (0, CERTAIN) if probabilities else (plan.lowest_score, plan.highest_score)
    sound = (scores.op("Abs") < np.inf) & ~(scores < least) & ~(scores > most)
    scores = graph.checked(
        scores, sound, f"a score is not a finite number from {least:g} to {most:.3g}"
    )
    tables = ((step.scope, class_table(each)) for step in plan.steps for each in step.settings)
    for scope, listed in sorted({(scope, tuple(t[1])) for scope, t in tables if np.isnan(t[0])}):
        sound = _is_listed(scene, listed)
        if scope != Scope.ALL:
            tuned = _is_listed(scene, plan.classes)
            sound |= ~tuned if scope == Scope.LISTED else tuned
        scores = graph.checked(scores, sound, "a label has no setting in the recipe")
    return replace(scene, scores=scores)
