"""``postprocess`` as a graph: from a batch of raw output to its detections."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from boxsieve.export.alone import OUTPUTS, declare_detections
from boxsieve.export.graph import Graph
from boxsieve.export.steps import Scene, run_recipe
from boxsieve.export.tensor import Tensor, concat
from boxsieve.recipe import Recipe


@dataclass(frozen=True)
class Head:
    """How to read a network's output. The first four are ``postprocess``'s arguments.

    Attributes:
        padding: None leaves boxes in the pixels of the network's input.
        batch: The number of pictures, or the name of that axis.
    """

    layout: str
    score_threshold: float
    multi_label: bool
    padding: str | None
    classes: int
    batch: int | str


@dataclass(frozen=True)
class Tail:
    """The graph that follows a network, and the names of its inputs.

    Attributes:
        raw: The network's outputs, as float32.
        input_size: The network's height and width. This and the rest exist only where needed.
    """

    model: onnx.ModelProto
    raw: tuple[str, ...]
    input_size: str | None
    image_sizes: str | None
    pictures: str | None

    def feeds(self, input_size: Any, image_sizes: Any, pictures: Any) -> dict[str, Any]:
        """Those of the three that it takes, by name."""
        names = self.input_size, self.image_sizes, self.pictures
        values = zip(names, (input_size, image_sizes, pictures), strict=True)
        return {name: np.asarray(value) for name, value in values if name}


def build_tail(recipe: Recipe, head: Head, opset: int, taken: Iterable[str]) -> Tail:
    graph = Graph(opset, taken)
    raw = [
        graph.input(f"boxsieve_raw_{part}", np.float32, [head.batch, f"{part}_a", f"{part}_b"])
        for part in (("boxes", "scores") if head.layout == "separate" else ("output",))
    ]
    input_size = sizes = pictures = None
    if head.padding:
        input_size = graph.input("boxsieve_input_size", np.int64, [2])
        sizes = graph.input("image_sizes", np.int64, [head.batch, 2])
    if recipe.uses_image:
        pictures = graph.input("pictures", np.uint8, [head.batch, "rows", "columns", 3])

    def detect(turn: Tensor) -> list[Tensor]:
        # Taking a picture out of a batch copies it, which is half the time of a quick recipe.
        own = [each.without_axis(0) if head.batch == 1 else each[turn] for each in raw]
        scene, anchors = _candidates(head, own)
        scene = replace(scene, image=None if pictures is None else pictures[turn])
        if sizes is not None and input_size is not None:
            size = graph.checked(sizes[turn], sizes > 0, "image_sizes must be above 0")
            scene = _in_picture(scene, input_size, size, str(head.padding))
            corner = size[[1, 0, 1, 0]].to(np.float32)
            inside = _inside(scene.boxes, corner)
            scene, anchors = scene.take(inside), anchors[inside]
            scene = replace(scene, boxes=scene.boxes.clip(0, corner), rows=inside.positions())
        found = run_recipe(recipe, scene, probabilities=True)
        boxes = found.boxes
        if sizes is not None:
            boxes = boxes.clip(0, corner)
        positions = turn.repeated(found.rows.count())
        return [boxes, found.scores, found.labels, anchors[found.rows], positions]

    empty = [graph.nothing(np.float32, 4), graph.nothing(np.float32)]
    columns = graph.gather_turns(raw[0].count(), detect, empty + [graph.nothing(np.int64)] * 3)
    declare_detections(columns, [*OUTPUTS, "detection_pictures"])
    others = (None if each is None else each.name for each in (input_size, sizes, pictures))
    return Tail(graph.model(), tuple(each.name for each in raw), *others)


def passing_pairs(table: Tensor, threshold: float) -> list[Tensor]:
    """The row and the column of each score above the threshold, row by row, and that score."""
    scores = table.reshape(-1)
    places, width = (scores > threshold).nonzero(), table.count(1)
    return [places // width, places.op("Mod", width), scores[places]]


def _candidates(head: Head, raw: list[Tensor]) -> tuple[Scene, Tensor]:
    """One picture's candidates by anchor, then by class, and the anchor of each."""
    threshold, objectness = head.score_threshold, None
    if head.layout == "yolov8":
        anchors = (raw[0][4:].max(0) > threshold).nonzero()
        rows = raw[0].take(anchors, axis=1).transposed()
        boxes, table = rows.cut(0, 4, 1), rows.cut(4, None, 1)
    elif head.layout == "yolov5":
        anchors = (raw[0].take(4, axis=1) > threshold).nonzero()
        rows = raw[0][anchors]
        boxes, objectness, table = rows.cut(0, 4, 1), rows.cut(4, 5, 1), rows.cut(5, None, 1)
    else:
        anchors = (raw[1].max(1) > threshold).nonzero()
        boxes, table = raw[0][anchors], raw[1][anchors]
    products = table if objectness is None else table * objectness
    if head.multi_label:
        chosen, labels, scores = passing_pairs(products, threshold)
    else:
        best = products.max(1)
        chosen = (best > threshold).nonzero()
        labels, scores = table[chosen].argmax(1), best[chosen]
    boxes = boxes[chosen]
    if head.layout != "separate":
        centres, halves = boxes.cut(0, 2, 1), boxes.cut(2, 4, 1) * 0.5
        boxes = concat([centres - halves, centres + halves], 1)
    scene = Scene(boxes, scores, labels, scores.positions(), one_class=head.classes == 1)
    return scene, anchors[chosen]


def _inside(boxes: Tensor, corner: Tensor) -> Tensor:
    """The rows that reach into the picture."""
    x1, y1, x2, y2 = boxes.columns(4)
    width, height, _, _ = corner.split(4, 0)
    outside = ~(x2 > 0) | ~(y2 > 0) | ~(x1 < width) | ~(y1 < height)
    sound = ~(x2 < x1) & ~(y2 < y1) & ((x1 + y1 + x2 + y2).op("Abs") < np.inf)
    return boxes.graph.checked(
        (~outside).nonzero(), sound, "a box is not finite, or not x1 y1 x2 y2"
    )


def _in_picture(scene: Scene, input_size: Tensor, size: Tensor, padding: str) -> Scene:
    """Undo the letterboxing, as heads/letterbox.py does. Sizes are height and width."""
    exact = size.to(np.float64)
    scales, boxes = input_size.to(np.float64) / exact, scene.boxes
    if padding != "stretch":
        resized = (exact * scales.min(0)).op("Round").at_least(1)
        scales = resized / exact
        if padding == "centre":
            pads = (input_size - resized.to(np.int64)) // 2
            boxes = boxes - pads[[1, 0, 1, 0]].to(np.float32)
    image = scene.image
    if image is not None:
        complaint = "pictures is smaller than image_sizes"
        height, width = scene.graph.checked(size, size <= image.shape()[:2], complaint).split(2, 0)
        image = image[:height].cut(0, width, 1)
    return replace(scene, boxes=boxes / scales[[1, 0, 1, 0]].to(np.float32), image=image)
