"""A recipe as a model of its own: candidates in, detections out."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import onnx

from boxsieve.boxes.detections import Detections
from boxsieve.export.check import Agreement, run_trials
from boxsieve.export.graph import OPSET, Graph
from boxsieve.export.runtime import Session, describe
from boxsieve.export.samples import classes_to_try, draw_sample
from boxsieve.export.steps import Scene, check_exportable, run_recipe
from boxsieve.export.tensor import Tensor
from boxsieve.export.writing import Exported, write_model
from boxsieve.output import PathLike, check_output
from boxsieve.recipe import Recipe

OUTPUTS = ("detection_boxes", "detection_scores", "detection_labels", "detection_indices")
_COUNTS = (0, 1, 40, 300, 300, 1200)


def export_recipe(
    recipe: Recipe, path: PathLike, *, inputs: Iterable[PathLike | None] = ()
) -> Exported:
    """Write a recipe as an ONNX model that turns one picture's candidates into detections.

    Args:
        recipe: If it uses the picture, so does the model.
        path: The file to write.
        inputs: Files that must not be replaced.

    Raises:
        InputError: A stage can't export, or the model doesn't give the native result.
    """
    inputs = list(inputs)
    check_output(path, inputs)
    model = recipe_model(recipe)
    agreement = check_recipe(Session(model, "the recipe"), recipe, classes_to_try(recipe))
    return write_model(model, path, agreement, inputs)


def recipe_model(recipe: Recipe, opset: int = OPSET) -> onnx.ModelProto:
    check_exportable(recipe)
    graph = Graph(opset)
    boxes = graph.input("boxes", np.float32, ["candidates", 4])
    scores = graph.input("scores", np.float32, ["candidates"])
    labels = graph.input("labels", np.int64, ["candidates"])
    image = graph.input("image", np.uint8, ["height", "width", 3]) if recipe.uses_image else None
    size = None
    if recipe.uses_size:
        size = graph.input("image_size", np.int64, [2]) if image is None else image.shape()[:2]
        size = size.to(np.float64)
    scene = Scene(boxes, scores, labels, scores.positions(), image, image_size=size)
    found = run_recipe(recipe, scene)
    declare_detections([found.boxes, found.scores, found.labels, found.rows])
    model = graph.model()
    describe(model, "recipe", recipe)
    return model


def declare_detections(columns: Sequence[Tensor], names: Sequence[str] = OUTPUTS) -> None:
    """Make outputs of the boxes and the columns after them."""
    for position, (name, column) in enumerate(zip(names, columns, strict=True)):
        column.graph.output(name, column, ["detections"] if position else ["detections", 4])


def check_recipe(session: Session, recipe: Recipe, classes: Sequence[int]) -> Agreement:
    def trial(count: int, seed: int) -> list[tuple[Detections, Detections]]:
        sample = draw_sample(seed, count, classes)
        feeds = sample._asdict() | {"image_size": np.array(sample.image.shape[:2], np.int64)}
        return [(Detections(*session(feeds).values()), recipe(*sample))]

    return run_trials([partial(trial, count) for count in _COUNTS])
