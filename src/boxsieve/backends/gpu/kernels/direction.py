"""Turns the ellipses: writes the cosine and sine of each ranked box's direction into its record.

A picture comes as a float64 table of running sums with a first row and column of zeros. NaN stands
for a direction that the picture doesn't give.
"""

import triton
import triton.language as tl

from boxsieve.backends.gpu.kernels import arithmetic
from boxsieve.backends.gpu.kernels.memory import (
    COS,
    RECORD,
    SIN,
    corners,
    kernel,
    length,
    ranked_tile,
    settings_of,
    tally,
)

_CELLS = tl.constexpr(16)
_SPAN = tl.constexpr(3)


@triton.jit
def pixel_edge(position: tl.tensor, size: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(tl.floor(position + 0.5), 0), size).to(tl.int64)


@triton.jit
def mean_over(table: tl.tuple, box: tl.tuple) -> tl.tensor:
    """``table`` is the sums, their stride, and the picture's height and width."""
    sums, stride, lines, columns = table
    x1, x2 = pixel_edge(box[0], columns), pixel_edge(box[2], columns)
    y1, y2 = pixel_edge(box[1], lines), pixel_edge(box[3], lines)
    top, bottom = sums + y1 * stride, sums + y2 * stride
    total = (tl.load(bottom + x2) - tl.load(top + x2)) - (tl.load(bottom + x1) - tl.load(top + x1))
    pixels = ((x2 - x1) * (y2 - y1)).to(tl.float64)
    return tl.where(pixels > 0, total / tl.maximum(pixels, 1), float("nan"))


@triton.jit
def cell(table: tl.tuple, grid: tl.tuple, down: tl.constexpr, right: tl.constexpr) -> tl.tensor:
    """The mean of a neighbour of each cell in each box's grid."""
    centre_x, centre_y, side, x, y = grid
    left, top = (x + right) / _CELLS - 0.5, (y + down) / _CELLS - 0.5
    x1, x2 = centre_x + side * left, centre_x + side * (left + 1 / _CELLS)
    y1, y2 = centre_y + side * top, centre_y + side * (top + 1 / _CELLS)
    return mean_over(table, (x1, y1, x2, y2))


@triton.jit
def by_structure_tensor(table: tl.tuple, box: tl.tuple) -> tl.tuple:
    side = tl.maximum(tl.maximum(box[2] - box[0], box[3] - box[1]) * _SPAN, _CELLS)
    centre_x, centre_y = arithmetic.centre(box)
    cells = tl.arange(0, _CELLS * _CELLS)[None, :]
    x, y = (cells % _CELLS).to(tl.float64), (cells // _CELLS).to(tl.float64)
    grid = (centre_x[:, None], centre_y[:, None], side[:, None], x, y)
    north_west, north_east = cell(table, grid, -1, -1), cell(table, grid, -1, 1)
    south_west, south_east = cell(table, grid, 1, -1), cell(table, grid, 1, 1)
    gx = 3 * (north_east - north_west + south_east - south_west)
    gx += 10 * (cell(table, grid, 0, 1) - cell(table, grid, 0, -1))
    gy = 3 * (south_west - north_west + south_east - north_east)
    gy += 10 * (cell(table, grid, 1, 0) - cell(table, grid, -1, 0))
    middle = cell(table, grid, 0, 0)
    weight = 49 - ((x - 7.5) * (x - 7.5) + (y - 7.5) * (y - 7.5))  # a round window
    used = (weight > 0) & (tl.abs(gx) < float("inf"))
    cross = tl.sum(tl.where(used, weight * gx * gy, 0), 1)
    spread = tl.sum(tl.where(used, weight * (gy * gy - gx * gx), 0), 1)
    brightness = tl.sum(tl.where(used, weight * middle * middle, 0), 1)
    flat = tl.abs(cross) + tl.abs(spread) <= 1e-12 * brightness
    # Half the angle of (spread, -2 cross), up to a half turn, which an ellipse doesn't show.
    longer = tl.sqrt(spread * spread + 4 * cross * cross) + tl.abs(spread)
    run, rise = tl.where(spread >= 0, longer, -2 * cross), tl.where(spread >= 0, -2 * cross, longer)
    norm = tl.where(flat, float("nan"), tl.sqrt(run * run + rise * rise))
    return run / norm, rise / norm


@kernel("page", "stride")
def find_directions(
    records: tl.tensor,
    ids: tl.tensor,
    tallies: tl.tensor,
    pictures: tl.tensor,
    width: tl.tensor,
    stage: tl.tensor,
    ranking: tl.tensor,
    most: tl.tensor,
    settings: tl.tensor,
    sums: tl.tensor,
    sizes: tl.tensor,
    page: tl.tensor,
    stride: tl.tensor,
    direction: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    """Settings 3 and 4 are the cosine and sine of the fixed angle."""
    picture, first = tl.program_id(0) % pictures, tl.program_id(0) // pictures * tile
    count = length(tl.load(tally(tallies, stage, pictures) + picture), most)
    if first >= count:
        return
    rows, real = ranked_tile(ranking + picture * width, count, first, tile)
    at = picture * width + rows
    record = records + at * RECORD
    x1, y1, x2, y2 = corners(record)
    cos = (x2 - x1 >= y2 - y1).to(x1.dtype)
    sin = 1 - cos
    if direction == "fixed":
        own = settings_of(settings, ids, at)
        cos, sin = tl.load(own + 3), tl.load(own + 4)
    elif direction != "box":
        lines, columns = tl.load(sizes + 2 * picture), tl.load(sizes + 2 * picture + 1)
        table = (sums + picture.to(tl.int64) * page, stride, lines, columns)
        box = (x1.to(tl.float64), y1.to(tl.float64), x2.to(tl.float64), y2.to(tl.float64))
        if direction == "tensor":
            run, rise = by_structure_tensor(table, box)
        else:
            angle = mean_over(table, box)
            upright = angle == tl.full((), 1.57079632679489661923, tl.float64)
            run, rise = tl.where(upright, 0, tl.cos(angle)), tl.sin(angle)
        known = tl.abs(run) < float("inf")
        cos, sin = tl.where(known, run.to(x1.dtype), cos), tl.where(known, rise.to(x1.dtype), sin)
    tl.store(record + COS, cos, real)
    tl.store(record + SIN, sin, real)
