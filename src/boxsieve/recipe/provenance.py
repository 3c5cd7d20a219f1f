"""What a recipe was tuned on, and how a file of candidates differs from that."""

from collections.abc import Mapping
from itertools import compress
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import ScoredBoxes
from boxsieve.errors import InputError
from boxsieve.recipe.recipe import Recipe
from boxsieve.suppress.hard import HardNMS
from boxsieve.suppress.rescore import FittedStage, Refine, Rescore

# Detectors suppress at an IoU from 0.45 to 0.7, and raw candidates come nearer to each other.
RAW_OVERLAP = 0.72
_PICTURES_LOOKED_AT = 50
_LEAST_PICTURES, _LEAST_CANDIDATES = 3, 20  # fewer can differ by chance
# By what factor each fact must differ.
_USUAL_BOX = {"box_size": (1.8, "pixels across"), "box_aspect": (1.3, "times as wide as high")}
_FAINT = 0.1


def describe_input(candidates: ScoredBoxes) -> dict[str, Any]:
    """The facts for a recipe's ``tuned_on``."""
    confident = candidates.select(_confident(candidates))
    sides = _log_sides(confident)
    merged = list(map(list, candidates.source.merged_classes))
    rare = {"merged_classes": merged, "tiled": "tile" in candidates.columns}
    facts = {name: fact for name, fact in rare.items() if fact} | {
        "pictures": len(candidates.pictures),
        "candidates": len(candidates.scores),
        "lowest_score": float(f"{candidates.scores.min():.3g}"),
        "suppressed": looks_suppressed(candidates),
    }
    owners = np.unique(confident.picture_of_row(), return_inverse=True)[1]
    for name, logs in (("box_size", sides.mean(axis=1)), ("box_aspect", sides @ [1, -1])):
        of_pictures = np.bincount(owners, logs) / np.bincount(owners)
        usual = np.exp([np.median(logs), *np.quantile(of_pictures, [0.02, 0.98])])
        facts[name], *facts[f"{name}_range"] = (float(f"{each:.3g}") for each in usual)
    return facts


def is_multi_label(candidates: ScoredBoxes) -> bool:
    """Whether the detector offers one box under several classes, not only under its best."""
    sample = _sample(candidates)
    rows = np.column_stack([sample.picture_of_row(), sample.boxes, sample.labels])
    distinct = np.unique(rows, axis=0)[:, :-1]
    return (
        bool((distinct[1:] == distinct[:-1]).all(axis=1).mean() > 0.01)
        if len(distinct) > 1
        else False
    )


def looks_suppressed(candidates: ScoredBoxes) -> bool:
    """Whether hardly any two candidates overlap more than an NMS would let them."""
    sample = _sample(candidates)
    kept = Recipe([HardNMS(RAW_OVERLAP)]).apply(sample)[0]
    return len(kept.scores) > 0.995 * len(sample.scores)


def input_notes(recipe: Recipe, candidates: ScoredBoxes) -> list[str]:
    """Sentences on how a whole file plainly differs from what the recipe was tuned on.

    Raises:
        InputError: The recipe is fitted to sizes in pixels that most of these boxes don't have.
    """
    if recipe.classes is not None:
        candidates = candidates.select(np.isin(candidates.labels, recipe.classes))
    notes = []
    filled = list(compress(candidates.pictures, np.diff(candidates.offsets)))
    if recipe.uses_size and not all(picture.width and picture.height for picture in filled):
        notes.append(
            "The recipe gains more when it knows the pictures' sizes, which these candidates "
            "don't give. Add --images, or --index with a COCO file that lists the pictures."
        )
    is_stitched = recipe.plan.needs_tiles or recipe.tuned_on.get("tiled")
    if "tile" in candidates.columns and not is_stitched:
        notes.append(
            "These candidates come from tiles, and the recipe doesn't join what their edges cut. "
            "To do as predict does, run --method stitch on them first, or tune on them."
        )
    if len(filled) < _LEAST_PICTURES or len(candidates.scores) < _LEAST_CANDIDATES:
        return notes
    _check_pixel_sizes(recipe, candidates)
    if differences := _differences(recipe.tuned_on, describe_input(candidates)):
        notes.append(
            f"These candidates differ from those that the recipe was tuned on: {differences}. It "
            "may gain less, or in another scene lose. Tune it on candidates like these."
        )
    return notes


def _differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    found = []
    floor = then.get("lowest_score")
    if _is_number(floor) and abs(now["lowest_score"] - floor) > 0.035 + floor / 4:
        found.append(f"their lowest score is {now['lowest_score']:.2g}, not {floor:.2g}")
    if then.get("suppressed", now["suppressed"]) != now["suppressed"]:
        found.append(f"they seem {'' if now['suppressed'] else 'not '}to have been through an NMS")
    # A few pictures may be like any of those tuned on. Many should be like all of them together.
    is_part = _is_number(then.get("pictures")) and 2 * now["pictures"] < then["pictures"]
    for name, (factor, words) in _USUAL_BOX.items():
        if not _is_number(was := then.get(name)):
            continue
        seen = then.get(f"{name}_range")
        usual = [was / factor, was * factor]
        usual += filter(_is_number, seen) if is_part and isinstance(seen, list) else ()
        if not min(usual) <= now[name] <= max(usual):
            found.append(f"their usual box is {now[name]:g} {words}, not {was:g}")
    return "; ".join(found)


def _is_number(fact: object) -> TypeGuard[float]:
    return isinstance(fact, int | float)


def _check_pixel_sizes(recipe: Recipe, candidates: ScoredBoxes) -> None:
    """Version 1's fitted stages read the size in pixels, and go wrong beyond what they saw."""
    rows = _confident(candidates) & (candidates.scores > _FAINT)
    sizes, labels = _log_sides(candidates)[rows].mean(axis=1), candidates.labels[rows]
    for stage in recipe.stages:
        if not len(sizes) or not isinstance(stage, FittedStage) or "size" not in stage.reads:
            continue
        classes, class_of_row = np.unique(labels, return_inverse=True)
        low, high = np.array([_size_range(stage, c) for c in classes.tolist()])[class_of_row].T
        if np.mean(((sizes < low) | (sizes > high)) & (low < high)) > 0.5:
            raise InputError(
                f"{candidates.source.path or 'the candidates'}: the recipe's {stage.name} stage "
                f"was fitted to boxes {np.exp(low.min()):.0f} to {np.exp(high.max()):.0f} pixels "
                f"across, and most of these lie outside that, with a median of "
                f"{np.exp(np.median(sizes)):.3g}. Tune again: a new recipe holds at any scale"
            )


def _size_range(stage: FittedStage, label: int) -> tuple[float, float]:
    if isinstance(stage, Refine):
        model, at = stage.models.get(label, stage.models["default"]), stage.features.index("size")
        return model.low[at], model.high[at]
    assert isinstance(stage, Rescore)
    return stage.curves["size"].at[0], stage.curves["size"].at[-1]


def _sample(candidates: ScoredBoxes) -> ScoredBoxes:
    filled = np.flatnonzero(np.diff(candidates.offsets))
    return candidates.select_pictures(filled[:: len(filled) // _PICTURES_LOOKED_AT + 1])


def _confident(candidates: ScoredBoxes) -> NDArray[np.bool_]:
    best = candidates.scores.max()
    return candidates.scores >= min(best, best / 2)


def _log_sides(candidates: ScoredBoxes) -> NDArray[np.float64]:
    return np.log(np.maximum(candidates.boxes[:, 2:] - candidates.boxes[:, :2], 1e-6))
