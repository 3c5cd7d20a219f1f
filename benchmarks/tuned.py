"""Recipes tuned on a set's `tune` split, as calls on its `test` pictures."""

import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from scenes import Sources, geometry_of
from timing import Work

from boxsieve import Recipe
from boxsieve.formats import read_pair

TRIALS = 16


def tuned_recipe(sources: Sources, name: str) -> Recipe | None:
    """None for a set without a `tune` split."""
    if not sources.is_shared(name) or not sources.files(name, "tune")[1].exists():
        return None
    (candidates, truth), folder = sources.files(name, "tune"), sources.recipes / name
    if not (folder / "recipe.json").exists():
        command = [sys.executable, "-m", "boxsieve", "tune", candidates, "--truth", truth]
        command += ["-o", folder, f"--trials={TRIALS}", f"--geometry={geometry_of(name)}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return Recipe.load(folder / "recipe.json")


def pictures_of(sources: Sources, name: str) -> Iterator[dict[str, Any]]:
    """A recipe's arguments, for the pictures that `read_scenes` gives."""
    found = read_pair(*sources.files(name, "test"), geometry=geometry_of(name))[0]
    boxes = found.boxes if found.shapes is None else found.shapes
    columns = {
        "boxes": np.float32(boxes),
        "scores": np.float32(found.scores),
        "labels": found.labels,
    }
    if "tile" in found.columns:
        columns["tiles"] = np.float32(found.columns["tile"])
    for position, picture in enumerate(found.pictures):
        own = {key: column[found.rows(position)] for key, column in columns.items()}
        if len(own["scores"]):
            yield own | {"image_size": (picture.height, picture.width)}


def tuned_contenders(sources: Sources, name: str, chosen: slice = slice(None)) -> dict[str, Work]:
    if (recipe := tuned_recipe(sources, name)) is None:
        return {}
    pictures = list(pictures_of(sources, name))[chosen]

    def calls(cut: bool) -> Work:
        def work() -> None:
            for picture in pictures:
                recipe(**picture, cut=cut)

        return work

    stages = ", ".join(stage.name for stage in recipe.stages)
    return {f"tuned recipe ({stages})": calls(False), "the same at its thresholds": calls(True)}
