"""Boxes of any geometry as SVG paths."""

import math

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.masks import Masks
from boxsieve.boxes.rotated import rotated_corners
from boxsieve.boxes.sets import BoxSet

MAX_COLUMNS = 160  # a wider mask is drawn from this many of its columns of pixels


def outlines(boxes: BoxSet) -> list[str]:
    """A closed path for each row. A mask's has a loop for each of its parts and holes."""
    if boxes.geometry == "mask":
        return [_mask_outline(boxes.shapes, row) for row in range(len(boxes.labels))]
    if boxes.geometry == "rotated":
        corners = rotated_corners(boxes.shapes).reshape(-1, 8)
    else:
        corners = boxes.boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]]
    return [f"M{' '.join(f'{number:.6g}' for number in row)}z" for row in corners.tolist()]


def _mask_outline(masks: Masks, row: int) -> str:
    column, top, bottom = _column_spans(masks.runs_of(row), int(masks.sizes[row, 0]))
    if not len(column):
        return ""
    step = math.ceil((column[-1] - column[0] + 1) / MAX_COLUMNS)
    drawn = (column - column[0]) % step == 0
    sides = np.column_stack([column, np.minimum(column + step, column[-1] + 1)])[drawn]
    # A span's top and bottom are level edges, and ends 2i and 2i + 1 belong to one edge. Down each
    # border between two columns, upright edges join the ends in pairs.
    x = np.tile(sides.ravel(), 2)
    y = np.concatenate([top[drawn], bottom[drawn]]).repeat(2)
    order = np.lexsort((y, x))
    partner = np.empty_like(order)
    partner[order] = order.reshape(-1, 2)[:, ::-1].ravel()
    return _loops(x.tolist(), y.tolist(), partner.tolist())


def _column_spans(runs: NDArray[np.uint32], height: int) -> tuple[NDArray[np.int64], ...]:
    """The column, the top and the bottom of each upright stretch of a mask's pixels."""
    ends = runs.cumsum(dtype=np.int64)
    cuts = np.union1d(ends, np.arange(0, runs.sum(), max(height, 1), dtype=np.int64))
    inside = np.searchsorted(ends, cuts[:-1], side="right") % 2 == 1
    column, top = np.divmod(cuts[:-1][inside], height)
    return column, top, top + np.diff(cuts)[inside]


def _loops(x: list[int], y: list[int], partner: list[int]) -> str:
    parts, seen = [], set[int]()
    for first in range(0, len(x), 2):
        if first in seen:
            continue
        parts.append(f"M{x[first]} {y[first]}")
        end, across = first, 0
        while end not in seen:
            far = end ^ 1
            seen.update((end, far))
            across += x[far] - x[end]
            end = partner[far]
            if down := y[end] - y[far]:
                parts.append(f"h{across}v{down}")
                across = 0
        parts.append("z")
    return "".join(parts)
