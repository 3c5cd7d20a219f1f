"""Examples and backgrounds, read on demand and kept in a bounded cache."""

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from boxsieve.boxes.sets import Truth
from boxsieve.errors import InputError
from boxsieve.pictures import list_pictures, load_picture, read_picture

Pixels = NDArray[Any]
Points = NDArray[np.float64]

OPAQUE = 128
CACHE_BYTES = 256 << 20
_FADED = 4  # a reduced outline that falls short by more pixels has lost more than its edge
_TURNS = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_CIRCLE = np.stack([np.cos(_TURNS), np.sin(_TURNS)], axis=1)


@dataclass(frozen=True, eq=False)
class Example:
    """A labelled picture, ready to paste.

    Attributes:
        pixels: RGB, perhaps reduced, and already multiplied by ``alpha``.
        alpha: Kept apart, because OpenCV is much faster on three channels than on four.
        scale: The factor at which ``pixels`` is pasted, before any zoom.
        boxes: ``(N, 4)`` in ``pixels``.
        labels: ``(N,)`` class ids.
        ignore: ``(N,)``, set for regions that are neither target nor background.
        outlines: For each box, the points whose bounds are the box after any rotation.
        patches: By row, the window that can paint a target out, once it has been searched for.
    """

    pixels: Pixels
    alpha: Pixels
    scale: float
    boxes: NDArray[np.float64]
    labels: NDArray[np.int64]
    ignore: NDArray[np.bool_]
    outlines: Sequence[Points]
    patches: dict[int, Any] = field(default_factory=dict, init=False)

    @cached_property
    def area(self) -> float:
        """How many pixels it covers when pasted at ``scale``."""
        return np.count_nonzero(self.alpha) * self.scale**2


class Examples:
    """The pictures of a truth, for pasting at ``scale`` times their size, or ``long_side``.

    Args:
        hides_ignored: Cut the ignore regions out, for labels that can't mark them.
    """

    def __init__(
        self,
        truth: Truth,
        scale: float = 1.0,
        long_side: int | None = None,
        *,
        hides_ignored: bool = False,
    ) -> None:
        self.truth, self._scale, self._long_side = truth, scale, long_side
        self._hides_ignored = hides_ignored
        self._cache: LRUCache[int, Example] = LRUCache(CACHE_BYTES, _example_bytes)

    def __len__(self) -> int:
        return len(self.truth.pictures)

    @property
    def bits(self) -> int | None:
        """The depth at which all 16-bit pictures are read."""
        return self.truth.pictures[0].bits

    @cached_property
    def targets(self) -> dict[int, NDArray[np.int64]]:
        """For each class, its targets' pictures and their rows within those, as ``(N, 2)``."""
        truth, pictures = self.truth, self.truth.picture_of_row()
        places = np.column_stack([pictures, np.arange(len(pictures)) - truth.offsets[pictures]])
        places, labels = places[~truth.ignore], truth.labels[~truth.ignore]
        return {label: places[labels == label] for label in np.unique(labels).tolist()}

    def get(self, position: int, largest_zoom: float) -> Example:
        return _remember(self._cache, position, lambda: self._load(position, largest_zoom))

    def _load(self, position: int, largest_zoom: float) -> Example:
        pixels: Pixels = load_picture(self.truth.pictures[position], alpha=True)
        height, width = pixels.shape[:2]
        wanted = self._long_side / max(height, width) if self._long_side else self._scale
        rows = self.truth.rows(position)
        boxes = self.truth.boxes[rows].clip(0, [width, height] * 2)
        if self._hides_ignored and self.truth.ignore[rows].any():
            _hide(pixels, boxes, self.truth.ignore[rows])
        if pixels[..., 3].min() < 255:
            pixels, boxes = _trim(pixels, boxes)
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGBA2mRGBA)
        kept = min(wanted * largest_zoom, 1.0)
        small, factors = shrink(pixels, kept)
        alpha, outlines = cv2.extractChannel(small, 3), []
        for box, small_box in zip(boxes, small_boxes := boxes * np.tile(factors, 2), strict=True):
            outline = _outline(alpha, small_box)
            if (np.ptp(outline, axis=0) < small_box[2:] - small_box[:2] - _FADED).any():
                outline = _outline(pixels[..., 3], box) * factors  # with its thin parts
            outlines.append(outline)
        return Example(
            cv2.cvtColor(small, cv2.COLOR_RGBA2RGB),
            alpha,
            wanted / kept,
            small_boxes,
            self.truth.labels[rows],
            self.truth.ignore[rows],
            outlines,
        )


class Backgrounds:
    """The photographs of a folder, each made a square of ``side`` pixels."""

    def __init__(self, folder: Path, side: int) -> None:
        self.paths, self.side = list_backgrounds(folder), side
        self._cache: LRUCache[int, Pixels] = LRUCache(CACHE_BYTES, _pixel_bytes)

    def __len__(self) -> int:
        return len(self.paths)

    def get(self, position: int, bits: int | None = None) -> Pixels:
        path = self.paths[position]
        return _remember(
            self._cache,
            position,
            lambda: mirror_to_square(read_picture(path, bits=bits), self.side),
        )


def list_backgrounds(folder: Path) -> list[Path]:
    paths = list_pictures(folder)
    if not paths:
        raise InputError(f"{folder}: no pictures here to use as backgrounds")
    return paths


def mirror_to_square(pixels: Pixels, side: int) -> Pixels:
    """Fit the long side, and fill the rest with mirror images, which leave no edge to learn."""
    height, width = pixels.shape[:2]
    factor = side / max(height, width)
    size = (max(round(width * factor), 1), max(round(height * factor), 1))
    if size != (width, height):
        method = cv2.INTER_AREA if factor < 0.7 else cv2.INTER_LINEAR
        pixels = cv2.resize(pixels, size, interpolation=method)
    left, top = (side - size[0]) // 2, (side - size[1]) // 2
    return cv2.copyMakeBorder(
        pixels, top, side - size[1] - top, left, side - size[0] - left, cv2.BORDER_REFLECT
    )


def shrink(pixels: Pixels, factor: float) -> tuple[Pixels, Points]:
    """Reduce without aliasing. Also gives the exact factors of x and y, after rounding."""
    height, width = pixels.shape[:2]
    size = (max(round(width * factor), 1), max(round(height * factor), 1))
    if size != (width, height):
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return pixels, np.array(size) / (width, height)


def digest_files(paths: Iterable[Path], more: bytes = b"") -> str:
    """Tells sets of files apart by names and sizes, so that a moved folder is still the same."""
    listed = repr([(path.name, path.stat().st_size) for path in paths]).encode()
    return hashlib.sha256(listed + more).hexdigest()[:12]


def digest_truth(truth: Truth) -> str:
    paths = [picture.path for picture in truth.pictures if picture.path]
    return digest_files(paths, truth.boxes.tobytes() + truth.labels.tobytes())


def digest_classes(truth: Truth) -> str:
    names = repr([*map(truth.class_name, np.unique(truth.labels).tolist())]).encode()
    return digest_files([], names + truth.ignore.tobytes() + truth.offsets.tobytes())


def changed_choices(earlier: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Version 1 kept no digest of the classes."""
    known = {"classes": now["classes"], **earlier}
    return [name for name, value in now.items() if known.get(name) != value]


def _hide(pixels: Pixels, boxes: Points, ignore: NDArray[np.bool_]) -> None:
    """Make the ignore regions transparent, but for the targets in them."""
    alpha = pixels[..., 3].copy()
    for row in np.argsort(~ignore, kind="stable"):
        left, top, right, bottom = boxes[row].round().astype(int)
        pixels[top:bottom, left:right, 3] = 0 if ignore[row] else alpha[top:bottom, left:right]


def _trim(pixels: Pixels, boxes: Points) -> tuple[Pixels, Points]:
    """Cut off transparent borders, which would keep an example away from the picture's edges."""
    x, y, width, height = cv2.boundingRect(cv2.extractChannel(pixels, 3))
    parts = np.vstack([boxes, [x, y, x + max(width, 1), y + max(height, 1)]])
    start, end = parts[:, :2].min(axis=0).astype(int), np.ceil(parts[:, 2:].max(axis=0)).astype(int)
    return pixels[start[1] : end[1], start[0] : end[0]], boxes - np.tile(start, 2)


def _outline(alpha: Pixels, box: Points) -> Points:
    """The hull of a target that is all of its cut-out; otherwise the ellipse in its box.

    The bounds of a box's turned corners would be too large for nearly every real target.
    """
    left, top, right, bottom = *map(math.floor, box[:2]), *map(math.ceil, box[2:])
    solid = alpha[top:bottom, left:right] >= OPAQUE
    around = alpha[max(top - 3, 0) : bottom + 3, max(left - 3, 0) : right + 3] >= OPAQUE
    if not solid.any() or solid.sum() < around.sum():
        return (box[:2] + box[2:]) / 2 + _CIRCLE * (box[2:] - box[:2]) / 2
    hull = cv2.convexHull(cv2.findNonZero(solid.view(np.uint8))).reshape(-1, 1, 2)
    corners = hull + np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) + (left, top)
    return corners.reshape(-1, 2).clip(box[:2], box[2:])


def _remember(cache: LRUCache[int, Any], key: int, load: Callable[[], Any]) -> Any:
    value = cache.get(key)
    if value is None:
        value = load()
        if cache.getsizeof(value) <= cache.maxsize:
            cache[key] = value
    return value


def _example_bytes(example: Example) -> int:
    return example.pixels.nbytes + example.alpha.nbytes


def _pixel_bytes(pixels: Pixels) -> int:
    return pixels.nbytes
