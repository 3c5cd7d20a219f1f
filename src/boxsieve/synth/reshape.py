"""Targets of new shapes and sizes, in the very place where a photograph shows one.

Zooming changes a target's surroundings with it. Here they stay: the target is painted out with a
patch from nearby, and an altered one is put back.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from boxsieve.synth.sources import Example, Pixels, Points

_MARGIN = 0.3  # of the target's side
_SEARCHED = 4  # windows to each side
_MATCHED_SIDE = 32  # pixels, to which a window is reduced for the search
_DRAWN, _TRIMMED, _SHRUNK, _FADED = 0.4, 0.45, 0.55, 0.55  # shares of the targets that allow it
_SMALLEST, _SMALLEST_SIDE = 0.25, 7.0  # as a factor, and in pixels
_MOST_STRETCH = 2.0
_CORE = 0.6  # of a box's sides
_ROUGHER = 1.5  # than the background, for a core to count as the target's own texture


def can_reshape(example: Example, row: int) -> bool:
    """Not a cut-out, a target with close neighbours, or one with no free place near it."""
    if row not in example.patches:
        example.patches[row] = _find_patch(example, row)
    return example.patches[row] is not None


@contextmanager
def reshaped(example: Example, row: int, rng: Generator) -> Iterator[Example]:
    """It borrows the example's pixels, as copying a large photograph costs more than a paste."""
    window = _window(example, row)
    corner = np.tile(window[:2], 2)
    box, outline = example.boxes[row] - corner, example.outlines[row] - window[:2]
    shown = _crop(example.pixels, window).astype(np.float32)
    patch = _crop(example.pixels, example.patches[row])
    behind = _paint_out(shown, patch, box)
    # A ring or a crack has background in its core, and a cut would leave its label too large.
    is_solid = _roughness(_core(shown, box)) > _ROUGHER * _roughness(_core(patch, box)) + 0.1
    if is_solid and rng.random() < _DRAWN:
        added, outline = _draw(shown, behind, box, rng)
    else:
        added = (shown - behind) * _soft_oval(shown, box)
        if is_solid and rng.random() < _TRIMMED:
            added, outline = _trim(added, outline, rng)
        if rng.random() < _SHRUNK:
            added, outline = _shrink(added, outline, rng)
        if rng.random() < _FADED:
            added *= rng.uniform(0.5, 1.2)
    boxes, outlines = example.boxes.copy(), list(example.outlines)
    boxes[row] = np.concatenate([outline.min(axis=0), outline.max(axis=0)]) + corner
    outlines[row] = outline + window[:2]
    try:
        _crop(example.pixels, window)[:] = (behind + added + 0.5).clip(0, 255)
        yield replace(example, boxes=boxes, outlines=outlines)
    finally:
        _crop(example.pixels, window)[:] = shown


def _window(example: Example, row: int) -> Pixels:
    box = example.boxes[row]
    margin = _MARGIN * math.sqrt(np.prod(box[2:] - box[:2])) + 4
    window = (box + margin * np.array([-1, -1, 1, 1])).round().astype(int)
    return window.clip(0, example.alpha.shape[::-1] * 2)


def _crop(pixels: Pixels, window: Pixels) -> Pixels:
    return pixels[window[1] : window[3], window[0] : window[2]]


def _touch(boxes: Points, window: Pixels) -> Pixels:
    return np.logical_and(*((boxes[:, :2] < window[2:]) & (boxes[:, 2:] > window[:2])).T)


def _core(pixels: Pixels, box: Points) -> Pixels:
    inset = (1 - _CORE) / 2 * (box[2:] - box[:2])
    return _crop(pixels, (box + np.r_[inset, -inset]).round().astype(int))


def _roughness(pixels: Pixels) -> float:
    """The median change of brightness in the smoothest direction, so edges don't count."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return math.sqrt(max(np.median(cv2.cornerMinEigenVal(grey, 3)), 0))


def _grid(pixels: Pixels) -> tuple[Pixels, Pixels]:
    """The x and the y of pixels' centres, which broadcast against the picture."""
    y, x = (np.arange(length, dtype=np.float32) + 0.5 for length in pixels.shape[:2])
    return x[None, :, None], y[:, None, None]


def _beyond(pixels: Pixels, box: Points) -> Pixels:
    """How far each pixel lies outside the box."""
    (x, y), (left, top, right, bottom) = _grid(pixels), box.tolist()
    return np.maximum(np.maximum(left - x, x - right), np.maximum(top - y, y - bottom))


def _find_patch(example: Example, row: int) -> Pixels | None:
    """The free window nearby whose rim is most like that of the target's."""
    window, boxes = _window(example, row), example.boxes
    size = window[2:] - window[:2]
    area = (window + _SEARCHED * np.r_[-size, size]).clip(0, example.alpha.shape[::-1] * 2)
    is_tiny = min(boxes[row, 2:] - boxes[row, :2]) < _SMALLEST_SIDE
    if is_tiny or _touch(boxes, window).sum() > 1 or _crop(example.alpha, area).min() < 255:
        return None
    shown = _crop(example.pixels, window)
    rim: Pixels = (_beyond(shown, boxes[row] - np.tile(window[:2], 2)) > 0).astype(np.float32)
    factor = min(_MATCHED_SIDE / size.min(), 1)
    nearby, shown, rim = (
        cv2.resize(each, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        for each in (_crop(example.pixels, area), shown, rim)
    )
    costs = cv2.matchTemplate(nearby, shown, cv2.TM_SQDIFF, mask=rim.repeat(3).reshape(shown.shape))
    x, y = (
        np.minimum(area[axis] + np.arange(count) / factor, area[2 + axis] - size[axis]).astype(int)
        for axis, count in enumerate(costs.shape[::-1])
    )
    for left, top, right, bottom in boxes[_touch(boxes, area)].tolist():
        costs[np.ix_((y > top - size[1]) & (y < bottom), (x > left - size[0]) & (x < right))] = (
            np.inf
        )
    line, column = np.unravel_index(costs.argmin(), costs.shape)
    start = np.array([x[column], y[line]])
    return np.r_[start, start + size] if np.isfinite(costs[line, column]) else None


def _paint_out(shown: Pixels, patch: Pixels, box: Points) -> Pixels:
    """The patch takes the light of each quarter of the rim, and fades into it."""
    beyond, change = _beyond(shown, box), patch - shown
    rim = (beyond > 0).astype(np.float32)
    sums, counts = (
        cv2.resize(each, (2, 2), interpolation=cv2.INTER_AREA) for each in (change * rim, rim)
    )
    change -= cv2.resize(sums / (counts[..., None] + 1e-3), shown.shape[1::-1])
    return shown + change * (1.25 - 1.25 * beyond / max(beyond.max(), 1)).clip(0, 1)


def _soft_oval(pixels: Pixels, box: Points) -> Pixels:
    """1 in a rounded box, and falling to 0 a little outside it."""
    (x, y), (left, top, right, bottom) = _grid(pixels), box.tolist()
    across, down = (2 * x - left - right) / (right - left), (2 * y - top - bottom) / (bottom - top)
    return ((1.35 - np.sqrt(np.hypot(across**2, down**2))) / 0.3).clip(0, 1)


def _trim(added: Pixels, outline: Points, rng: Generator) -> tuple[Pixels, Points]:
    """Cut one side off along a wavy line."""
    axis, side = int(rng.integers(2)), int(rng.choice([-1, 1]))
    size, centre = np.ptp(outline, axis=0).tolist(), _centre(outline).tolist()
    cut, grid = centre[axis] + side * size[axis] * rng.uniform(-0.1, 0.35), _grid(added)
    along = (grid[1 - axis] - centre[1 - axis]) / size[1 - axis]
    wave = 0.06 * (1 + np.sin(along * rng.uniform(4, 14) + rng.uniform(0, 7))) + 0.3 * along**2
    kept = ((side * (cut - grid[axis]) - wave * size[axis]) / 3 + 1).clip(0, 1)
    outline = outline.copy()
    outline[:, axis] = side * np.minimum(side * outline[:, axis], side * cut)
    return added * kept, outline


def _shrink(added: Pixels, outline: Points, rng: Generator) -> tuple[Pixels, Points]:
    extent = np.array(added.shape[1::-1])
    size = np.ceil(_factors(np.ptp(outline, axis=0), rng) * extent).astype(int)
    left, top = start = (_centre(outline) * (1 - size / extent)).astype(int)
    result = np.zeros_like(added)
    small = cv2.resize(added, size.tolist(), interpolation=cv2.INTER_AREA)
    result[top : top + size[1], left : left + size[0]] = small
    return result, outline * size / extent + start


def _draw(shown: Pixels, behind: Pixels, box: Points, rng: Generator) -> tuple[Pixels, Points]:
    """A random polygon, filled with the texture of the target's core."""
    count, size = int(rng.integers(7, 22)), box[2:] - box[:2]
    turns = (np.arange(count) + rng.uniform(-0.4, 0.4, count) + rng.random()) * 2 * np.pi / count
    lobes = np.sin(np.outer(turns, [2, 3]) + rng.uniform(0, 2 * np.pi, 2)) @ [0.25, 0.2]
    radii = rng.uniform(0.65, 1, count) * (1 + lobes)
    points = np.column_stack([np.cos(turns), np.sin(turns)]) * radii[:, None]
    wanted = size * _factors(size, rng, 1.25)
    outline = (points - points.min(axis=0)) * wanted / np.ptp(points, axis=0)
    outline += box[:2] + rng.random(2) * (size - wanted)
    corners = ((outline - 0.5) * 16).astype(np.int32)  # in sixteenths, from pixels' centres
    cover = cv2.fillPoly(np.zeros(shown.shape[:2], np.uint8), [corners], (255,), cv2.LINE_AA, 4)
    cover = cv2.GaussianBlur(cover, (0, 0), rng.uniform(0.5, 1.5))
    matrix = cv2.getRotationMatrix2D((0, 0), rng.uniform(-20, 20), rng.uniform(0.8, 1.2))
    matrix[:, 2] = rng.uniform(0, 2, 2) * size
    texture = cv2.warpAffine(
        _core(shown, box), matrix, shown.shape[1::-1], borderMode=cv2.BORDER_REFLECT
    )
    return (texture - behind) * (cover[..., None] / np.float32(255)), outline


def _factors(size: Points, rng: Generator, bias: float = 1.0) -> Points:
    """What to shrink a width and a height by."""
    stretch = _MOST_STRETCH ** rng.uniform(-0.5, 0.5)
    factors = bias * _SMALLEST ** rng.random() * np.array([stretch, 1 / stretch])
    return np.minimum(np.maximum(factors, _SMALLEST_SIDE / size), 1)


def _centre(outline: Points) -> Points:
    return (outline.min(axis=0) + outline.max(axis=0)) / 2
