"""Appends a recipe to a user's own model."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from boxsieve.backends.inputs import check_classes
from boxsieve.backends.steps import Method
from boxsieve.errors import InputError
from boxsieve.export.check import mismatch
from boxsieve.export.graph import Graph
from boxsieve.export.head import Head
from boxsieve.export.host import Host
from boxsieve.export.protos import names_in
from boxsieve.export.runtime import Session, describe
from boxsieve.export.steps import check_exportable
from boxsieve.export.tail import Pixels, Tail, build_tail
from boxsieve.export.tail_check import check_layout, check_tail
from boxsieve.export.writing import Exported, write_model
from boxsieve.heads import Layout, Port
from boxsieve.heads.candidates import candidate_threshold, is_multi_label
from boxsieve.heads.named import LayoutLike, named_layout
from boxsieve.heads.outputs import check_columns
from boxsieve.output import PathLike, check_output
from boxsieve.recipe import Recipe

# These names stand for many models' outputs, so they say nothing sure of the padding.
_GENERIC_LAYOUTS = ("yolov5", "yolov8", "separate", "end2end")
# A runtime may fuse and round a network's layers differently once its outputs feed other nodes.
_NETWORK_TOLERANCE = 1e-2


def append_recipe(
    model: PathLike,
    recipe: Recipe | None,
    path: PathLike,
    *,
    layout: LayoutLike | None = None,
    score_threshold: float | None = None,
    multi_label: bool | None = None,
    padding: str | None = None,
    outputs: Sequence[str] = (),
    class_names: Mapping[int, str] | Sequence[str] | None = None,
    input_size: tuple[int, int] | None = None,
    whole_ranking: bool = False,
    static: int | None = None,
    inputs: Iterable[PathLike | None] = (),
    **overrides: Any,
) -> Exported:
    """Write a copy of an ONNX model that gives what ``postprocess`` would make of its output.

    Args:
        model: The model's file.
        recipe: What to append. None is the layout's usual NMS.
        path: The file to write.
        layout: As for ``postprocess``, like ``multi_label``. By default as the metadata says.
        score_threshold: Candidates score above this. By default as the recipe was tuned, or 0.001.
        padding: With ``"centre"``, ``"corner"`` or ``"stretch"``, the copy also takes
            ``image_sizes``, and works in the original pictures' pixels. With ``"none"`` it works
            in the input's. It does that by default too, unless ``layout`` is a ``Layout`` or a
            file, or the recipe is tuned or looks at the picture.
        outputs: The names of the raw outputs, where their shapes don't tell.
        class_names: The name of each column of scores, to match the recipe's classes with. By
            default those in the model's metadata.
        input_size: A height and a width to try the model with, if it takes any.
        whole_ranking: Add no cut at the recipe's operating thresholds.
        static: Write constant shapes, for this many candidates of a picture, the best.
        inputs: Further files that must not be replaced.
        overrides: Other fields of the layout or its preparation, such as ``fractions``.

    Raises:
        InputError: The model can't be read, its output doesn't fit the layout, a stage can't
            export, or the copy doesn't give the native result.
    """
    host = Host(Path(model))
    inputs = [*inputs, *host.files]
    check_output(path, inputs)
    options = {"size": input_size, "output_names": tuple(outputs)} | overrides
    options["padding"] = None if padding == "none" else padding
    complete = host.layout(layout, class_names, **options)
    recipe = complete.recipe if recipe is None else recipe
    threshold = candidate_threshold(score_threshold, recipe)
    pixels = _pixels(padding, recipe, layout)

    feeds, size, given = host.tried(complete.preparation.size)
    raw = [given[name] for name in complete.output_names]
    tables = [each.astype("f4") if each.dtype.kind == "f" else each for each in raw]
    tables = tables[: len(complete.tables)]
    batch = len(raw[0]) if static else host.batch
    try:
        _check_types(complete, tables, host.batch)
        check_layout(complete, raw, size, threshold)
        spans = complete.locate([each.shape for each in tables])[1]
        head = Head(complete, spans, threshold, is_multi_label(multi_label, recipe, complete))
        recipe = _for_head(recipe if whole_ranking else recipe.cut(), head)
    except InputError as error:
        raise InputError(f"{host.path}: {error}") from None
    check_exportable(recipe, static)

    joined, opset = host.modern(feeds if static else None)
    graph = Graph(opset, names_in(joined.graph), static)
    ports = [_port(complete, each, batch, static) for each in tables]
    tail = build_tail(graph, recipe, head, pixels, ports, size if static else host.sides)
    session = Session(tail.model, "the recipe")
    like = [each.repeat(1 if isinstance(batch, int) else 2, axis=0) for each in tables]
    agreement = check_tail(session, tail, recipe, pixels, like, size, static)
    host.join(joined, tail, complete.output_names[: len(tables)])
    _check_joint(joined, session, tail, feeds, tables, size, host.path)
    describe(
        joined,
        "appended",
        recipe,
        layout=complete.name,
        model=complete.to_dict(),
        score_threshold=threshold,
        multi_label=head.multi_label,
        padding=complete.preparation.padding if pixels == "picture" else None,
        static=static,
    )
    return write_model(joined, path, agreement, inputs)


def _pixels(padding: str | None, recipe: Recipe, layout: LayoutLike | None) -> Pixels:
    named = None if layout is None else named_layout(layout)
    if padding is not None or (layout is not None and named is None):
        return "same" if padding == "none" else "picture"
    fitted = (Method.REFINE, Method.RESCORE)
    needy = [step.stage for step in recipe.plan.steps if step.uses_image or step.method in fitted]
    if (needy or recipe.tuned_on) and (named is None or named.name not in _GENERIC_LAYOUTS):
        return "picture"
    if needy:
        raise InputError(
            f"the stage {(recipe.stages + recipe.baseline)[needy[0]].name} works in the original "
            "picture's pixels, so give the padding that fits a picture into the model's input: "
            "centre, corner, stretch, or none if pictures go in at their own size"
        )
    return "input"


def _check_types(layout: Layout, tables: Sequence[Any], batch: int | str) -> None:
    for name, contents, table in zip(layout.output_names, layout.tables, tables, strict=False):
        if table.shape[:1] != (batch if isinstance(batch, int) else 1,):
            raise InputError(f"the first axis of {name} is not that of the pictures")
        if table.dtype.kind != "f" and not layout.quantization and contents != ("label",):
            raise InputError(
                f"its output {name} is {table.dtype}; a recipe needs floats, so let the model "
                "dequantize it, or give its quantization in a layout file"
            )


def _for_head(recipe: Recipe, head: Head) -> Recipe:
    """The recipe for the head's boxes, with its columns as class ids."""
    if recipe.geometry != "mask":
        geometry = recipe._plan("rotated" if "angle" in head.spans else "upright", True).geometry
        recipe = recipe.replace(geometry=geometry).for_classes(head.layout.names)
    classes = head.layout.class_count(head.spans)
    check_columns(recipe, classes, "Give the columns' names, so that the recipe's can be matched")
    try:
        check_classes(recipe.plan, np.arange(classes or 0))
    except ValueError as error:
        raise InputError("the model has " + str(error).partition(" is ")[2]) from None
    return recipe


def _port(layout: Layout, table: Any, batch: int | str, static: int | None) -> Port:
    shape = [batch, *table.shape[1:]]
    if not static:
        shape[-1 if layout.anchors_last else 1] = "anchors"
    return Port("raw", table.dtype.name, tuple(shape))


def _check_joint(
    joined: onnx.ModelProto,
    alone: Session,
    tail: Tail,
    feeds: dict[str, Any],
    tables: Sequence[Any],
    size: tuple[int, int],
    path: Path,
) -> None:
    """The network must give what it gave, and the tail what it gives on its own."""
    count = len(tables[0])
    pixels = np.random.default_rng(0).integers(0, 256, (count, *size, 3), np.uint8)
    feeds = feeds | tail.feeds(size, [size] * count, pixels)
    outputs = joined.graph.output
    outputs.extend(helper.make_empty_tensor_value_info(name) for name in tail.raw)
    given = Session(joined, f"{path} with the recipe")(feeds)
    del outputs[-len(tail.raw) :]
    for name, before in zip(tail.raw, tables, strict=True):
        if given[name].shape != before.shape or not np.allclose(
            given[name], before, _NETWORK_TOLERANCE, _NETWORK_TOLERANCE, equal_nan=True
        ):
            raise mismatch("the network's own output has changed")
    expected = alone(feeds | given)
    if not all(np.array_equal(given[name], each) for name, each in expected.items()):
        raise mismatch("the recipe gives another result inside the model than on its own")
