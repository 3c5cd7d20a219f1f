"""Recipes inside other libraries' detectors. None of those libraries is imported before its use."""

import os
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from boxsieve.boxes.detections import Detections
from boxsieve.boxes.sets import ScoredBoxes
from boxsieve.errors import InputError
from boxsieve.interop import supervision
from boxsieve.interop.stand_in import CandidateRecorder, RecipeStandIn, StandIn
from boxsieve.interop.supervision import from_supervision, to_supervision
from boxsieve.recipe import Recipe
from boxsieve.recipe.recipe import ClassNames

__all__ = ["collect_candidates", "from_supervision", "to_supervision", "use_recipe"]

Model = TypeVar("Model")

_LIBRARIES = ("ultralytics", "torchvision", "transformers", "supervision")
_LABEL_FILES = (".yaml", ".yml", ".json")
_ADVICE = "run the folder with boxsieve.load_predictor, or take the recipe of its model.onnx"


def use_recipe(model: Model, recipe: Recipe | str | os.PathLike[str] | None) -> Model:
    """Make another library's detector run a recipe in place of its NMS, and return it.

    Only this object changes. It is called as before, and its results have their usual form.

    Args:
        model: An ultralytics ``YOLO``, a torchvision detector, a transformers pipeline or image
            processor, or supervision's ``InferenceSlicer``.
        recipe: A recipe, its file, the folder that ``tune`` wrote, or an exported model. None
            restores the model.
    """
    library = _library_of(model)
    if isinstance(recipe, str | os.PathLike):
        recipe = _stored(Path(recipe))
    if not isinstance(recipe, Recipe | None):
        raise InputError(f"recipe must be Recipe([stages]) or the path of one, not {recipe!r}")
    if recipe and recipe.plan.needs_tiles and library is not supervision:
        raise InputError(f"this recipe stitches tiles, and the model makes one pass; {_ADVICE}")
    library.install(model, recipe and RecipeStandIn(recipe))
    return model


def collect_candidates(
    model: Any,
    sources: Any,
    *,
    min_score: float = 0.001,
    multi_label: bool = True,
    names: ClassNames | None = None,
    **options: Any,
) -> ScoredBoxes:
    """Run another library's detector, and keep its candidates from before NMS, for ``tune``.

    Args:
        model: An ultralytics ``YOLO``, a torchvision detector or a transformers pipeline.
        sources: A ``data.yaml``, a COCO file or a ``Truth``, whose pictures are used; or the paths
            of pictures, videos and folders.
        min_score: A candidate has a score above this.
        multi_label: For ultralytics, make a candidate of every class that passes, as its ``val``
            does, and not only of the best. The other libraries have one way each.
        names: The names of the classes, where the model doesn't know them.
        options: For ultralytics' ``predict``, such as ``imgsz`` and ``device``.
    """
    from boxsieve.formats import read_truth
    from boxsieve.inference import predict

    if isinstance(sources, str | os.PathLike) and Path(sources).suffix.lower() in _LABEL_FILES:
        sources = read_truth(sources)
    library, recorder = _library_of(model), CandidateRecorder(min_score, multi_label)
    if options and not library.__name__.endswith("ultralytics"):
        raise InputError(f"{', '.join(options)}: further options are only for ultralytics' predict")
    model, run, own_names = library.runner(model, **options)

    def detect(picture: Any) -> Detections:
        run(picture)
        return recorder.candidates

    before: StandIn | None = library.install(model, recorder)
    try:
        return predict(detect, sources, names=names or own_names)
    finally:
        library.install(model, before)


def _stored(path: Path) -> Recipe:
    from boxsieve.stored_recipes import recipe_at, views_at

    if (views := views_at(path)) and views.mirror:
        raise InputError(
            f"{path}: it was tuned with mirror images, which the model lacks; {_ADVICE}"
        )
    return recipe_at(path)


def _library_of(model: object) -> ModuleType:
    for kind in type(model).__mro__:
        if (name := kind.__module__.partition(".")[0]) in _LIBRARIES:
            return import_module(f"boxsieve.interop.{name}")
    raise InputError(
        f"a {type(model).__name__} is not from {', '.join(_LIBRARIES[:-1])} or {_LIBRARIES[-1]}; "
        "give any other network's output to boxsieve.postprocess"
    )
