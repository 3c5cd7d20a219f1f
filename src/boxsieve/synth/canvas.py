"""A picture being pasted together, which keeps track of what is left of each target."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from boxsieve.synth.sources import OPAQUE, Example, Pixels, Points, shrink

MIN_VISIBLE = 0.6  # a target of which less can be seen loses its label
_MIN_TRACE = 0.15  # and with less than this, it counts as background
_MIN_SIDE = 2.0
_ALIASING_BELOW = 0.5


@dataclass(frozen=True, eq=False)
class Sample:
    """A finished picture.

    Attributes:
        pixels: ``(side, side, 3)`` RGB.
        boxes: ``(N, 4)`` as ``x1, y1, x2, y2``.
        labels: ``(N,)`` class ids.
        unsure: ``(M, 4)``, the remains of targets that lost their label, and ignore regions.
    """

    pixels: NDArray[np.uint8]
    boxes: NDArray[np.float64]
    labels: NDArray[np.int64]
    unsure: NDArray[np.float64]


@dataclass(frozen=True, slots=True, eq=False)
class Light:
    """A colour becomes ``gain × (mix @ colour) + offset``.

    It is then brought to the brightness of what it covers, by a factor of at most ``matching``.
    """

    mix: NDArray[np.float64]
    gain: float = 1.0
    offset: float = 0.0
    matching: float = 1.0


@dataclass(frozen=True, slots=True)
class _Target:
    paste: int
    label: int
    ignore: bool
    box: tuple[float, ...]
    share: float  # how much of its box is in the picture
    pixels: int  # how many pixels of that its paste covered


class Canvas:
    def __init__(self, background: Pixels) -> None:
        self.pixels = background
        self._side = len(background)
        self._owner = np.zeros(background.shape[:2], np.uint8)  # the paste on top at each pixel
        self._pastes = 0
        self._targets: list[_Target] = []

    def paste(self, example: Example, matrix: Points, light: Light) -> None:
        """Paste where the 2 × 3 ``matrix`` takes the example's corners."""
        rows, columns = self._slices(_extent(example, matrix))
        region = self.pixels[rows, columns]
        if not region.size:
            return
        origin, size = (columns.start, rows.start), region.shape[1::-1]
        patch, alpha = (
            warp(each, matrix, origin, size) for each in (example.pixels, example.alpha)
        )
        cover = cv2.cvtColor(alpha, cv2.COLOR_GRAY2RGB)
        cv2.transform(patch, light.mix, dst=patch)
        cv2.addWeighted(patch, light.gain, cover, light.offset / 255, 0, dst=patch)
        if light.matching > 1:
            covered = sum(cv2.mean(cv2.multiply(region, cover, scale=1 / 255)))
            factor = covered / max(sum(cv2.mean(patch)), 1e-6)
            factor = min(max(factor, 1 / light.matching), light.matching)
            cv2.min(cv2.convertScaleAbs(patch, alpha=factor), cover, dst=patch)
        cv2.multiply(region, cv2.bitwise_not(cover, dst=cover), dst=cover, scale=1 / 255)
        cv2.add(cover, patch, dst=region)
        self._pastes += 1
        # Later pastes have higher numbers, so the larger number is the one on top.
        mine = cv2.threshold(alpha, OPAQUE - 1, self._pastes, cv2.THRESH_BINARY)[1]
        cv2.max(self._owner[rows, columns], mine, dst=self._owner[rows, columns])
        self._add_targets(example, matrix)

    def would_touch_target(self, example: Example, matrix: Points) -> bool:
        left, top, right, bottom = _extent(example, matrix)
        boxes = (target.box for target in self._targets)
        return any(b[0] < right and b[2] > left and b[1] < bottom and b[3] > top for b in boxes)

    def finish(self, pixels: Pixels) -> Sample:
        """The labels of what can still be seen, with the final ``pixels``."""
        boxes, labels, unsure = [], [], []
        for target in self._targets:
            rows, columns = self._slices(target.box)
            left = (self._owner[rows, columns] == target.paste).view(np.uint8)
            share = target.share * np.count_nonzero(left) / target.pixels
            if share < _MIN_TRACE:
                continue
            box = np.array(target.box)
            if share < 1:
                x, y, width, height = cv2.boundingRect(left)
                start = np.array([columns.start + x, rows.start + y])
                box = box.clip(np.tile(start, 2), np.tile(start + np.array([width, height]), 2))
            if target.ignore or share < MIN_VISIBLE or min(box[2:] - box[:2]) < _MIN_SIDE:
                unsure.append(box)
            else:
                boxes.append(box)
                labels.append(target.label)
        return Sample(
            pixels,
            np.reshape(boxes, (-1, 4)),
            np.array(labels, np.int64),
            np.reshape(unsure, (-1, 4)),
        )

    def _add_targets(self, example: Example, matrix: Points) -> None:
        for outline, label, ignore in zip(
            example.outlines, example.labels.tolist(), example.ignore.tolist(), strict=True
        ):
            whole = _bounds(outline, matrix)
            box = tuple(min(max(value, 0.0), self._side) for value in whole)
            covered = int(np.count_nonzero(self._owner[self._slices(box)] == self._pastes))
            if covered and _area(box):
                share = 1.0 if ignore else _area(box) / _area(whole)
                self._targets.append(_Target(self._pastes, label, ignore, box, share, covered))

    def _slices(self, box: tuple[float, ...]) -> tuple[slice, slice]:
        left, top, right, bottom = (min(max(value, 0), self._side) for value in box)
        return slice(math.floor(top), math.ceil(bottom)), slice(math.floor(left), math.ceil(right))


def warp(pixels: Pixels, matrix: Points, origin: Any, size: Any) -> Pixels:
    """The window of ``size`` at ``origin``, once the 2 × 3 ``matrix`` has moved the pixels."""
    linear, shift = matrix[:, :2], matrix[:, 2] - origin
    zoom = math.sqrt(abs(linear[0, 0] * linear[1, 1] - linear[0, 1] * linear[1, 0]))
    if zoom < _ALIASING_BELOW:
        pixels, factors = shrink(pixels, 1.5 * zoom)
        linear = linear / factors
    # Boxes measure from pixels' corners, and OpenCV from their centres.
    centred = np.column_stack([linear, shift + linear.sum(axis=1) / 2 - 0.5])
    return cv2.warpAffine(pixels, centred, size, flags=cv2.INTER_LINEAR)


def _extent(example: Example, matrix: Points) -> tuple[float, ...]:
    height, width = example.pixels.shape[:2]
    return _bounds(np.array([[0, 0], [width, 0], [0, height], [width, height]]), matrix)


def _bounds(points: NDArray[Any], matrix: Points) -> tuple[float, ...]:
    xs, ys = (matrix[:, :2] @ points.T + matrix[:, 2:]).tolist()
    return min(xs), min(ys), max(xs), max(ys)


def _area(box: tuple[float, ...]) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])
