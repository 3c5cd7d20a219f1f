"""Appends a recipe to a user's own model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from boxsieve.backends.inputs import check_classes
from boxsieve.backends.steps import Method
from boxsieve.boxes.detections import Detections
from boxsieve.errors import InputError
from boxsieve.export.check import Agreement, mismatch, run_trials
from boxsieve.export.graph import names_in
from boxsieve.export.head import Head, Tail, build_tail
from boxsieve.export.host import Host, listed
from boxsieve.export.runtime import Session, describe
from boxsieve.export.samples import draw_sample
from boxsieve.export.steps import check_exportable
from boxsieve.export.writing import Exported, Port, write_model
from boxsieve.heads import postprocess
from boxsieve.heads import as_layout
from boxsieve._core import PADDINGS
from boxsieve.heads.outputs import check_columns
from boxsieve.output import PathLike, check_output
from boxsieve.recipe import Recipe, Setting
from boxsieve.suppress.settings import checked_choice

_SCORE_THRESHOLD = Setting(0.0, "", name="score_threshold", limits=(0, 1))
_ANCHORS = (20, 300, 300, 900)
_INPUT_SIZE, _PICTURE_SIZES = (384, 512), ((301, 500), (455, 333))
_MOST_CLASSES_TRIED = 200
# A runtime may fuse and round a network's layers differently once its outputs feed other nodes.
_NETWORK_TOLERANCE = 1e-2


def append_recipe(
    model: PathLike,
    recipe: Recipe,
    path: PathLike,
    *,
    layout: str,
    score_threshold: float,
    multi_label: bool = False,
    padding: str | None = None,
    outputs: Sequence[str] = (),
    class_names: Mapping[int, str] | Sequence[str] | None = None,
    input_size: tuple[int, int] | None = None,
    inputs: Iterable[PathLike | None] = (),
) -> Exported:
    """Write a copy of an ONNX model that gives what ``postprocess`` would make of its output.

    Args:
        model: The model's file.
        recipe: What to append.
        path: The file to write.
        layout: As for ``postprocess``, like ``score_threshold`` and ``multi_label``.
        padding: With ``"centre"``, ``"corner"`` or ``"stretch"``, the copy also takes
            ``image_sizes``, and works in the original pictures' pixels. With ``"none"`` it works
            in the input's. A recipe that is fitted or looks at the picture needs one of the four.
        outputs: The name of the raw output, or of the boxes and the scores. By default the first.
        class_names: The name of each column of scores, to match the recipe's classes with. By
            default those in the model's metadata.
        input_size: A height and a width to try the model with, if it takes any. By default 640.
        inputs: Further files that must not be replaced.

    Raises:
        InputError: The model can't be read, its output doesn't fit the layout, a stage can't
            export, or the copy doesn't give the native result.
    """
    layout = checked_choice(layout, ("yolov5", "yolov8", "separate"), "layout")
    threshold = _SCORE_THRESHOLD.checked(score_threshold)
    check_exportable(recipe)
    padding = _checked_padding(padding, recipe)
    host = Host(Path(model))
    inputs = [*inputs, *host.files]
    check_output(path, inputs)

    feeds, given = _try(host, input_size)
    chosen = _raw_outputs(host, given, layout, outputs)
    raw = [given[name] for name in chosen]
    classes = _class_count(host, raw, layout, threshold)
    recipe = _for_columns(recipe, class_names or host.class_names(), classes, host.path)
    picture = host.picture_input()[0]
    batch = picture.shape[0] if len(picture.shape) == 4 else 1
    if len(raw[0]) != (batch if isinstance(batch, int) else 1):
        raise InputError(f"{host.path}: the first axis of {chosen[0]} is not that of the pictures")
    head = Head(layout, threshold, bool(multi_label), padding, classes, batch)

    joined, opset = host.modern()
    tail = build_tail(recipe, head, opset, names_in(joined.graph))
    session = Session(tail.model, "the recipe")
    agreement = _check_tail(session, tail, head, recipe)
    host.join(joined, tail, chosen)
    _check_joint(joined, session, tail, feeds, raw, host)
    details = {"layout": layout, "score_threshold": threshold, "multi_label": head.multi_label}
    describe(joined, "appended", recipe, **details, padding=padding)
    return write_model(joined, path, agreement, inputs)


def _checked_padding(padding: str | None, recipe: Recipe) -> str | None:
    if padding is not None:
        choices = (*PADDINGS, "none")
        padding = checked_choice("centre" if padding == "center" else padding, choices, "padding")
        return None if padding == "none" else padding
    for step in recipe.plan.steps:
        if step.uses_image or step.method in (Method.REFINE, Method.RESCORE):
            raise InputError(
                f"the stage {recipe.stages[step.stage].name} works in the original picture's "
                "pixels, so give the padding that fits a picture into the model's input: centre, "
                "corner, stretch, or none if pictures go in at their own size"
            )
    return None


def _try(host: Host, size: tuple[int, int] | None) -> tuple[dict[str, Any], dict[str, Any]]:
    if size is not None and not all(1 <= side <= 8192 for side in size):
        raise InputError(f"the input size must be from 1 to 8192 pixels, not {size}")
    feeds, session = host.sample_feeds(size), Session(host.model, host.path)
    try:
        return feeds, session(feeds)
    except InputError as error:
        tried = listed(_ports(feeds))
        raise InputError(
            f"{error}. It was given {tried}; does it need another input size?"
        ) from None


def _ports(arrays: Mapping[str, Any]) -> list[Port]:
    tensors = {name: each for name, each in arrays.items() if isinstance(each, np.ndarray)}
    return [Port(name, each.dtype.name, each.shape) for name, each in tensors.items()]


def _raw_outputs(
    host: Host, given: Mapping[str, Any], layout: str, named: Sequence[str]
) -> list[str]:
    ports, wanted = _ports(given), 2 if layout == "separate" else 1
    shapes = {port.name: port.shape for port in ports}
    chosen = list(named) or list(shapes)[:wanted]
    if len(set(chosen)) != wanted or len(chosen) != wanted or not set(chosen) <= set(shapes):
        asked = f", not {' and '.join(named)}" if named else ""
        raise InputError(
            f"{host.path}: the layout {layout} is {as_layout(layout).shapes}{asked}; "
            f"the model's outputs are {listed(ports)}"
        )
    if wanted == 2 and not named:
        chosen.sort(key=lambda name: (shapes[name][-1:] != (4,), "box" not in name.lower()))
    for name in chosen:
        if given[name].dtype.kind != "f":
            raise InputError(
                f"{host.path}: its output {name} is {given[name].dtype}; a recipe needs floats, "
                "so let the model dequantize it"
            )
    return chosen


def _class_count(host: Host, raw: Sequence[Any], layout: str, threshold: float) -> int:
    """Also refuses output that isn't of this layout."""
    try:
        postprocess(tuple(raw), layout=layout, score_threshold=threshold, recipe=Recipe([]))
    except ValueError as error:
        reason = str(error).removeprefix("picture 0: ")
        raise InputError(f"{host.path}: its output doesn't fit the layout: {reason}") from None
    return as_layout(layout).locate([each.shape for each in raw])[1]["classes"].channels


def _for_columns(recipe: Recipe, names: Any, classes: int, path: Path) -> Recipe:
    """The recipe with the model's columns as its class ids."""
    if names and len(names) != classes:
        raise InputError(
            f"{path}: there are {len(names)} class names, and the layout finds {classes} classes"
        )
    recipe = recipe.for_classes(names)
    try:
        advice = "Give the columns' names, so that the recipe's can be matched"
        check_columns(recipe, classes, advice)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    try:
        check_classes(recipe.plan, np.arange(classes))
    except ValueError as error:
        reason = "the model has " + str(error).partition(" is ")[2]
        raise InputError(f"{path}: {reason}") from None
    return recipe


def _check_tail(session: Session, tail: Tail, head: Head, recipe: Recipe) -> Agreement:
    """On drawn output, because a network finds little in a drawn picture."""
    count = 1 if head.batch == 1 else head.batch if isinstance(head.batch, int) else 2
    sizes = [_PICTURE_SIZES[n % 2] if head.padding else _INPUT_SIZE for n in range(count)]
    frame: dict[str, Any] = {
        "input_size": _INPUT_SIZE,
        "image_sizes": sizes,
        "padding": head.padding,
    }

    def trial(anchors: int, seed: int) -> Iterator[tuple[Detections, Detections]]:
        drawn = [_draw_output(head, anchors, seed * count + n) for n in range(count)]
        *raw, pictures = (np.stack(each) for each in zip(*drawn, strict=True))
        feeds = dict(zip(tail.raw, raw, strict=True)) | tail.feeds(_INPUT_SIZE, sizes, pictures)
        *columns, positions = session(feeds).values()
        native = postprocess(
            tuple(raw),
            layout=head.layout,
            score_threshold=head.score_threshold,
            recipe=recipe,
            multi_label=head.multi_label,
            images=[
                p[:h, :w] if head.padding else p for p, (h, w) in zip(pictures, sizes, strict=True)
            ],
            **(frame if head.padding else {}),
        )
        for position, expected in enumerate(native):
            yield Detections(*columns)[positions == position], expected

    return run_trials([partial(trial, anchors) for anchors in _ANCHORS])


def _draw_output(head: Head, anchors: int, seed: int) -> list[Any]:
    """One picture's raw arrays, then its pixels."""
    random = np.random.default_rng(seed)
    classes = random.permutation(head.classes)[:_MOST_CLASSES_TRIED].tolist()
    boxes, scores, labels, image = draw_sample(seed, anchors, classes, (512, 512))
    table, rows = np.zeros((anchors, head.classes), np.float32), np.arange(anchors)
    table[rows, np.roll(labels, 1)] = scores * random.random(anchors) ** 4
    table[rows, labels] = scores
    if head.layout == "separate":
        return [boxes, table, image]
    centred = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])
    if head.layout == "yolov8":
        return [np.hstack([centred, table]).T, image]
    return [np.hstack([centred, random.random((anchors, 1), np.float32) ** 0.2, table]), image]


def _check_joint(
    joined: onnx.ModelProto,
    alone: Session,
    tail: Tail,
    feeds: dict[str, Any],
    raw: Sequence[Any],
    host: Host,
) -> None:
    """The network must give what it gave, and the tail what it gives on its own."""
    picture, axes = host.picture_input()
    size = [feeds[picture.name].shape[axis] for axis in axes]
    pixels = np.random.default_rng(0).integers(0, 256, (len(raw[0]), *size, 3), np.uint8)
    feeds = feeds | tail.feeds(size, [size] * len(raw[0]), pixels)
    outputs = joined.graph.output
    outputs.extend(helper.make_empty_tensor_value_info(name) for name in tail.raw)
    given = Session(joined, f"{host.path} with the recipe")(feeds)
    del outputs[-len(tail.raw) :]
    for name, before in zip(tail.raw, raw, strict=True):
        if given[name].shape != before.shape or not np.allclose(
            given[name], before, _NETWORK_TOLERANCE, _NETWORK_TOLERANCE, equal_nan=True
        ):
            raise mismatch("the network's own output has changed")
    expected = alone(feeds | given)
    if not all(np.array_equal(given[name], each) for name, each in expected.items()):
        raise mismatch("the recipe gives another result inside the model than on its own")
