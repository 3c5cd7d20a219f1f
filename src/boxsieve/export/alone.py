"""A recipe as a model of its own: candidates in, detections out."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from boxsieve.boxes.convert import box_convert
from boxsieve.boxes.detections import Detections
from boxsieve.export.check import Agreement, run_trials
from boxsieve.export.graph import OPSET, Graph, Tensor
from boxsieve.export.runtime import Session, describe
from boxsieve.export.samples import classes_to_try, draw_sample
from boxsieve.export.shortcut import UNEQUAL, has_shortcut, kept_rows
from boxsieve.export.steps import Scene, check_exportable, run_recipe
from boxsieve.export.steps.shapes import SHAPES
from boxsieve.export.writing import Exported, write_model
from boxsieve.output import PathLike, check_output
from boxsieve.recipe import Recipe

OUTPUTS = ("detection_boxes", "detection_scores", "detection_labels", "detection_indices")
COUNT = "detection_count"
_TINY = np.finfo(np.float32).tiny
_COUNTS = (0, 1, 40, 300, 300, 1200)


def export_recipe(
    recipe: Recipe,
    path: PathLike,
    *,
    static: int | None = None,
    whole_ranking: bool = False,
    inputs: Iterable[PathLike | None] = (),
) -> Exported:
    """Write a recipe as an ONNX model that turns one picture's candidates into detections.

    Args:
        recipe: If it uses the picture, so does the model.
        path: The file to write.
        static: Write constant shapes, for this many candidates. Fill unused rows with zeros.
        whole_ranking: Add no cut at the recipe's operating thresholds.
        inputs: Files that must not be replaced.

    Raises:
        InputError: A stage can't export, or the model doesn't give the native result.
    """
    recipe, inputs = recipe if whole_ranking else recipe.cut(), list(inputs)
    check_output(path, inputs)
    model = recipe_model(recipe, static=static)
    agreement = check_recipe(Session(model, "the recipe"), recipe, classes_to_try(recipe), static)
    return write_model(model, path, agreement, inputs)


def recipe_model(recipe: Recipe, opset: int = OPSET, static: int | None = None) -> onnx.ModelProto:
    check_exportable(recipe, static)
    graph, count = Graph(opset, static=static), static or "candidates"
    boxes = graph.input("boxes", np.float32, [count, SHAPES[recipe.geometry].width])
    scores = graph.input("scores", np.float32, [count])
    labels = graph.input("labels", np.int64, [count])
    image = graph.input("image", np.uint8, ["height", "width", 3]) if recipe.uses_image else None
    size = alive = None
    if recipe.uses_size:
        # Runtimes for static graphs take an input that has a default for a constant.
        unknown = None if static else [0, 0]
        size = graph.input("image_size", np.int64, [2], unknown) if image is None else image.shape()
        size = size[:2]
    if static:
        alive = ~(boxes.equals(0).to(np.float32).min(1) > 0) | ~(scores < _TINY)
    scene = Scene(boxes, scores, labels, scores.positions(), image, image_size=size, alive=alive)
    if has_shortcut(recipe.plan, scene):
        rows = kept_rows(recipe, scene)
        found = replace(scene.take(rows), rows=rows)
    else:
        found = run_recipe(recipe, scene if static else _of_one_length(scene))
    ids = map(found.padded, (found.labels, found.rows))
    declare_detections([found.boxes, found.scores, *ids], count=found.count())
    model = graph.model()
    describe(model, "recipe", recipe)
    return model


def _of_one_length(scene: Scene) -> Scene:
    # ONNX Runtime 1.18 takes two Shapes of one named axis for equal.
    sizes = [each.size() for each in (scene.scores, scene.labels)]
    equal = scene.boxes.count().equals(sizes[0]) & sizes[0].equals(sizes[1])
    return replace(scene, scores=scene.graph.checked(scene.scores, equal, UNEQUAL))


def declare_detections(
    columns: Sequence[Tensor], names: Sequence[str] = OUTPUTS, count: Tensor | None = None
) -> None:
    """Make outputs of the boxes, the columns after them and, in a static graph, the count."""
    graph = columns[0].graph
    outputs = dict(zip(names, columns, strict=True))
    if graph.static and count is not None:
        outputs[COUNT] = count
    for name, column in outputs.items():
        dims: Any = column.dims or ((None, 4) if column is columns[0] else (None,))
        graph.output(name, column, dims if graph.static else ["detections", *dims[1:]])


def check_recipe(
    session: Session, recipe: Recipe, classes: Sequence[int], static: int | None = None
) -> Agreement:
    def trial(count: int, seed: int) -> list[tuple[Detections, Detections]]:
        sample = draw_sample(seed, min(count, static or count), classes)
        if recipe.geometry == "rotated":
            sample = sample._replace(boxes=turned(sample.boxes))
        spare = static - len(sample.scores) if static else 0
        feeds = {
            name: np.concatenate([values, np.zeros((spare, *values.shape[1:]), values.dtype)])
            for name, values in sample._asdict().items()
            if name != "image"
        }
        size = np.array(sample.image.shape[:2], np.int64)
        outputs = session(feeds | {"image": sample.image, "image_size": size})
        rows = slice(outputs.pop(COUNT, [None])[0])
        native = recipe(*sample)
        if native.shapes is not None:
            native = replace(native, boxes=native.shapes)
        return [(Detections(*(each[rows] for each in outputs.values())), native)]

    return run_trials([partial(trial, count) for count in _COUNTS])


def turned(boxes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Drawn boxes as rotated ones, at angles that are alike for boxes that lie together."""
    rotated = box_convert(boxes, "xyxy", "rotated")
    rotated[:, 4] = rotated[:, :2].sum(1) / 40
    return np.asarray(rotated)
