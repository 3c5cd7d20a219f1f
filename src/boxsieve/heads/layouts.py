"""The layouts of raw output, and what is wrong when one doesn't fit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.arrays import plain, to_numpy, working_type
from boxsieve.boxes.checks import CERTAIN, MOST_BOXES, checked_boxes, first_row
from boxsieve.recipe import Recipe

# The core numbers them in this order.
LAYOUTS = ("yolov5", "yolov8", "separate")
SHAPES = {
    "yolov5": "one array (B, N, 5 + C)",
    "yolov8": "one array (B, 4 + C, N)",
    "separate": "a pair of boxes (B, N, 4) and scores (B, N, C)",
}


def head_arrays(output: Any, layout: str) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """The output as plain arrays: the one that has the boxes, and separate scores if any."""
    # Models return tuples, and nested lists are one array.
    several = isinstance(output, list | tuple) and (
        layout == "separate" or any(getattr(each, "ndim", 0) >= 3 for each in output)
    )
    if several and len(output) > 1 and layout != "separate":
        raise ValueError(
            f"the layout {layout!r} is {SHAPES[layout]}; pass the first of the outputs"
        )
    arrays = [to_numpy(each, "output") for each in (output if several else [output])]
    shapes = [array.shape for array in arrays]
    if not _fits(shapes, layout):
        found = " and ".join(map(str, shapes)) or "nothing"
        raise ValueError(f"the layout {layout!r} is {SHAPES[layout]}, not {found}")
    if max(shapes[-1][1:]) > MOST_BOXES // 32:
        raise ValueError(f"output of shape {shapes[-1]} is too large")
    dtype = working_type(*arrays)
    return plain(arrays[0], dtype), plain(arrays[1], dtype) if layout == "separate" else None


def class_count(layout: str, shape: tuple[int, ...]) -> int:
    """From the shape of the array that has the scores."""
    return int({"yolov5": shape[2] - 5, "yolov8": shape[1] - 4, "separate": shape[2]}[layout])


def check_columns(recipe: Recipe, classes: int, advice: str) -> None:
    """Refuse settings for class ids that can't be the output's columns, as ids from 1 aren't."""
    listed = recipe.listed_classes
    if listed and (listed[0] < 0 or listed[-1] >= classes):
        stranger = next(label for label in listed if not 0 <= label < classes)
        raise ValueError(
            f"its classes are the columns 0 to {classes - 1}, and the recipe has the class "
            f"{stranger}. {advice}"
        )


def explain_refusal(
    layout: str, output: NDArray[Any], scores: NDArray[Any] | None, threshold: float
) -> NDArray[np.int64]:
    """Raise the error in one picture's output; if it has none, return its candidates' classes."""
    rows = output.T if layout == "yolov8" else output
    scores = rows[:, 4:] if scores is None else scores
    improbable = ~((scores >= 0) & (scores <= CERTAIN))
    if improbable.any():
        row = first_row(improbable)
        raise ValueError(
            f"anchor {row} has the score {scores[row][improbable[row]][0]:g}, which is not from 0 "
            f"to 1. Apply a sigmoid to logits, cut off mask or keypoint channels, and check that "
            f"the output is {SHAPES[layout]}"
        )
    if layout == "yolov5":
        scores = scores[:, 1:] * scores[:, :1]
    passing = scores > threshold
    boxes = np.where(passing.any(axis=1, keepdims=True), rows[:, :4], 0)
    if layout != "separate":
        if (negative := boxes[:, 2:] < 0).any():
            raise ValueError(f"anchor {first_row(negative)} has a negative width or height")
        boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    checked_boxes(boxes)
    return np.nonzero(passing)[1]


def _fits(shapes: list[tuple[int, ...]], layout: str) -> bool:
    if len(shapes) != (2 if layout == "separate" else 1) or any(len(each) != 3 for each in shapes):
        return False
    if layout == "separate":
        return shapes[0] == (*shapes[1][:2], 4) and shapes[1][2] > 0
    return shapes[0][2] > 5 if layout == "yolov5" else shapes[0][1] > 4
