"""Boxes drawn on pictures, and sheets of pictures."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont

from boxsieve.boxes.columns import geometry_of
from boxsieve.boxes.masks import Masks
from boxsieve.boxes.rotated import rotated_corners
from boxsieve.errors import InputError

Colour = str | tuple[int, int, int]

_PALETTE = (
    "#00c2ff", "#ffb000", "#2ee66b", "#ff4fa3", "#a78bfa",
    "#fff04d", "#ff6b35", "#19e6d0", "#4d7cff", "#c4f25a",
)  # fmt: skip
_RIM = (0, 0, 0, 110)  # keeps bright lines visible on bright pictures
_TINT = 110
_SURE = 0.5
_SHEET = (24, 26, 31)
_TITLE = (228, 231, 236)
_GAP = 10
_TITLE_HEIGHT = 26


def class_colour(label: int) -> tuple[int, int, int]:
    """A bright colour for a class id, the same in every picture."""
    return _rgb(_PALETTE[int(label) % len(_PALETTE)])


def draw_boxes(
    image: NDArray[np.uint8],
    boxes: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    shapes: Any = None,
    keypoints: ArrayLike | None = None,
    captions: Sequence[str] | None = None,
    colours: Colour | Sequence[Colour] | None = None,
    width: int | None = None,
    max_side: int | None = None,
) -> NDArray[np.uint8]:
    """Return an RGB copy of ``image`` with boxes on it, the first ones on top.

    Args:
        image: Grey, RGB or RGBA.
        boxes: ``(N, 4)`` as ``x1, y1, x2, y2`` in the pixels of ``image``.
        labels: Class ids, which choose the colours.
        shapes: ``(N, 5)`` rotated boxes, in place of their bounds, or masks, which are tinted.
        keypoints: ``(N, K, 2)``, or ``(N, K, 3)`` with a confidence. Unsure ones are left out.
        captions: A text for each box. One that would cover an earlier caption is left out.
        colours: One colour or one per box, as RGB or ``"#rrggbb"``, in place of the classes'.
        width: Of the lines, in pixels. By default it follows the picture's size.
        max_side: Shrink the picture to this size first, so that lines and text stay sharp.
    """
    canvas = Image.fromarray(image).convert("RGB")
    corners = np.array(boxes, dtype=np.float64).reshape(-1, 4)
    inks = _colours(len(corners), labels, colours)
    if geometry_of(shapes) == "mask":
        _tint(canvas, shapes if isinstance(shapes, Masks) else Masks.from_dense(shapes), inks)
    if max_side is not None:
        canvas.thumbnail((max_side, max_side), Image.Resampling.LANCZOS)
    side, scale = max(canvas.size), canvas.width / image.shape[1]
    width = width or max(2, round(side / 450))
    outlines = np.rint((corners * scale).clip(-side, 2 * side)).astype(int).tolist()
    pen = ImageDraw.Draw(canvas, "RGBA")
    if geometry_of(shapes) == "rotated":
        rings = (rotated_corners(np.asarray(shapes, np.float64)) * scale).clip(-side, 2 * side)
        for ring, ink in zip(rings[::-1, [0, 1, 2, 3, 0, 1]], reversed(inks), strict=True):
            pen.line(ring.ravel().tolist(), _RIM, width + 2, "curve")
            pen.line(ring.ravel().tolist(), ink, width, "curve")
        tops = rings[np.arange(len(rings)), rings[..., 1].argmin(axis=1)]
        outlines = np.tile(np.rint(tops).astype(int), 2).tolist()  # where the captions go
    else:
        for (x1, y1, x2, y2), ink in zip(reversed(outlines), reversed(inks), strict=True):
            x2, y2 = max(x1, x2 - 1), max(y1, y2 - 1)
            if width > 1:
                pen.rectangle((x1 - 1, y1 - 1, x2 + 1, y2 + 1), outline=_RIM)
            pen.rectangle((x1, y1, x2, y2), outline=ink, width=width)
    if keypoints is not None:
        for points, ink in zip(np.asarray(keypoints, np.float64), inks, strict=True):
            for point in points[(points[:, 2:] >= _SURE).all(axis=1), :2] * scale:
                pen.circle(point.tolist(), width + 1.5, ink, _RIM)
    if captions is not None:
        _draw_captions(pen, canvas.size, list(zip(outlines, captions, inks, strict=True)))
    return np.array(canvas)


def contact_sheet(
    images: Sequence[NDArray[np.uint8]],
    titles: Sequence[str] | None = None,
    *,
    columns: int | None = None,
    cell: int = 400,
) -> NDArray[np.uint8]:
    """Lay pictures out in a grid, each shrunk to at most ``cell`` pixels a side under its title."""
    if not images:
        raise InputError("a contact sheet needs at least one picture")
    tiles = [Image.fromarray(image).convert("RGB") for image in images]
    for tile in tiles:
        tile.thumbnail((cell, cell), Image.Resampling.LANCZOS)
    columns = min(columns or math.ceil(math.sqrt(len(tiles))), len(tiles))
    tile_width = max(tile.width for tile in tiles)
    header = _TITLE_HEIGHT if titles else 0
    heights = [
        max(tile.height for tile in tiles[start : start + columns]) + header + _GAP
        for start in range(0, len(tiles), columns)
    ]
    sheet = Image.new("RGB", (columns * (tile_width + _GAP) + _GAP, sum(heights) + _GAP), _SHEET)
    pen = ImageDraw.Draw(sheet)
    for position, tile in enumerate(tiles):
        row, column = divmod(position, columns)
        left, top = _GAP + column * (tile_width + _GAP), _GAP + sum(heights[:row])
        sheet.paste(tile, (left, top + header))
        if titles:
            title = _shorten(titles[position], _font(15), tile_width)
            pen.text((left, top + header / 2 - 2), title, _TITLE, _font(15), anchor="lm")
    return np.array(sheet)


def _tint(canvas: Image.Image, masks: Masks, inks: list[tuple[int, int, int]]) -> None:
    """Only the columns that a mask touches are unpacked."""
    for row, (x1, y1, x2, y2) in reversed(list(enumerate(masks.bounds().astype(int).tolist()))):
        runs, height = masks.runs_of(row), int(masks.sizes[row, 0])
        lengths = np.diff(
            np.cumsum(runs, dtype=np.int64).clip(x1 * height, x2 * height), prepend=x1 * height
        )
        strip = (np.arange(len(runs)) % 2 * _TINT).astype(np.uint8).repeat(lengths)
        if strip.size:
            canvas.paste(inks[row], (x1, y1), Image.fromarray(strip.reshape(-1, height).T[y1:y2]))


def _rgb(colour: Any) -> tuple[int, int, int]:
    red, green, blue, *_ = ImageColor.getrgb(colour) if isinstance(colour, str) else colour
    return int(red), int(green), int(blue)


def _colours(count: int, labels: ArrayLike | None, colours: Any) -> list[tuple[int, int, int]]:
    if colours is None:
        return [class_colour(i) for i in ([0] * count if labels is None else np.asarray(labels))]
    if isinstance(colours, str) or (len(colours) and isinstance(colours[0], int | np.integer)):
        return [_rgb(colours)] * count
    return [_rgb(colour) for colour in colours]


@cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)


def _shorten(text: str, font: Any, width: float) -> str:
    text = " ".join(text.split())[:200]
    if font.getlength(text) <= width:
        return text
    while text and font.getlength(text + "...") > width:
        text = text[:-1]
    return text + "..."


def _draw_captions(pen: ImageDraw.ImageDraw, size: tuple[int, int], items: list[Any]) -> None:
    font = _font(max(11, round(max(size) / 60)))
    padding, height = round(font.size / 4), round(font.size * 1.3)
    taken = np.zeros(size[::-1], dtype=bool)
    for (x1, y1, x2, y2), caption, ink in items:
        if not caption or x2 < 0 or y2 < 0 or x1 >= size[0] or y1 >= size[1]:
            continue
        text = _shorten(caption, font, size[0] - 2 * padding)
        length = math.ceil(font.getlength(text)) + 2 * padding
        left = max(0, min(x1, size[0] - length))
        top = y1 - height if y1 >= height else max(0, y1)
        area = taken[top : top + height, left : left + length]
        if area.any():
            continue
        area[:] = True
        pen.rectangle((left, top, left + length - 1, top + height - 1), fill=ink)
        is_light = 0.3 * ink[0] + 0.59 * ink[1] + 0.11 * ink[2] > 125
        pen.text(
            (left + padding, top + height / 2), text, "black" if is_light else "white", font, "lm"
        )
