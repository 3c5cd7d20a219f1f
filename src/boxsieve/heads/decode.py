"""Thresholding, decoding, a recipe and the way back to the picture, in one call."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, get_args

import numpy as np

from boxsieve import _core
from boxsieve.backends.inputs import check_classes, check_needs
from boxsieve.backends.options import thread_count
from boxsieve.backends.steps import Plan
from boxsieve.boxes.arrays import device_of, uncompiled
from boxsieve.boxes.checks import image_array
from boxsieve.boxes.detections import Detections
from boxsieve.boxes.transfer import results_on, to_device
from boxsieve.errors import InputError
from boxsieve.heads.arrays import is_on_device, layout_outputs, likely_anchors, on_host
from boxsieve.heads.candidates import is_multi_label
from boxsieve.heads.layout import Layout, Span
from boxsieve.heads.masks import masks_of
from boxsieve.heads.named import LAYOUTS, LayoutLike, as_layout, named_layout
from boxsieve.heads.outputs import check_columns
from boxsieve.recipe import Recipe, Setting
from boxsieve.suppress.settings import checked_choice

MaskForm = Literal["dense", "rle", "coefficients"]

_MASK_FORMS = get_args(MaskForm)
_NO_STAGES = Recipe([])
_SCORE_THRESHOLD = Setting(0.0, "", name="score_threshold")
_WHOLE_NUMBERS = (1, 0)


@uncompiled
def postprocess(
    output: Any,
    *,
    layout: LayoutLike,
    score_threshold: float,
    recipe: Recipe | None = None,
    multi_label: bool | None = None,
    input_size: Any = None,
    image_sizes: Any = None,
    padding: str | None = None,
    scale_up: bool | None = None,
    fractions: bool | None = None,
    quantization: Any = None,
    masks: MaskForm = "dense",
    images: Sequence[Any] | None = None,
    threads: int | None = None,
    as_numpy: bool = False,
) -> list[Detections]:
    """Turn a network's raw output into each picture's detections.

    Options that are None take the layout's usual value.

    Args:
        output: An array or a tensor of any type and strides, a tuple of them, or all of a model's
            outputs by name.
        layout: A name such as ``"yolov5"``, ``"yolov8"``, ``"yolov8-obb"``, ``"yolov8-pose"``,
            ``"yolov8-seg"``, ``"yolox"``, ``"end2end"``, ``"detr"`` or ``"separate"``; a
            ``heads.Layout``; or its JSON file.
        score_threshold: A candidate has a score above this.
        recipe: By default hard NMS at 0.5, or none if the model needs none. ``Recipe([])`` returns
            the candidates. Its class ids must be the columns, unless the layout has their names;
            ``for_classes`` renumbers them.
        multi_label: Make a candidate of every class that passes, not only of the best. A tuned
            recipe knows how its candidates were made.
        input_size: The network's ``(height, width)``, or one number for a square. A ``Layout`` or
            a file knows its own.
        image_sizes: The original ``(height, width)``, of all pictures or of each. The recipe then
            sees boxes in those pixels, clipped to the picture, and none that lie wholly outside it.
        padding: How pictures were fitted: scaled and padded around the ``"centre"``, scaled into
            the top left ``"corner"``, or with a ``"stretch"``.
        scale_up: Whether small pictures were enlarged.
        fractions: Boxes are fractions of the input, as TFLite gives them, and not its pixels.
        quantization: ``(scale, zero_point)`` of integer outputs, for all or for each.
        masks: Masks come as ``(K, H, W)`` flags, as run lengths (``"rle"``), or not at all but
            for their ``"coefficients"``, which needs no prototypes.
        images: The original pictures, for a recipe that looks at them.
        threads: By default ``get_threads()``.
        as_numpy: Return arrays also for tensors, which saves the copy back to a GPU.

    Returns:
        One entry for each picture. Labels are columns, from 0, and ``indices`` are anchors. Rotated
        boxes and masks are in ``shapes``, and ``columns["keypoints"]`` is ``(K, points, 2 or 3)``.

    Raises:
        InputError: The output can't be boxes in that layout.

    Example:
        >>> output = [[[50, 52], [40, 40], [20, 20], [10, 10], [0.1, 0.2], [0.9, 0.8]]]
        >>> found = postprocess(output, layout="yolov8", score_threshold=0.25)[0]
        >>> found.boxes.tolist(), found.labels.tolist()
        ([[40.0, 35.0, 60.0, 45.0]], [1])
    """
    is_named = named_layout(layout) is not None
    layout = _with_options(as_layout(layout), padding, scale_up, fractions, quantization)
    threshold = _SCORE_THRESHOLD.checked(score_threshold)
    masks = checked_choice(masks, _MASK_FORMS, "masks")  # type: ignore[assignment]
    recipe = layout.recipe if recipe is None else recipe
    if not isinstance(recipe, Recipe):
        raise InputError(f"recipe must be Recipe.load(path) or Recipe([stages]), not {recipe!r}")
    has_names = layout.names and recipe.class_names and recipe.listed_classes
    if has_names and recipe.class_names != dict(enumerate(layout.names)):
        recipe = _for_columns(recipe, layout)
    on_masks = recipe.geometry == layout.geometry == "mask"
    geometry = "rotated" if layout.geometry == "rotated" else "upright"
    plan = (_NO_STAGES if on_masks else recipe)._plan(geometry, True)
    check_needs(plan, images, None, None)

    paints = layout.geometry == "mask" and (on_masks or masks != "coefficients")
    if layout.geometry == "mask" and hasattr(output, "shape"):
        output = (output, _absent_prototypes(output, layout, paints))
    outputs = layout_outputs(output, layout)
    tables = outputs[: len(layout.tables)]
    anchors, spans = _located(layout, tuple(each.shape for each in tables), recipe)
    frames = _letterboxes(layout, is_named, len(tables[0]), input_size, image_sizes, paints)
    pixels = () if images is None else _pixels(images, frames)

    numbers = None
    if anchors and frames and layout.activation != "softmax" and all(map(is_on_device, tables)):
        tables, numbers = likely_anchors(tables, layout, spans, threshold)
    arrays = tuple(map(on_host, tables))
    scales = layout.quantization or (_WHOLE_NUMBERS,) * len(outputs)
    multi = is_multi_label(multi_label, recipe, layout)
    head = layout.core, arrays, scales, frames, pixels, threshold, multi
    work = _needs_doubles(layout, arrays), thread_count(threads)
    results = _run(plan, layout, *head, *work, numbers, anchors)

    found = [_detections(result, layout) for result in results]
    for picture, frame in enumerate(frames if paints else ()):
        image = pixels[picture] if pixels else None
        source = outputs[-1][picture], frame, scales[-1]
        if on_masks:
            found[picture] = _suppressed_masks(found[picture], source, recipe, image)
        if masks != "coefficients":
            found[picture] = _with_masks(found[picture], source, masks)
    device = None if as_numpy else device_of(outputs[0])
    return found if device is None else _on_device(found, device)


def layouts_that_fit(output: Any, input_size: Any = None) -> list[Layout]:
    """The named layouts that don't refuse this output."""
    fitting = []
    for layout in LAYOUTS.values():
        with suppress(InputError):
            postprocess(
                output,
                layout=layout,
                score_threshold=0.001,
                recipe=_NO_STAGES,
                input_size=input_size,
                image_sizes=input_size,
                masks="coefficients",
            )
            fitting.append(layout)
    return fitting


def _with_options(layout: Layout, *options: Any) -> Layout:
    padding, scale_up, fractions, quantization = options
    if padding is not None:
        padding = checked_choice(
            "centre" if padding == "center" else padding, _core.PADDINGS, "padding"
        )
    if quantization is not None:
        try:
            pairs = np.asarray(quantization, float).reshape(-1, 2).tolist()
        except (TypeError, ValueError):
            raise InputError(
                f"quantization must be (scale, zero_point), not {options[3]!r}"
            ) from None
        quantization = tuple(map(tuple, pairs * len(layout.outputs) if len(pairs) == 1 else pairs))
    return _replaced(layout, padding, scale_up, fractions, quantization)


@lru_cache(maxsize=64)
def _replaced(layout: Layout, *options: Any) -> Layout:
    pairs = zip(("padding", "scale_up", "fractions", "quantization"), options, strict=True)
    return layout.replace(**{name: value for name, value in pairs if value is not None})


@lru_cache(maxsize=64)
def _for_columns(recipe: Recipe, layout: Layout) -> Recipe:
    return recipe.for_classes(layout.names)


@lru_cache(maxsize=64)
def _spans(layout: Layout, shapes: tuple[Any, ...]) -> tuple[int, Mapping[str, Span]]:
    return layout.locate(shapes)


def _located(
    layout: Layout, shapes: tuple[Any, ...], recipe: Recipe
) -> tuple[int, Mapping[str, Span]]:
    anchors, spans = _spans(layout, shapes)
    advice = "Pass recipe.for_classes(names), with each column's name"
    try:
        check_columns(recipe, layout.class_count(spans), advice)
    except InputError as error:
        raise InputError(f"output: {error}") from None
    return anchors, spans


def _absent_prototypes(output: Any, layout: Layout, needed: bool) -> Any:
    if needed:
        raise InputError(
            f'the layout {layout.name!r} is {layout.shapes}; pass both, or masks="coefficients"'
        )
    return np.empty((len(output), layout.coefficient_count, 0, 0), np.float32)


def _letterboxes(
    layout: Layout, is_named: bool, pictures: int, input_size: Any, image_sizes: Any, paints: bool
) -> list[Any]:
    """A name's usual size isn't assumed, as models are exported at any."""
    preparation = layout.preparation
    needs_size = paints or layout.coding == "grid"
    # Stretched fractions are the same at any size.
    is_size_free = layout.fractions and preparation.padding == "stretch" and not needs_size
    if input_size is None:
        is_half_given = image_sizes is not None and is_named and not is_size_free
    else:
        has_use = needs_size or layout.fractions or layout.has("prototypes")
        is_half_given = image_sizes is None and not has_use
    if is_half_given:
        raise InputError("to undo the letterboxing, give both input_size and image_sizes")
    if input_size is None and needs_size and not is_named:
        input_size = preparation.size
    if paints and input_size is None and image_sizes is None:
        raise InputError("masks need the network's input_size")
    return preparation.letterboxes(pictures, input_size, image_sizes)


def _pixels(images: Sequence[Any], frames: list[Any]) -> tuple[Any, ...]:
    if len(images) != len(frames):
        raise InputError(f"images has {len(images)} entries for {len(frames)} pictures")
    pixels = tuple(image_array(image) for image in images)
    for position, (image, (*_, height, width)) in enumerate(zip(pixels, frames, strict=True)):
        if width and image.shape[:2] != (height, width):
            raise InputError(
                f"picture {position}: its image has the height and width {image.shape[:2]}, and "
                f"image_sizes says ({height:g}, {width:g})"
            )
    return pixels


def _needs_doubles(layout: Layout, arrays: Sequence[Any]) -> bool:
    """As everywhere, plain integers are worked on in float64; labels don't count."""
    for contents, array in zip(layout.tables, arrays, strict=True):
        is_wide = array.itemsize == 8 if array.dtype.kind == "f" else not layout.quantization
        if is_wide and contents != ("label",):
            return True
    return False


def _run(plan: Plan, layout: Layout, *arguments: Any) -> list[Any]:
    def results_of(program: _core.Program) -> Any:
        try:
            return _core.run_heads(program, *arguments)
        except ValueError as error:
            raise InputError(f"{error}. The layout {layout.name!r} is {layout.shapes}") from None

    if isinstance(results := results_of(plan.program), list):
        return results
    candidates = results_of(_NO_STAGES._plan(plan.geometry, True).program)
    try:
        if isinstance(candidates, list):
            check_classes(plan, candidates[results][2])
        raise ValueError("its boxes are too large for their type")
    except ValueError as error:
        raise InputError(f"picture {results}: {error}") from None


def _detections(result: tuple[Any, ...], layout: Layout) -> Detections:
    boxes, scores, labels, anchors, rotated, keypoints, coefficients = result
    columns = {}
    if keypoints is not None:
        columns["keypoints"] = keypoints.reshape(-1, *layout.keypoint_shape)
    if coefficients is not None:
        columns["coefficients"] = coefficients.reshape(-1, layout.coefficient_count)
    return Detections(boxes, scores, labels, anchors, rotated, columns)


def _with_masks(found: Detections, source: tuple[Any, ...], form: Any) -> Detections:
    prototypes, frame, quantization = source
    columns = dict(found.columns)
    masks = masks_of(
        prototypes, columns.pop("coefficients"), found.boxes, frame, form, quantization
    )
    return replace(found, shapes=masks, columns=columns)


def _suppressed_masks(
    candidates: Detections, source: tuple[Any, ...], recipe: Recipe, image: Any
) -> Detections:
    """A recipe that compares masks needs every candidate's. Ties go to the first anchor."""
    candidates = candidates[np.lexsort((candidates.labels, candidates.indices))]
    masks, (*_, height, width) = _with_masks(candidates, source, "rle").shapes, source[1]
    size = (height, width) if width else None
    kept = recipe(masks, candidates.scores, candidates.labels, image, image_size=size)
    return replace(candidates[kept.indices], scores=kept.scores)


def _on_device(found: list[Detections], device: Any) -> list[Detections]:
    rows = [(f.boxes, f.scores, f.labels, f.indices, *f.columns.values()) for f in found]
    results = []
    for each, moved in zip(found, results_on(device, rows), strict=True):
        boxes, scores, labels, indices, *further = moved
        shapes = to_device(each.shapes, device) if type(each.shapes) is np.ndarray else each.shapes
        columns = dict(zip(each.columns, further, strict=True))
        results.append(Detections(boxes, scores, labels, indices, shapes, columns))
    return results
