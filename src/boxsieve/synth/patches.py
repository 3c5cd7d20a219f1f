"""New examples from parts of others: close-ups, and blends of two targets."""

import math
from dataclasses import replace

import cv2
import numpy as np

from boxsieve.synth.canvas import warp
from boxsieve.synth.sources import Example, Points

_BLEND_MARGIN = 0.6  # of the target's side


def close_up(
    example: Example, focus: Points, size: Points, margin: float
) -> tuple[Example, Points]:
    """The part round ``focus``, which fades out across the margin, and the focus within it."""
    extent = np.array(example.pixels.shape[1::-1])
    reach = size / 2 + max(margin, 2.0)
    start = np.floor(focus - reach).astype(int).clip(0, extent - 1)
    end = np.ceil(focus + reach).astype(int).clip(start + 1, extent)
    ramps = [
        (reach[axis] - np.abs(np.arange(start[axis], end[axis]) + 0.5 - focus[axis]))
        / (0.8 * max(margin, 2.0))
        for axis in (1, 0)
    ]
    rows, columns = (ramp.clip(0, 1).astype(np.float32) for ramp in ramps)
    fade = cv2.convertScaleAbs(np.outer(rows, columns), alpha=255)
    window = np.s_[start[1] : end[1], start[0] : end[0]]
    pixels = cv2.multiply(example.pixels[window], cv2.merge([fade] * 3), scale=1 / 255)

    boxes = example.boxes
    solid = np.concatenate([focus - reach + 0.4 * margin, focus + reach - 0.4 * margin])
    inside = (boxes[:, :2] >= solid[:2]).all(axis=1) & (boxes[:, 2:] <= solid[2:]).all(axis=1)
    shown = np.flatnonzero((boxes[:, 2:] > start).all(axis=1) & (boxes[:, :2] < end).all(axis=1))
    part = Example(
        pixels,
        cv2.multiply(example.alpha[window], fade, scale=1 / 255),
        example.scale,
        boxes[shown] - np.tile(start, 2),
        example.labels[shown],
        (example.ignore | ~inside)[shown],
        [example.outlines[row] - start for row in shown.tolist()],
    )
    return part, focus - start


def blend(
    example: Example, box: Points, other: Example, other_box: Points, signs: Points, weight: float
) -> Example:
    """Lay another target over the one in ``box``, box on box, and mirrored where ``signs`` is -1.

    The example keeps its outline, so its labels stay true.
    """
    size, other_size = box[2:] - box[:2], other_box[2:] - other_box[:2]
    margin = _BLEND_MARGIN * math.sqrt(other_size.prod())
    other, focus = close_up(other, other_box[:2] + other_size / 2, other_size, margin)
    factors, centre = signs * size / other_size, box[:2] + size / 2
    reach = size / 2 + margin * np.abs(factors)
    extent = np.array(example.pixels.shape[1::-1])
    start = np.floor(centre - reach).astype(int).clip(0, extent - 1)
    end = np.ceil(centre + reach).astype(int).clip(start + 1, extent)
    matrix = np.column_stack([np.diag(factors), centre - factors * focus])
    patch, cover = (warp(each, matrix, start, end - start) for each in (other.pixels, other.alpha))
    window, pixels = np.s_[start[1] : end[1], start[0] : end[0]], example.pixels.copy()
    hidden = cv2.multiply(pixels[window], cv2.merge([cover] * 3), scale=weight / 255)
    shown = cv2.multiply(patch, cv2.merge([example.alpha[window]] * 3), scale=weight / 255)
    pixels[window] = cv2.add(cv2.subtract(pixels[window], hidden), shown)
    return replace(example, pixels=pixels)
