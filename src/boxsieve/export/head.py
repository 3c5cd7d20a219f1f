"""One picture's raw output as candidates: csrc/kernels/head.hpp as a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from boxsieve.export.functions import as_columns, concat, where
from boxsieve.export.graph import Tensor
from boxsieve.export.letterbox import Letterbox
from boxsieve.export.steps import Scene, passing
from boxsieve.heads import Layout
from boxsieve.heads.layout import Span


@dataclass(frozen=True)
class Head:
    """A layout, the places of its contents in a model's outputs, and what makes a candidate."""

    layout: Layout
    spans: Mapping[str, Span]
    score_threshold: float
    multi_label: bool

    @property
    def scores_by_class(self) -> bool:
        """Whether the classes' channels count."""
        classes = self.spans.get("classes")
        is_lone = self.layout.lone_class_is_objectness and "objectness" in self.spans
        return classes is not None and not (is_lone and classes.channels == 1)


class Rows:
    """Some anchors of one picture's outputs, which have no batch axis."""

    def __init__(self, head: Head, tables: Sequence[Tensor], anchors: Tensor | None = None) -> None:
        self._head, self._tables, self.anchors = head, tables, anchors
        self._axis = int(head.layout.anchors_last)

    def __getitem__(self, content: str) -> Tensor:
        """``(rows, channels)``."""
        values = self.stored(content)
        return values.transposed() if self._axis else values

    def stored(self, content: str) -> Tensor:
        """With the axes in the layout's order."""
        span, quantization = self._head.spans[content], self._head.layout.quantization
        table = self._tables[span.output]
        if table.dims is not None and len(table.dims) == 1:
            table = table.with_axis(1 - self._axis)
        if self.anchors is not None:
            table = table.take(self.anchors, axis=self._axis)
        values = table.cut(span.start, span.stop, 1 - self._axis).to(np.float32)
        if not quantization or table.dtype.kind == "f":
            return values
        scale, zero_point = quantization[span.output]
        values = (values - zero_point) * scale
        is_probability = (
            content in ("objectness", "classes") and self._head.layout.activation == "none"
        )
        return where(values <= 1 + scale, values.at_most(1), values) if is_probability else values

    def probabilities(self, content: str) -> Tensor:
        if self._head.layout.activation != "softmax" or content != "classes":
            return self._activated(self[content])
        others = [self["background"]] if "background" in self._head.spans else []
        shares = concat([self[content], *others], 1).op("Softmax", axis=1)
        return shares.cut(0, self._head.spans[content].channels, 1)

    def likely(self) -> "Rows":
        """Those that may pass, found without turning the whole output over."""
        if self._tables[0].graph.static or self._head.layout.activation == "softmax":
            return Rows(self._head, self._tables, None)
        content = "objectness" if "objectness" in self._head.spans else "classes"
        best = self._activated(self.stored(content).max(1 - self._axis))
        return Rows(self._head, self._tables, (best > self._head.score_threshold).nonzero())

    def _activated(self, values: Tensor) -> Tensor:
        if self._head.layout.activation == "none":
            return values
        return 1 / (1 + (0 - values).op("Exp"))  # runtimes' own Sigmoid is coarse near 0


def candidates_of(head: Head, tables: Sequence[Tensor], frame: Letterbox) -> tuple[Scene, Tensor]:
    """The candidates by anchor and then by class, in the picture, and the anchor of each."""
    rows = Rows(head, tables).likely()
    numbers = rows["boxes"]
    anchors = numbers.positions() if rows.anchors is None else rows.anchors
    first, second = _decoded(head, numbers, anchors, frame)
    boxes, inverted, outside = _placed(head, rows, first, second, frame)
    unwanted = inverted | outside if head.layout.skips_inverted else outside

    table = rows.probabilities("classes" if head.scores_by_class else "objectness")
    products = table
    if head.scores_by_class and "objectness" in head.spans:
        products = table * rows.probabilities("objectness")
    best = products.max(1).only(~unwanted)
    chosen, alive = passing(best, head.score_threshold)
    if head.multi_label and head.scores_by_class:
        pairs = products[chosen].only(~unwanted[chosen].with_axis(1)).reshape(-1)
        places, alive = passing(pairs, head.score_threshold)
        owners = places // (width := head.spans["classes"].channels)
        chosen, labels, scores = chosen[owners], places - owners * width, pairs[places]
    elif "label" in head.spans:
        labels, scores = rows["label"].take(0, 1)[chosen].op("Round").to(np.int64), best[chosen]
    else:
        labels, scores = table[chosen].argmax(1), best[chosen]

    boxes = boxes[chosen]
    if frame.size is not None and "angle" not in head.spans:  # clipping would hide a fault
        sound = (boxes.abs().sum(1) < np.inf) & ~inverted[chosen]
        sound = sound if alive is None else sound | ~alive
        boxes = clipped(
            boxes.graph.checked(boxes, sound, "a box is not finite, or inverted"), frame
        )
    one_class = head.layout.class_count(head.spans) == 1
    scene = Scene(
        boxes,
        scores,
        labels,
        scores.positions(),
        one_class=one_class,
        image_size=frame.size,
        alive=alive,
    )
    return scene, anchors[chosen]


def clipped(boxes: Tensor, frame: Letterbox) -> Tensor:
    return boxes if (corner := frame.corner) is None else boxes.clip(0, concat([corner, corner]))


def further_columns(
    head: Head, tables: Sequence[Tensor], frame: Letterbox, anchors: Tensor
) -> list[Tensor]:
    """These anchors' keypoints and mask coefficients, as far as the layout has them."""
    rows, columns = Rows(head, tables, anchors), []
    if "keypoints" in head.spans:
        points = rows["keypoints"].reshape(-1, *head.layout.keypoint_shape)
        places = frame.clipped(frame.in_picture(points.cut(0, 2, 2), head.layout.fractions))
        has_confidence = head.layout.keypoint_shape[1] == 3
        columns.append(concat([places, points.cut(2, 3, 2)], 2) if has_confidence else places)
    if "coefficients" in head.spans:
        columns.append(rows["coefficients"])
    return columns


def _decoded(head: Head, numbers: Tensor, anchors: Tensor, frame: Letterbox) -> list[Tensor]:
    """Each box's first two numbers and its other two, as x and y."""
    if head.layout.coding == "yxyx":
        numbers = numbers.take([1, 0, 3, 2], 1)
    first, second = numbers.cut(0, 2, 1), numbers.cut(2, 4, 1)
    if head.layout.coding != "grid":
        return [first, second]
    assert frame.input_size is not None
    strides = anchors.like(head.layout.strides)
    height, width = frame.input_size.to(np.int64).split(2, 0)
    widths = width // strides
    counts = (widths * (height // strides)).to(np.float32)
    ends = counts.op("CumSum", 0)
    levels = (anchors.to(np.float32).with_axis(1) >= ends).to(np.float32).sum(1).to(np.int64)
    places = anchors - (ends - counts).to(np.int64)[levels]
    down = places // widths[levels]
    cells = as_columns([places - down * widths[levels], down]).to(np.float32)
    stride = strides.to(np.float32)[levels].with_axis(1)
    return [(first + cells) * stride, second.op("Exp") * stride]


def _placed(
    head: Head, rows: Rows, first: Tensor, second: Tensor, frame: Letterbox
) -> list[Tensor]:
    """The boxes in the picture, which are inverted, and which lie wholly outside it."""
    coding, fractions = head.layout.coding, head.layout.fractions
    inverted = (second < (first if coding in ("xyxy", "yxyx") else 0)).any(1)
    nowhere = inverted & ~inverted
    if "angle" in head.spans:
        sides = frame.in_picture(second, fractions, sides=True)
        return [
            concat([frame.in_picture(first, fractions), sides, rows["angle"]], 1),
            inverted,
            nowhere,
        ]
    if coding == "xywh":
        second = second + first
    elif coding in ("cxcywh", "grid"):
        first, second = first - (halves := second * 0.5), first + halves
    low, high = frame.in_picture(first, fractions), frame.in_picture(second, fractions)
    corner = frame.corner
    outside = nowhere if corner is None else ((high <= 0) | (low >= corner)).any(1)
    return [concat([low, high], 1), inverted, outside]
