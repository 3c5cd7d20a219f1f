"""The ``--recipe`` option, and the limits on boxes that go with it."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from boxsieve.errors import InputError
from boxsieve.recipe import PRESETS, Recipe

Count = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]


def recipe_file(name: str | None) -> Path | None:
    """The file that the option names. A folder from ``tune`` stands for the recipe in it."""
    if name is None:
        return None
    return Path(name, "recipe.json") if Path(name).is_dir() else Path(name)


def load_recipe(name: str) -> Recipe:
    """A recipe file, a folder from ``tune``, or a preset."""
    if name in PRESETS and not Path(name).is_file():
        return Recipe.preset(name)
    path = recipe_file(name)
    if path is None or not path.exists():
        raise InputError(f"{path}: no such recipe file; the presets are: {', '.join(PRESETS)}")
    return Recipe.load(path)
