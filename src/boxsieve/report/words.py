"""Recipes and figures in words for people."""

import json
import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from boxsieve.recipe import Recipe, Stage, settings_of
from boxsieve.tune.result import Overlaps, RecallEvidence
from boxsieve.tune.space import active_settings

_STAGES = {
    "score_filter": ("Score filter", "drops low scores."),
    "top_k": ("Top-k", "keeps only the best scores."),
    "hard": ("Hard NMS", "drops boxes that overlap a better one."),
    "diou": ("DIoU-NMS", "drops boxes that overlap a better one and lie near its centre."),
    "soft": ("Soft-NMS", "lowers the scores of boxes that overlap a better one."),
    "hybrid": ("Hybrid NMS", "drops near duplicates, then lowers the scores of other overlaps."),
    "anisotropic": ("Anisotropic NMS", "drops duplicates, then weak boxes in an ellipse."),
    "cluster": ("Cluster-NMS", "suppresses boxes that overlap a better one."),
    "weighted": ("Weighted NMS", "merges each box with its duplicates."),
    "matrix": ("Matrix NMS", "lowers the scores of boxes that overlap a better one."),
    "fuse": ("Box fusion", "merges overlapping boxes."),
    "calibrate": ("Calibration", "undoes the detector’s steady shift and scale."),
    "refine": ("Refinement", "corrects each box from the candidates around it."),
    "rescore": ("Rescoring", "scores each box anew from its neighbourhood."),
}
_MAX_CLASSES = 12


@dataclass(frozen=True, slots=True)
class StageText:
    """One stage of a recipe: its title, what it does, and its settings."""

    title: str
    summary: str
    settings: str


def stage_title(name: str) -> str:
    """The name for people of the stage that has this name in a recipe file."""
    return _STAGES[name][0]


def describe_stage(stage: Stage, class_names: Mapping[int, str]) -> StageText:
    """Shows the tuned settings that have an effect, and any other that is not at its default."""
    kind: type = type(stage)
    declared = settings_of(kind)
    if any(setting.kind == "model" for setting in declared):
        return StageText(*_STAGES[stage.name], "fitted to these pictures")
    tuned = active_settings(stage) if stage.is_method else declared
    settings = [
        f"{setting.name} {_value(value, class_names)}"
        for setting in declared
        if (value := getattr(stage, setting.name)) != setting.default or setting in tuned
    ]
    return StageText(*_STAGES[stage.name], ", ".join(settings))


def outline(recipe: Recipe, class_names: Mapping[int, str]) -> str:
    """A recipe on one line: a lone stage's settings, or else their titles. Filters are left out."""
    stages = [describe_stage(s, class_names) for s in recipe.stages if s.name != "score_filter"]
    return stages[0].settings if len(stages) == 1 else " → ".join(s.title for s in stages)


def usage(recipe: Recipe, recipe_path: str) -> dict[str, str]:
    """The lines that apply a saved recipe, under their titles."""
    image, folder = (", image=image", " --images pictures/") if recipe.uses_image else ("", "")
    return {
        "Use it in Python": (
            "import boxsieve\n\n"
            f"recipe = boxsieve.Recipe.load({json.dumps(recipe_path, ensure_ascii=False)})\n"
            f"detections = recipe(boxes, scores, labels{image})"
        ),
        "or on the command line": (
            f"boxsieve apply candidates.json --recipe {shlex.quote(recipe_path)}{folder} "
            "-o detections.json"
        ),
    }


def duration(microseconds: float) -> str:
    """A time, to two or three figures."""
    if microseconds < 1000:
        return f"{microseconds:.{1 if microseconds < 10 else 0}f} µs"
    return f"{microseconds / 1000:,.1f} ms"


def signed(value: float, digits: int) -> str:
    """A gain with its sign, but for one that rounds to zero."""
    if not math.isfinite(value):
        return "n/a"
    rounded = round(value, digits)
    return f"{rounded:+.{digits}f}".replace("-", "−") if rounded else f"{0:.{digits}f}"


def stretch(recall: RecallEvidence) -> str:
    """The recalls that the goal's scores are averaged over."""
    low, high = recall.stretch
    return f"recalls {low:.3g} to {high:.3g}"


def overlap_finding(overlaps: Overlaps) -> str:
    """What the best threshold gets wrong, to the nearest bin."""
    if not overlaps.neighbours.any():
        return "Targets never touch here, so a low threshold loses nothing."
    above = (overlaps.edges[:-1] + overlaps.edges[1:]) / 2 > overlaps.threshold
    stay = overlaps.duplicates[~above].sum() / overlaps.duplicates.sum()
    lost = overlaps.neighbours[above].sum() / overlaps.neighbours.sum()
    return (
        f"Here, about {stay:.0%} of the duplicates lie left of the best threshold, "
        f"and {lost:.0%} of the neighbours right of it."
    )


def _value(value: Any, class_names: Mapping[int, str]) -> str:
    if isinstance(value, Mapping):
        if len(value) > _MAX_CLASSES:
            return "(for each class)"
        each = (f"{class_names.get(key, key)}: {_value(v, {})}" for key, v in value.items())
        return f"({', '.join(each)})"
    return f"{value:.3g}" if isinstance(value, float) else str(value)
