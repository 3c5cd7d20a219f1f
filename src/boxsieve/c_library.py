"""The file that libboxsieve loads: a recipe's steps, and perhaps how to read a network's output."""

import json
import math
from collections.abc import Iterable
from typing import Any

from boxsieve import _core
from boxsieve.backends.steps import (
    NO_LIMIT,
    Method,
    PerClass,
    Plan,
    Scope,
    Step,
    class_table,
    group_table,
)
from boxsieve.errors import InputError
from boxsieve.heads import Layout, as_layout
from boxsieve.heads.decode import is_multi_label
from boxsieve.heads.named import LayoutLike
from boxsieve.heads.outputs import check_columns
from boxsieve.output import PathLike, whole_file
from boxsieve.recipe import Recipe

# A change in the meaning of any step's option, settings or numbers needs a new version.
VERSION = 1
_FOR_THE_RUNTIME = ("antialias", "channels_last", "dtype")


def export_for_c(
    recipe: Recipe | None,
    path: PathLike,
    *,
    layout: LayoutLike | None = None,
    score_threshold: float | None = None,
    multi_label: bool | None = None,
    whole_ranking: bool = False,
    inputs: Iterable[PathLike | None] = (),
) -> None:
    """Write the JSON file that ``boxsieve_load`` reads.

    Args:
        recipe: With a layout, its classes meet the columns by name, or else by id, and None is the
            usual NMS.
        layout: As for ``postprocess``, with the input's size in its ``preparation``. Without one,
            the file takes only candidates.
        score_threshold: With a layout, a candidate has a score above this.
        multi_label: Make a candidate of every class that passes. By default as in ``postprocess``.
        whole_ranking: Add no cut at the recipe's operating thresholds.
        inputs: Files that ``path`` must not replace.
    """
    head = None
    if layout is not None:
        layout = as_layout(layout).replace()
        recipe = layout.recipe if recipe is None else recipe.for_classes(layout.names)
        head = _head(layout, recipe, score_threshold, multi_label)
    elif recipe is None:
        raise InputError("give a recipe, a layout or both")
    recipe = recipe if whole_ranking else recipe.cut()
    geometry = recipe.geometry if layout is None else _geometry(recipe, layout)
    labelled, unlabelled = (_program(recipe._plan(geometry, each)) for each in (True, False))
    names = dict(enumerate(layout.names)) if layout and layout.names else recipe.class_names
    is_fitted = any(step.method in (Method.REFINE, Method.RESCORE) for step in recipe.plan.steps)
    document = {
        "format": "libboxsieve",
        "version": VERSION,
        "summary": str(recipe),
        "class_names": [{"label": label, "name": name} for label, name in names.items()],
        "needs_image": recipe.needs_image,
        "features": _core.FEATURES if is_fitted else (),  # which the fitted steps give by number
        "head": head,
        "program": labelled,
        "program_without_labels": None if unlabelled == labelled else unlabelled,
    }
    with whole_file(path, inputs) as temporary:
        temporary.write_text(json.dumps(document, allow_nan=False) + "\n", "utf-8")


def _geometry(recipe: Recipe, layout: Layout) -> Any:
    """A recipe for boxes goes by the boxes of masks, but stitching has to join the masks."""
    if layout.geometry != "mask" or recipe.geometry != "upright":
        return layout.geometry
    if recipe.plan.needs_tiles and recipe.tuned_on:
        raise InputError(
            "this recipe stitches boxes, and would leave each with a part of its mask; tune with "
            "--geometry mask, or export --method stitch"
        )
    return "mask" if recipe.plan.needs_tiles else "upright"


def _head(
    layout: Layout, recipe: Recipe, score_threshold: float | None, multi_label: bool | None
) -> dict[str, Any]:
    if score_threshold is None or not 0 <= score_threshold <= 1:
        raise InputError(f"a layout needs a score threshold from 0 to 1, not {score_threshold}")
    advice = "Pass recipe.for_classes(names), with each column's name"
    check_columns(recipe, len(layout.names), advice)
    preparation = layout.to_dict()["preparation"]
    return {
        "layout": layout.lowered(),
        "preparation": {k: v for k, v in preparation.items() if k not in _FOR_THE_RUNTIME},
        "score_threshold": max(float(score_threshold), _harmless_threshold(recipe.plan)),
        "multi_label": is_multi_label(multi_label, recipe, layout),
        "least_classes": max(recipe.listed_classes, default=-1) + 1,
        "quantization": layout.quantization or [(1, 0)] * len(layout.outputs),
        "output_names": layout.output_names or None,
    }


def _harmless_threshold(plan: Plan) -> float:
    """Under hard NMS a box never affects a better one, so a later score filter can come first."""
    if {step.method for step in plan.steps} - {Method.HARD, Method.SCORE_FILTER, Method.TOP_K}:
        return 0.0
    tables = [
        class_table(step.settings[0])
        for step in plan.steps
        if step.method == Method.SCORE_FILTER and step.scope == Scope.ALL
    ]
    lowest = [min([default, *values]) for default, _, values in tables if math.isfinite(default)]
    return max(lowest, default=0.0)


def _program(plan: Plan) -> dict[str, Any]:
    return {
        "geometry": plan.geometry,
        "classes": plan.classes,
        "needs_labels": plan.needs_labels,
        "lowest_score": _if_finite(plan.lowest_score),
        "highest_score": _if_finite(plan.highest_score),
        "steps": [_step(step) for step in plan.steps],
    }


def _step(step: Step) -> dict[str, Any]:
    grouped, groups = group_table(step.class_groups)
    return {
        "method": _core.METHODS[step.method],
        "scope": _core.SCOPES[step.scope],
        "option": int(step.option),
        "across_classes": step.across_classes,
        "limit": min(step.limit, NO_LIMIT),
        "grouped": grouped,
        "groups": groups,
        "settings": [_setting(setting) for setting in step.settings],
        "numbers": step.numbers,
    }


def _setting(setting: PerClass) -> dict[str, Any]:
    default, labels, values = class_table(setting)
    return {"default": _if_finite(default), "labels": labels, "values": values}


def _if_finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
