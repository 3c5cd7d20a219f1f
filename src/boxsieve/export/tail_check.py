"""Checks a model's layout on its own output, and the graph after it on drawn output."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from boxsieve.boxes.detections import Detections
from boxsieve.errors import InputError
from boxsieve.export.check import Agreement, run_trials
from boxsieve.export.head import Head
from boxsieve.export.runtime import Session
from boxsieve.export.samples import draw_picture, draw_sample
from boxsieve.export.tail import Pixels, Tail
from boxsieve.heads import Layout, postprocess
from boxsieve.recipe import Recipe, TopK
from boxsieve.suppress.rescore import FittedStage

_COUNTS = (1, 20, 300, 300, 900)
_PICTURE_SIZES = ((301, 500), (455, 333))
_MOST_CLASSES_TRIED = 200
_SMALLEST_STRIDE = 8


def check_layout(
    layout: Layout, outputs: Sequence[Any], size: Sequence[int], threshold: float
) -> None:
    """Refuse output that can't be boxes in this layout, however little the network has found."""
    options: dict[str, Any] = {"input_size": size, "recipe": Recipe([]), "masks": "coefficients"}
    as_given = layout.replace(size=size)
    try:
        postprocess(
            outputs, layout=as_given, score_threshold=threshold, image_sizes=size, **options
        )
        lenient = as_given.replace(skips_inverted=True)
        found = postprocess(outputs, layout=lenient, score_threshold=0, image_sizes=size, **options)
        if layout.coding in ("xyxy", "yxyx") and not layout.skips_inverted:
            _check_corners(layout, outputs)
        centres = (found[0].boxes[:, :2] + found[0].boxes[:, 2:]) / 2
        if len(centres) >= 20 and np.quantile(centres, 0.9) < min(_SMALLEST_STRIDE, min(size) / 8):
            raise InputError(
                "its boxes are specks in the input's corner; is it an undecoded head (the layout "
                "yolox), or are they fractions?"
            )
    except InputError as error:
        reason = str(error).removeprefix("picture 0: ")
        raise InputError(f"its output doesn't fit the layout: {reason}") from None


def _check_corners(layout: Layout, outputs: Sequence[Any]) -> None:
    span = layout.locate([each.shape for each in outputs[: len(layout.tables)]])[1]["boxes"]
    table = outputs[span.output][0]
    boxes = (table.T if layout.anchors_last else table)[:, span.start : span.stop]
    if 2 * (boxes[:, 2:] < boxes[:, :2]).any(axis=1).sum() > len(boxes):
        raise InputError("most of its boxes end before they begin, so they are not corners")


def check_tail(
    session: Session,
    tail: Tail,
    recipe: Recipe,
    pixels: Pixels,
    like: Sequence[Any],
    input_size: tuple[int, int],
    static: int | None,
) -> Agreement:
    """On drawn output of the shapes of ``like``, as a network finds little in a drawn picture."""
    head, count = tail.head, len(like[0])
    sizes = [_PICTURE_SIZES[n % 2] if pixels == "picture" else input_size for n in range(count)]
    layout = head.layout
    options: dict[str, Any] = {"image_sizes": sizes} if pixels == "picture" else {}
    if options or layout.fractions or layout.coding == "grid":
        options["input_size"] = input_size if layout.preparation.size or not options else None
    most = max(_COUNTS)
    if static:
        # After a top-k, the core's fitted stages still see all candidates, and the graph's don't.
        if any(isinstance(stage, FittedStage) for stage in recipe.stages + recipe.baseline):
            most = max(static // (1 + head.multi_label), 1)
        recipe = recipe.between(before=[TopK(static)])

    def trial(candidates: int, seed: int) -> Iterator[tuple[Detections, Detections]]:
        drawn = [_draw(head, like, input_size, candidates, seed * count + n) for n in range(count)]
        raw = [np.stack(each) for each in zip(*drawn, strict=True)]
        height, width = np.max(sizes, 0) if recipe.uses_image else (1, 1)
        pictures = np.stack([draw_picture(np.random.default_rng(seed), (height, width))] * count)
        feeds = dict(zip(tail.raw, raw, strict=True)) | tail.feeds(input_size, sizes, pictures)
        outputs = list(session(feeds).values())
        images = [
            np.broadcast_to(p[:h, :w], (h, w, 3)) for p, (h, w) in zip(pictures, sizes, strict=True)
        ]
        native = postprocess(
            raw[0] if len(raw) == 1 else raw,
            layout=head.layout,
            score_threshold=head.score_threshold,
            recipe=recipe,
            multi_label=head.multi_label,
            masks="coefficients",
            images=None if pixels == "input" else images,
            **options,
        )
        for picture, expected in enumerate(native):
            if expected.shapes is not None:
                expected = replace(expected, boxes=expected.shapes, shapes=None)
            yield tail.detections(outputs, picture), expected

    return run_trials([partial(trial, min(candidates, most)) for candidates in _COUNTS])


def _draw(
    head: Head, like: Sequence[Any], size: tuple[int, int], count: int, seed: int
) -> list[Any]:
    """One picture's outputs, in which a run of anchors has candidates and the others none."""
    layout, random = head.layout, np.random.default_rng(seed)
    anchors, _ = layout.locate([each.shape for each in like])
    count, width = min(count, anchors), layout.class_count(head.spans) or 3
    classes = random.permutation(width)[:_MOST_CLASSES_TRIED].tolist()
    boxes, scores, labels, _ = draw_sample(seed, count, classes, (512, 512))
    boxes *= np.array(size[::-1] * 2, np.float32) / 512
    table = np.zeros((count, width), np.float32)
    table[np.arange(count), np.roll(labels, 1)] = scores * random.random(count) ** 4
    table[np.arange(count), labels] = scores
    has_classes = "classes" in head.spans
    contents = {
        "boxes": _encoded(layout, boxes, size),
        "objectness": random.random(count) ** 0.2 if has_classes else scores,
        "classes": table,
        "background": 1 - scores,
        "label": labels,
        "angle": boxes[:, :2].sum(1) / 40 % 1,
    }
    first, outputs = int(random.integers(anchors - count + 1)), []
    for position, (listed, model) in enumerate(zip(layout.tables, like, strict=True)):
        columns = []
        for content in listed:
            values = contents.get(content)
            if values is None:
                values = random.random((count, layout.channels_of(content)))
                values *= size[0] if content == "keypoints" and not layout.fractions else 1
            values = np.pad(
                np.reshape(values, (count, -1)), ((first, anchors - count - first), (0, 0))
            )
            if layout.activation != "none" and content in ("objectness", "classes", "background"):
                values = np.log(values + 1e-9) - np.log1p(1e-3 - values)
            columns.append(values)
        rows = np.hstack(columns)
        if model.dtype.kind != "f":
            scale, zero = layout.quantization[position] if layout.quantization else (1, 0)
            limits = np.iinfo(model.dtype)
            rows = np.round(rows / scale + zero).clip(limits.min, limits.max)
        outputs.append(
            (rows.T if layout.anchors_last else rows).reshape(model.shape[1:]).astype(model.dtype)
        )
    return outputs


def _encoded(layout: Layout, boxes: Any, size: tuple[int, int]) -> Any:
    if layout.coding == "grid":  # neighbouring cells' boxes overlap by themselves
        return np.hstack([boxes[:, :2] % 1, 1 + boxes[:, 2:] % 1])
    low, high = np.hsplit(boxes / (size[::-1] * 2) if layout.fractions else boxes, 2)
    pairs = {
        "cxcywh": [(low + high) / 2, high - low],
        "xywh": [low, high - low],
        "xyxy": [low, high],
        "yxyx": [low[:, ::-1], high[:, ::-1]],
    }
    return np.hstack(pairs[layout.coding])
