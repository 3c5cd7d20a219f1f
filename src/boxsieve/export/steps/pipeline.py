"""Puts a recipe's steps one after the other."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from inspect import getmembers, isfunction
from itertools import groupby
from pathlib import Path
from pkgutil import iter_modules

import numpy as np

from boxsieve.backends.steps import Method, Plan, Scope, Step, class_table
from boxsieve.boxes.checks import CERTAIN
from boxsieve.errors import InputError
from boxsieve.export.functions import concat
from boxsieve.export.graph import Tensor
from boxsieve.export.steps.scene import Scene, place_among
from boxsieve.export.steps.shapes import SHAPES
from boxsieve.recipe import Recipe

MOST_STATIC = 8192  # its matrices of all pairs then take 270 MB each
_LARGEST_COORDINATE = 1e18
_TINY = np.finfo(np.float32).tiny

# A method's builder is the function of its name in any file of this folder.
_BUILDERS: dict[int, Callable[[Scene, Step], Scene]] = {
    Method[name.upper()]: builder
    for file in iter_modules([str(Path(__file__).parent)])
    for name, builder in getmembers(import_module(f"{__package__}.{file.name}"), isfunction)
    if name.upper() in Method.__members__
}


def check_exportable(recipe: Recipe, static: int | None = None) -> None:
    """Name the first stage that has no ONNX form."""
    if recipe.geometry not in SHAPES:
        raise InputError(f'a recipe for the geometry "{recipe.geometry}" has no ONNX form')
    if static is not None and not 1 <= static <= MOST_STATIC:
        raise InputError(f"a static export takes from 1 to {MOST_STATIC} candidates, not {static}")
    for step in recipe.plan.steps:
        if step.method == Method.FUSE and len(step.numbers) > 1:
            reason = f"it fuses {len(step.numbers)} models' boxes, and an ONNX file has one model"
        elif step.method == Method.STITCH:
            reason = (
                "an ONNX file makes one pass. A tuned folder's model.onnx has a recipe for that: "
                "give --recipe FOLDER/model.onnx"
            )
        elif step.method not in _BUILDERS:
            reason = "it has no ONNX form"
        elif static and step.uses_image:
            reason = 'a static graph can\'t read the picture; set its direction to "box" or "fixed"'
        else:
            continue
        name = (recipe.stages + recipe.baseline)[step.stage].name
        raise InputError(f"stage {step.stage + 1} of the recipe, {name}, can't export: {reason}")


def run_recipe(recipe: Recipe, candidates: Scene, *, probabilities: bool = False) -> Scene:
    """The detections, best first. With ``probabilities``, a score beyond 0 to 1 is refused."""
    check_exportable(recipe, candidates.graph.static)
    scene = replace(candidates, shape=SHAPES[recipe.geometry])
    if scene.alive is not None:
        scene = scene.only(scene.alive)
    guarded = _guarded(scene, recipe.plan, probabilities)
    scene = replace(guarded, candidates=guarded, given_scores=guarded.scores_or(np.inf))
    for is_scoped, run in groupby(recipe.plan.steps, lambda step: step.scope != Scope.ALL):
        if not is_scoped:
            scene = _run_steps(scene, list(run))
            continue
        scoped, listed = list(run), _is_listed(scene, recipe.plan.classes)
        ours, others = scene.only(listed), scene.only(~listed)
        if len(recipe.plan.classes) == 1 and not scene.one_class:
            alike = guarded.only(_is_listed(guarded, recipe.plan.classes))
            ours = replace(ours, one_class=True, candidates=replace(alike, one_class=True))
        ours = _run_steps(ours, [step for step in scoped if step.scope == Scope.LISTED])
        others = _run_steps(others, [step for step in scoped if step.scope == Scope.OTHERS])
        scene = replace(ours.joined(others), one_class=scene.one_class, candidates=guarded)
    return scene.best_first() if scene.alive is None else _filled(scene.sorted())


def _run_steps(scene: Scene, steps: Sequence[Step]) -> Scene:
    for step in steps:
        scene = _BUILDERS[step.method](scene, step)
    return scene


def _filled(scene: Scene) -> Scene:
    """With a static graph's number of rows, of which a top-k may have left fewer."""
    assert scene.graph.static
    assert scene.scores.dims
    rows, have = np.arange(scene.graph.static), scene.scores.dims[0] or 0
    return scene.take(scene.rows.like(rows % have)).only(scene.graph.constant(rows < have, bool))


def _is_listed(scene: Scene, classes: Sequence[int]) -> Tensor:
    return place_among(scene.labels, classes) < len(classes)


def _guarded(scene: Scene, plan: Plan, probabilities: bool) -> Scene:
    """Input that the core refuses stops the run."""
    graph, scores, shape = scene.graph, scene.scores, scene.shape
    if not graph.static:
        # OpenCV mistakes shapes that change, and can crash on them. It refuses this operator,
        # which other runtimes fold away.
        scores += scores.like([[0]]).op("ReverseSequence", [1])[0]
    # Strict comparisons, which NaN can't pass in any runtime.
    sound = concat(
        [
            (scene.boxes.abs() < _LARGEST_COORDINATE).reshape(-1),
            (shape.sides(scene.boxes) > -_TINY).reshape(-1),
        ]
    )
    scores = graph.checked(scores, sound, f"a box is not finite, or not {shape.form}")
    least, most = (0, CERTAIN) if probabilities else (plan.lowest_score, plan.highest_score)
    sound = (scores > least - _TINY) & (scores < np.nextafter(np.float32(most), np.inf))
    complaint = f"a score is not a finite number from {least:g} to {most:.3g}"
    scores = graph.checked(scores, sound, complaint)
    tables = ((step.scope, class_table(each)) for step in plan.steps for each in step.settings)
    for scope, listed in sorted({(scope, tuple(t[1])) for scope, t in tables if np.isnan(t[0])}):
        sound = _is_listed(scene, listed)
        if scope != Scope.ALL:
            tuned = _is_listed(scene, plan.classes)
            sound |= ~tuned if scope == Scope.LISTED else tuned
        if scene.alive is not None:
            sound |= ~scene.alive
        scores = graph.checked(scores, sound, "a label has no setting in the recipe")
    return replace(scene, scores=scores)
