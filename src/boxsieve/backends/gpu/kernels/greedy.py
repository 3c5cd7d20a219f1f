"""Greedy suppression: hard NMS by any overlap, and the ellipse of anisotropic NMS.

A program owns one tile of a picture's ranking. It tests its boxes against those kept so far, again
whenever more appear, until the tiles before it are done. Then it settles its own boxes among
themselves, appends the survivors and passes the turn. All tiles test at once and only the settling
is in series; no matrix of pairs is ever stored.

Tiles are handed out by ticket, so a program waits only for programs that are already running.
"""

import triton
import triton.language as tl

from boxsieve.backends.gpu.kernels import arithmetic
from boxsieve.backends.gpu.kernels.memory import (
    ASPECT,
    COS,
    RECORD,
    SCORE,
    SIN,
    corners,
    kernel,
    label_of,
    length,
    ranked_tile,
    settings_of,
    tally,
)

TILE = tl.constexpr(64)  # a bit of one word for each box
_KEEPERS = tl.constexpr(32)  # how many are tested against a tile at once


@triton.jit
def in_ellipse(keeper: tl.tensor, other: tl.tensor, settings: tl.tensor) -> tl.tensor:
    """Settings: along, across, score ratio."""
    box = corners(keeper)
    along = tl.load(settings) * tl.maximum(box[2] - box[0], box[3] - box[1])
    across = tl.load(settings + 1) * tl.minimum(box[2] - box[0], box[3] - box[1])
    solid = (along > 0) & (across > 0)
    x, y = arithmetic.centre(box)
    other_x, other_y = arithmetic.centre(corners(other))
    dx, dy = other_x - x, other_y - y
    cos, sin = tl.load(keeper + COS), tl.load(keeper + SIN)
    p = arithmetic.ratio(tl.abs(dx * cos + dy * sin), along)
    q = arithmetic.ratio(tl.abs(dy * cos - dx * sin), across)
    weak = tl.load(other + SCORE) <= tl.load(settings + 2) * tl.load(keeper + SCORE)
    return solid & weak & (p * p + q * q <= 1)


@triton.jit
def overlap(
    keeper: tl.tensor, other: tl.tensor, settings: tl.tensor, rule: tl.constexpr
) -> tl.tensor:
    """Settings: threshold, beta."""
    a, b = corners(keeper), corners(other)
    if rule == "iou":
        found = arithmetic.iou(a, b)
    elif rule == "ios":
        found = arithmetic.ios(a, b)
    elif rule == "giou":
        found = arithmetic.giou(a, b)
    elif rule == "ciou":
        found = arithmetic.ciou(a, b, tl.load(keeper + ASPECT) - tl.load(other + ASPECT))
    elif rule == "diou":
        found = arithmetic.iou(a, b) - arithmetic.centre_distance(a, b)
    else:
        tl.static_assert(rule == "diou with beta")
        distance = arithmetic.centre_distance(a, b)
        found = arithmetic.iou(a, b) - arithmetic.power(distance, tl.load(settings + 1))
    return found


@triton.jit
def removes(
    records: tl.tensor,
    ids: tl.tensor,
    settings: tl.tensor,
    keepers: tl.tensor,
    others: tl.tensor,
    rule: tl.constexpr,
) -> tl.tensor:
    """Whether each keeper (down) would remove each other box (across)."""
    keepers, others = keepers[:, None], others[None, :]
    keeper, other = records + keepers * RECORD, records + others * RECORD
    settings = settings_of(settings, ids, others)
    if rule == "ellipse":
        removed = in_ellipse(keeper, other, settings)
    else:
        removed = overlap(keeper, other, settings, rule) > tl.load(settings)
    if ids is not None:
        removed &= label_of(ids, keepers) == label_of(ids, others)
    return removed


@triton.jit
def bit(places: tl.tensor) -> tl.tensor:
    return tl.full(places.shape, 1, tl.uint64) << places.to(tl.uint64)


@triton.jit
def settle(live: tl.tensor, removers: tl.tensor) -> tl.tensor:
    """``removers`` has a bit for each earlier box of the tile that would remove this one.

    Each round fixes at least the next box, so the fixed point is the greedy result.
    """
    own = tl.where(live, bit(tl.arange(0, TILE)), 0)
    kept = tl.sum(own)
    before = kept ^ kept
    while kept != before:
        before = kept
        kept = tl.sum(tl.where((removers & kept) == 0, own, 0))
    return (own & kept) != 0


@kernel("wanted")
def suppress(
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
    rule: tl.constexpr,
) -> None:
    """The high half of a picture's tally counts its finished tiles. All stop at ``wanted``."""
    progress = tally(tallies, stage + 1, pictures)
    ticket = tl.atomic_add(progress + pictures, 1, sem="relaxed").to(tl.int32)
    picture, turn = ticket % pictures, ticket // pictures
    progress += picture
    count = length(tl.load(tally(tallies, stage, pictures) + picture), most)
    if turn * TILE >= count:
        return
    base = picture * width
    rows, real = ranked_tile(ranking + base, count, turn * TILE, TILE)
    own = base + rows
    survivors += base
    # Before the wait, so that it is off the serial path.
    bits = tl.zeros((_KEEPERS, TILE), tl.uint64)
    for first in range(0, TILE, _KEEPERS):
        earlier, _ = ranked_tile(ranking + base, count, turn * TILE + first, _KEEPERS)
        lanes = first + tl.arange(0, _KEEPERS)[:, None]
        hits = removes(records, ids, settings, base + earlier, own, rule)
        bits |= tl.where(hits & (lanes < tl.arange(0, TILE)[None, :]), bit(lanes), 0)
    removers = tl.sum(bits, 0)

    removed = tl.zeros((_KEEPERS, TILE), tl.int1)
    finished, found = turn * 0, turn * 0
    while (finished < turn) & (found < wanted):
        word = tl.atomic_add(progress, 0, sem="acquire")
        tl.debug_barrier()  # one thread acquires, and this orders the others' loads after it
        seen = found
        finished, found = (word >> 32).to(tl.int32), word.to(tl.int32)
        for first in range(seen, tl.where(found < wanted, found, seen), _KEEPERS):
            # Spare lanes repeat the last survivor, which changes nothing.
            places = tl.minimum(first + tl.arange(0, _KEEPERS), found - 1)
            theirs = base + tl.load(survivors + places, cache_modifier=".cg").to(tl.int32)
            removed |= removes(records, ids, settings, theirs, own, rule)

    if found < wanted:
        kept = settle(real & (tl.max(removed.to(tl.int32), 0) == 0), removers)
        ones = kept.to(tl.int32)
        tl.store(survivors + found + tl.cumsum(ones, 0) - 1, rows, kept)
        added = tl.sum(ones).to(tl.int64)
        tl.debug_barrier()  # every thread has stored before one of them releases
        tl.atomic_add(progress, added + (1 << 32), sem="release")
