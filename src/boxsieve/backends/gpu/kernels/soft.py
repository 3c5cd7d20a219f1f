"""Soft-NMS. Picks depend on each other, so a picture is one program, and a pick must be cheap.

Boxes lie in chunks of one class and neighbourhood, as far as that goes. Each chunk's bounds and
best box stay in registers, and a pick visits only the chunks that it touches. Picks come in the
core's order, so every score is the same product in the same order.
"""

import triton
import triton.language as tl

from boxsieve.backends.gpu.kernels import arithmetic
from boxsieve.backends.gpu.kernels.memory import (
    RECORD,
    SCORE,
    corners,
    kernel,
    label_of,
    length,
    ranked_tile,
    settings_of,
    tally,
)

CHUNK_FLOATS = tl.constexpr(5)  # the box and the score
CHUNK_IDS = tl.constexpr(2)  # the row and the label

_GONE = tl.constexpr(-1)  # below every score
_NO_ROW = tl.constexpr(2**31 - 1)
_LAST_KEY = tl.constexpr(2**63 - 1)
_CURVE_BITS = tl.constexpr(12)


@triton.jit
def grid_cell(position: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    share = arithmetic.ratio(position - low, tl.broadcast_to(high - low, position.shape))
    return (share * (2**_CURVE_BITS - 1)).to(tl.int32)


@triton.jit
def along_hilbert_curve(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    place = tl.zeros_like(x)
    for level in range(_CURVE_BITS):
        bit = _CURVE_BITS - 1 - level
        right, upper = (x >> bit) & 1, (y >> bit) & 1
        place = place * 4 + ((3 * right) ^ upper)
        mirror = -(right & (upper ^ 1))
        x, y = tl.where(upper == 0, y ^ mirror, x), tl.where(upper == 0, x ^ mirror, y)
    return place


@kernel()
def locate(
    records: tl.tensor,
    ids: tl.tensor,
    tallies: tl.tensor,
    pictures: tl.tensor,
    width: tl.tensor,
    stage: tl.tensor,
    ranking: tl.tensor,
    most: tl.tensor,
    keys: tl.tensor,
    tile: tl.constexpr,
) -> None:
    """Keys that sort a ranking by class and then by position. They affect speed only."""
    picture = tl.program_id(0)
    count = length(tl.load(tally(tallies, stage, pictures) + picture), most)
    base = picture * width
    left, top = arithmetic.centre(corners(records + base * RECORD))
    right, bottom = left, top
    for first in range(0, count, tile):
        rows, _ = ranked_tile(ranking + base, count, first, tile)
        x, y = arithmetic.centre(corners(records + (base + rows) * RECORD))
        left, right = tl.minimum(left, tl.min(x)), tl.maximum(right, tl.max(x))
        top, bottom = tl.minimum(top, tl.min(y)), tl.maximum(bottom, tl.max(y))
    for first in range(0, most, tile):
        rows, real = ranked_tile(ranking + base, count, first, tile)
        x, y = arithmetic.centre(corners(records + (base + rows) * RECORD))
        place = along_hilbert_curve(grid_cell(x, left, right), grid_cell(y, top, bottom))
        key = ((label_of(ids, base + rows).to(tl.int64) & 0x7FFFFFFF) << 31) | place
        places = first + tl.arange(0, tile)
        tl.store(keys + picture * most + places, tl.where(real, key, _LAST_KEY), places < most)


@triton.jit
def best_of(scores: tl.tensor, rows: tl.tensor) -> tl.tuple:
    best = tl.max(scores)
    return best, tl.min(tl.where(scores == best, rows, _NO_ROW))


@kernel("wanted")
def soft_nms(
    records: tl.tensor,
    ids: tl.tensor,
    tallies: tl.tensor,
    pictures: tl.tensor,
    width: tl.tensor,
    stage: tl.tensor,
    ranking: tl.tensor,
    most: tl.tensor,
    settings: tl.tensor,
    survivors: tl.tensor,
    wanted: tl.tensor,
    grouping: tl.tensor,
    chunk_floats: tl.tensor,
    chunk_ids: tl.tensor,
    decay: tl.constexpr,
    tile: tl.constexpr,
    chunks: tl.constexpr,
) -> None:
    """Settings: Gaussian rate, IoU threshold, score threshold. ``grouping`` sorts the keys."""
    picture = tl.program_id(0)
    count = length(tl.load(tally(tallies, stage, pictures) + picture), most)
    base = picture * width
    lanes, chunk_numbers = tl.arange(0, tile), tl.arange(0, chunks)
    before = picture.to(tl.int64) * tl.cdiv(most, tile) * tile
    chunk_floats += before * CHUNK_FLOATS + lanes
    chunk_ids += before * CHUNK_IDS + lanes

    bests = tl.full((chunks,), _GONE, records.dtype.element_ty)
    lefts, tops, rights, bottoms = bests, bests, bests, bests
    best_rows = tl.full((chunks,), _NO_ROW, tl.int32)
    first_labels = tl.zeros((chunks,), tl.int64)
    last_labels = first_labels
    for chunk in range(0, tl.cdiv(count, tile)):
        # Spare lanes repeat the last box, which leaves the bounds as they are.
        places = tl.minimum(chunk * tile + lanes, count - 1)
        if grouping is not None:
            places = tl.load(grouping + picture * most + places).to(tl.int32)
        rows = tl.load(ranking + base + places).to(tl.int32)
        box = corners(records + (base + rows) * RECORD)
        scores = tl.load(records + (base + rows) * RECORD + SCORE)
        live = scores > tl.load(settings_of(settings, ids, base + rows) + 2)
        scores = tl.where(live & (chunk * tile + lanes < count), scores, _GONE)
        floats = chunk_floats + chunk * (CHUNK_FLOATS * tile)
        for side in tl.static_range(4):
            tl.store(floats + side * tile, box[side])
        tl.store(floats + 4 * tile, scores)
        tl.store(chunk_ids + chunk * (CHUNK_IDS * tile), rows)
        here = chunk_numbers == chunk
        lefts, tops = tl.where(here, tl.min(box[0]), lefts), tl.where(here, tl.min(box[1]), tops)
        rights = tl.where(here, tl.max(box[2]), rights)
        bottoms = tl.where(here, tl.max(box[3]), bottoms)
        if ids is not None:
            labels = label_of(ids, base + rows)
            tl.store(chunk_ids + chunk * (CHUNK_IDS * tile) + tile, labels)
            first_labels = tl.where(here, tl.min(labels), first_labels)
            last_labels = tl.where(here, tl.max(labels), last_labels)
        best, best_row = best_of(scores, rows)
        bests, best_rows = tl.where(here, best, bests), tl.where(here, best_row, best_rows)

    found = count * 0
    score, row = best_of(bests, best_rows)
    while (score >= 0) & (found < wanted):
        # Which thread loads a score needn't be the one that stored it. A pick visits a chunk at
        # most once, so this one barrier parts every store from the next load.
        tl.debug_barrier()
        tl.store(survivors + base + found, row)
        tl.store(records + (base + row) * RECORD + SCORE, score)
        found += 1
        picked = corners(records + (base + row) * RECORD)
        label = label_of(ids, base + row)
        own = settings_of(settings, ids, base + row)
        rate, threshold, floor = tl.load(own), tl.load(own + 1), tl.load(own + 2)
        touched = (lefts < picked[2]) & (rights > picked[0]) & (bests >= 0)
        touched &= (tops < picked[3]) & (bottoms > picked[1])
        touched &= (first_labels <= label) & (last_labels >= label)
        waiting = tl.where(touched | (best_rows == row), chunk_numbers, chunks)
        visited = tl.min(waiting)
        while visited < chunks:
            columns = chunk_floats + visited * (CHUNK_FLOATS * tile)
            members = chunk_ids + visited * (CHUNK_IDS * tile)
            x1, y1 = tl.load(columns), tl.load(columns + tile)
            x2, y2 = tl.load(columns + 2 * tile), tl.load(columns + 3 * tile)
            current, member_rows = tl.load(columns + 4 * tile), tl.load(members).to(tl.int32)
            u = arithmetic.iou(picked, (x1, y1, x2, y2))
            if decay == "gaussian":
                decayed = current * arithmetic.exp_of_negative(u * u * rate)
            else:
                decayed = current * tl.where(u > threshold, 1 - u, 1)
            decayed = tl.where((current >= 0) & (decayed > floor), decayed, _GONE)
            if ids is not None:
                decayed = tl.where(tl.load(members + tile) == label, decayed, current)
            decayed = tl.where(member_rows == row, _GONE, decayed)
            leader, leader_row = best_of(decayed, member_rows)
            tl.debug_barrier()  # every thread has loaded the old scores
            tl.store(columns + 4 * tile, decayed)
            this = chunk_numbers == visited
            bests, best_rows = tl.where(this, leader, bests), tl.where(this, leader_row, best_rows)
            waiting = tl.where(this, chunks, waiting)
            visited = tl.min(waiting)
        score, row = best_of(bests, best_rows)
    tl.store(tally(tallies, stage + 1, pictures) + picture, found)
