"""Recipes and figures in words for people."""

import json
import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from boxsieve.inference.views import VIEWS_FILE
from boxsieve.recipe import Recipe, Stage, settings_of
from boxsieve.tune.result import Overlaps, RecallEvidence

_MAX_CLASSES = 12


@dataclass(frozen=True, slots=True)
class StageText:
    """One stage of a recipe: its title, what it does, and its settings."""

    title: str
    summary: str
    settings: str


def describe_stage(stage: Stage, class_names: Mapping[int, str]) -> StageText:
    """Shows the tuned settings that have an effect, and any other that is not at its default."""
    kind: type = type(stage)
    declared = settings_of(kind)
    if any(setting.kind == "model" for setting in declared):
        return StageText(stage.title, stage.summary, "fitted to these pictures")
    tables = sum(isinstance(getattr(stage, setting.name), Mapping) for setting in declared)
    if tables > 2:
        return StageText(stage.title, stage.summary, "set for each class")
    settings = [
        f"{setting.name} {setting_text(value, class_names)}"
        + " (class-agnostic)" * (setting.name == "across_classes" and value is True)
        for setting in declared
        if setting.name not in stage.idle_settings
        if (value := getattr(stage, setting.name)) != setting.default
        or (setting.search if stage.is_method else value is not None)
    ]
    return StageText(stage.title, stage.summary, ", ".join(settings))


def outline(recipe: Recipe, class_names: Mapping[int, str]) -> str:
    """A recipe on one line: a lone stage's settings, or else their titles. Filters are left out."""
    stages = [describe_stage(s, class_names) for s in recipe.stages if s.name != "score_filter"]
    return stages[0].settings if len(stages) == 1 else " → ".join(s.title for s in stages)


def usage(recipe: Recipe, recipe_path: str) -> dict[str, str]:
    """The lines that run a saved recipe at its thresholds, under their titles."""
    needs_tiles = any(step.needs_tiles for step in recipe.plan.steps)
    arguments = ["masks" if recipe.geometry == "mask" else "boxes", "scores", "labels"]
    arguments += ["image=image"] * recipe.uses_image + ["tiles=tiles"] * needs_tiles
    arguments += ["image_size=(height, width)"] * recipe.uses_size + ["cut=True"]
    option = f"--recipe {shlex.quote(recipe_path)}"
    reading = " --images pictures/" * recipe.uses_image
    reading += f" --geometry {recipe.geometry}" * (recipe.geometry != "upright")
    lines = {
        "Use it in Python": (
            "import boxsieve\n\n"
            f"recipe = boxsieve.Recipe.load({json.dumps(recipe_path, ensure_ascii=False)})\n"
            f"detections = recipe({', '.join(arguments)})"
        ),
        "On files": f"boxsieve apply candidates.json {option}{reading} --cut -o detections.json",
    }
    if recipe.geometry != "mask" and not needs_tiles:
        lines["Export it to ONNX"] = f"boxsieve export {option} -o recipe.onnx"
        lines["or append it to your model"] = f"boxsieve export yours.onnx {option} -o final.onnx"
    return lines


def model_usage(recipe_path: Path, has_model: bool) -> dict[str, str]:
    """The lines that run a tuned folder, with its own model or else with the user's function."""
    folder = recipe_path.parent
    quoted = partial(json.dumps, ensure_ascii=False)
    if has_model:
        command = (
            f"boxsieve predict {shlex.quote(str(folder))} pictures/ -o found.json --draw drawn"
        )
        return {
            "Run it on pictures or video": command,
            "Use it in Python": (
                "import boxsieve\n\n"
                f"recipe = boxsieve.Recipe.load({quoted(str(recipe_path))})\n"
                f"predictor = boxsieve.load_predictor({quoted(str(folder))}, recipe=recipe)\n"
                "detections = predictor(picture)"
            ),
        }
    return {
        "Use it in Python": (
            "from boxsieve import Recipe\nfrom boxsieve.inference import Predictor, Views\n\n"
            f"recipe = Recipe.load({quoted(str(recipe_path))})\n"
            f"views = Views.load({quoted(str(folder / VIEWS_FILE))})\n"
            "detections = Predictor(model, recipe.cut(), views)(picture)"
        )
    }


def export_usage(model: Path, folder: Path) -> dict[str, str]:
    """The line for a file that cuts by itself, which a tuned folder's ``model.onnx`` may not."""
    paths = (shlex.quote(str(path)) for path in (model, folder))
    command = "boxsieve export {} --recipe {} -o final.onnx".format(*paths)
    return {"Export it with its thresholds (add any --layout and --names)": command}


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


def setting_text(value: Any, class_names: Mapping[int, str]) -> str:
    """A number, a table of them by class, or groups of classes."""
    if isinstance(value, Mapping):
        if len(value) > _MAX_CLASSES:
            return "(for each class)"
        each = (f"{class_names.get(key, key)}: {setting_text(v, {})}" for key, v in value.items())
        return f"({', '.join(each)})"
    if value and isinstance(value, tuple) and isinstance(value[0], tuple):
        if sum(map(len, value)) > _MAX_CLASSES:
            return f"({len(value):,} of them)"
        groups = (" + ".join(class_names.get(n, str(n)) for n in group) for group in value)
        return f"({', '.join(groups)})"
    return f"{value:.3g}" if isinstance(value, float) else str(value)
