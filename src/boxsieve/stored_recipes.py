"""A recipe and its views, from a recipe file, a folder from ``tune`` or an exported model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from boxsieve.errors import InputError, require_extra
from boxsieve.recipe import Recipe

if TYPE_CHECKING:
    from boxsieve.inference import Views


def file_at(path: Path) -> Path:
    return path / "recipe.json" if path.is_dir() else path


def recipe_at(path: Path) -> Recipe:
    if not _is_model(path):
        return Recipe.load(file_at(path))
    recipe: Recipe | None = _description(path).get("recipe")
    if recipe is None:
        raise InputError(f"{path}: this model holds no recipe")
    return recipe


def views_at(path: Path) -> "Views | None":
    from boxsieve.inference.views import VIEWS_FILE, Views

    if (path / VIEWS_FILE).is_file():
        return Views.load(path / VIEWS_FILE)
    return Views(mirror=bool(_description(path).get("mirror"))) if _is_model(path) else None


def _is_model(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and path.is_file()


def _description(model: Path) -> dict[str, Any]:
    require_extra("onnx", "onnxruntime")
    from boxsieve.export.runtime import Session, description_of

    return description_of(Session(model, model), model)
