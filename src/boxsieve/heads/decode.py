"""Thresholding, decoding, a recipe and the way back to the picture, in one call."""

from collections.abc import Sequence
from typing import Any

from boxsieve import _core
from boxsieve.backends.inputs import check_classes, check_needs
from boxsieve.backends.options import thread_count
from boxsieve.boxes.arrays import device_of, to_device
from boxsieve.boxes.checks import image_array
from boxsieve.boxes.detections import Detections
from boxsieve.heads.layouts import LAYOUTS, check_columns, class_count, explain_refusal, head_arrays
from boxsieve.heads.letterbox import Frame, frames_of
from boxsieve.recipe import HardNMS, Recipe, Setting
from boxsieve.suppress.settings import checked_choice

_PLAIN_NMS = Recipe([HardNMS()])
_SCORE_THRESHOLD = Setting(0.0, "", name="score_threshold")


def postprocess(
    output: Any,
    *,
    layout: str,
    score_threshold: float,
    recipe: Recipe | None = None,
    multi_label: bool = False,
    input_size: Any = None,
    image_sizes: Any = None,
    padding: str = "centre",
    images: Sequence[Any] | None = None,
    threads: int | None = None,
) -> list[Detections]:
    """Turn a network's raw output into each picture's detections.

    Args:
        output: Arrays or tensors, with scores from 0 to 1 and boxes in the input's pixels.
        layout: ``"yolov5"`` is ``(B, N, 5 + C)``: centre, size, objectness and class scores, which
            are multiplied. ``"yolov8"`` is ``(B, 4 + C, N)``: centre, size and class scores.
            ``"separate"`` is a pair: ``(B, N, 4)`` corners and ``(B, N, C)`` scores.
        score_threshold: A candidate has a score above this. With a tuned recipe, use the value
            that its candidates were made with.
        recipe: By default hard NMS at 0.5. ``Recipe([])`` returns the candidates themselves.
            Its class ids must be the columns; ``for_classes`` renumbers them by name.
        multi_label: Make a candidate of every class that passes, not only of the best.
        input_size: The network's ``(height, width)``, or one number for a square.
        image_sizes: The original ``(height, width)``, of all pictures or of each. The recipe then
            sees boxes in those pixels, clipped to the picture, and none that lie wholly outside it.
        padding: How pictures were fitted: scaled and padded around the ``"centre"``, scaled into
            the top left ``"corner"``, or with a ``"stretch"``.
        images: The original pictures, for a recipe that looks at them.
        threads: By default ``get_threads()``.

    Returns:
        One entry for each picture. Labels are columns, from 0, and ``indices`` are anchors.

    Example:
        >>> output = [[[50, 52], [40, 40], [20, 20], [10, 10], [0.1, 0.2], [0.9, 0.8]]]
        >>> found = postprocess(output, layout="yolov8", score_threshold=0.25)[0]
        >>> found.boxes.tolist(), found.labels.tolist()
        ([[40.0, 35.0, 60.0, 45.0]], [1])
    """
    layout = checked_choice(layout, LAYOUTS, "layout")
    threshold = _SCORE_THRESHOLD.checked(score_threshold)
    recipe = _PLAIN_NMS if recipe is None else recipe
    if not isinstance(recipe, Recipe):
        raise ValueError(f"recipe must be Recipe.load(path) or Recipe([stages]), not {recipe!r}")
    plan = recipe.plan
    check_needs(plan, images, None, None)
    first, scores = head_arrays(output, layout)
    frames = frames_of(len(first), input_size, image_sizes, padding)
    classes = class_count(layout, (first if scores is None else scores).shape)
    try:
        check_columns(recipe, classes, "Pass recipe.for_classes(names), with each column's name")
    except ValueError as error:
        raise ValueError(f"output: {error}") from None
    pixels = () if images is None else _pixels(images, frames)
    results = _core.run_heads(
        plan.program,
        LAYOUTS.index(layout),
        first,
        scores,
        bool(multi_label),
        threshold,
        frames,
        pixels,
        thread_count(threads),
    )
    if isinstance(results, int):
        try:
            own_scores = None if scores is None else scores[results]
            check_classes(plan, explain_refusal(layout, first[results], own_scores, threshold))
            raise ValueError("its boxes are too large for their type")
        except ValueError as error:
            raise ValueError(f"picture {results}: {error}") from None
    device = device_of(output[0] if isinstance(output, list | tuple) else output)
    return [Detections(*to_device(result, device)) for result in results]


def _pixels(images: Sequence[Any], frames: list[Frame]) -> tuple[Any, ...]:
    if len(images) != len(frames):
        raise ValueError(f"images has {len(images)} entries for {len(frames)} pictures")
    pixels = tuple(image_array(image) for image in images)
    for position, (image, frame) in enumerate(zip(pixels, frames, strict=True)):
        if frame.width and image.shape[:2] != (frame.height, frame.width):
            raise ValueError(
                f"picture {position}: its image has the height and width {image.shape[:2]}, and "
                f"image_sizes says ({frame.height:g}, {frame.width:g})"
            )
    return pixels
