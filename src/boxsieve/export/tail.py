"""``postprocess`` as the graph that follows a network: from a batch of raw output to detections."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import onnx

from boxsieve.boxes.detections import Detections
from boxsieve.export.alone import OUTPUTS, declare_detections
from boxsieve.export.graph import Graph, Tensor
from boxsieve.export.head import Head, candidates_of, clipped, further_columns
from boxsieve.export.letterbox import Letterbox, letterbox
from boxsieve.export.steps import run_recipe
from boxsieve.heads import Port
from boxsieve.recipe import Recipe

# Boxes are in each picture's pixels, in the input's as that is the picture, or just in the input's.
Pixels = Literal["picture", "same", "input"]
FURTHER = ("keypoints", "coefficients")


@dataclass(frozen=True)
class Tail:
    """The graph, and the names of its inputs.

    Attributes:
        raw: The network's outputs, with floats as float32.
        input_size: The network's height and width. This and the rest exist only where needed.
    """

    model: onnx.ModelProto
    head: Head
    raw: tuple[str, ...]
    input_size: str | None
    image_sizes: str | None
    pictures: str | None

    def feeds(self, input_size: Any, image_sizes: Any, pictures: Any) -> dict[str, Any]:
        """Those of the three that it takes, by name."""
        names = self.input_size, self.image_sizes, self.pictures
        values = zip(names, (input_size, image_sizes, pictures), strict=True)
        return {name: np.asarray(value) for name, value in values if name}

    def detections(self, outputs: Sequence[Any], picture: int) -> Detections:
        """One picture's, from what the graph gives."""
        further = [content for content in FURTHER if content in self.head.spans]
        columns = dict(zip(further, outputs[5:], strict=False))
        return Detections(*outputs[:4], columns=columns)[outputs[4] == picture]  # type: ignore[misc]


def build_tail(
    graph: Graph,
    recipe: Recipe,
    head: Head,
    pixels: Pixels,
    ports: Sequence[Port],
    input_size: Iterable[int | str],
) -> Tail:
    """``ports`` are the outputs that the head reads, and the input's free sides have names."""
    raw = [graph.input(f"boxsieve_raw_{n}", port.dtype, port.shape) for n, port in enumerate(ports)]
    batch, sides = ports[0].shape[0], list(input_size)
    fed_size = sizes = pictures = None
    if any(isinstance(side, str) for side in sides):
        fed_size = graph.input("boxsieve_input_size", np.int64, [2])
    own_size = (graph.constant(sides) if fed_size is None else fed_size).to(np.float64)
    if pixels == "picture":
        sizes = graph.input("image_sizes", np.int64, [batch, 2])
    if recipe.uses_image:
        pictures = graph.input("pictures", np.uint8, [batch, "rows", "columns", 3])

    def detect(turn: Tensor) -> list[Tensor]:
        # Taking a picture out of a batch copies it, which is half the time of a quick recipe.
        tables = [each.without_axis(0) if batch == 1 else each[turn] for each in raw]
        frame, image = Letterbox(own_size), None if pictures is None else pictures[turn]
        if sizes is not None:
            size = graph.checked(sizes[turn], sizes > 0, "image_sizes must be above 0")
            frame = letterbox(head.layout.preparation, size, own_size)
            image = None if image is None else _top_left(image, size)
        scene, anchors = candidates_of(head, tables, frame)
        known_size = own_size if pixels == "same" else frame.size
        scene = replace(scene, image=image, image_size=known_size)
        found = run_recipe(recipe, scene, probabilities=True)
        anchors = anchors[found.rows]
        boxes = found.boxes if "angle" in head.spans else clipped(found.boxes, frame)
        ids = map(found.padded, (found.labels, anchors, turn.repeated(anchors.count())))
        further = further_columns(head, tables, frame, anchors)
        if found.alive is None:
            return [boxes, found.scores, *ids, *further]
        alive = found.alive.with_axis(1)
        further = [
            each.only(alive if len(each.dims or ()) == 2 else alive.with_axis(2))
            for each in further
        ]
        return [boxes, found.scores, *ids, *further, found.count()]

    layout = head.layout
    widths = {"keypoints": layout.keypoint_shape, "coefficients": (layout.coefficient_count,)}
    widths = {content: widths[content] for content in FURTHER if content in head.spans}
    empty = [graph.nothing(np.float32, 4 + ("angle" in head.spans)), graph.nothing(np.float32)]
    empty += [graph.nothing(np.int64)] * 3 + [
        graph.nothing(np.float32, *w) for w in widths.values()
    ]
    columns = graph.gather_turns(raw[0].count(), detect, empty)
    count = columns.pop() if graph.static else None
    for column, blank in zip(columns, empty, strict=True):
        if not graph.static and blank.dims:
            column.dims = (None, *blank.dims[1:])
    names = [*OUTPUTS, *(f"detection_{name}" for name in ("pictures", *widths))]
    declare_detections(columns, names, count)
    others = (None if each is None else each.name for each in (fed_size, sizes, pictures))
    return Tail(graph.model(), head, tuple(each.name for each in raw), *others)


def _top_left(image: Tensor, size: Tensor) -> Tensor:
    complaint = "pictures is smaller than image_sizes"
    height, width = image.graph.checked(size, size <= image.shape()[:2], complaint).split(2, 0)
    return image[:height].cut(0, width, 1)
