"""The first kernel: checks the caller's tensors, copies them into records and ranks them.

A faulty value raises the flag and is replaced, so that the kernels queued behind this one stay in
bounds and end. The host looks at the flag when it fetches the result.
"""

import triton
import triton.language as tl

from boxsieve.backends.gpu.kernels.memory import COS, RECORD, SCORE, SIN, kernel

_RIVALS = tl.constexpr(128)
_RIGHT_ANGLE = tl.constexpr(1.57079632679489661923)


@triton.jit
def is_finite(values: tl.tensor) -> tl.tensor:
    return tl.abs(values) < float("inf")


@triton.jit
def read_score(pointers: tl.tensor, real: tl.tensor, dtype: tl.constexpr) -> tl.tuple:
    """The score, and what it is ranked by: padding comes last, and -0 ties with 0."""
    score = tl.load(pointers, real, 0).to(dtype)
    key = tl.where(is_finite(score) & (score != 0), score, 0)
    return score, tl.where(real, key, float("-inf"))


@triton.jit
def load_axis(
    record: tl.tensor, source: tl.tensor, step: tl.tensor, real: tl.tensor, inside: tl.tensor
) -> tl.tensor:
    dtype: tl.constexpr = record.dtype.element_ty
    low = tl.load(source, real, 0).to(dtype)
    high = tl.load(source + 2 * step, real, 0).to(dtype)
    largest = tl.full((), 1e18 if dtype == tl.float32 else 1e150, dtype)
    sound = (low >= -largest) & (high >= low) & (high <= largest)
    tl.store(record, tl.where(sound, low, 0), inside)
    tl.store(record + 2, tl.where(sound, high, 0), inside)
    return sound


@triton.jit
def load_labels(
    ids: tl.tensor, given: tl.tensor, classes: tl.tensor, listed: tl.tensor, inside: tl.tensor
) -> tl.tensor:
    """``classes`` holds the listed labels in order, then whether each row of settings is whole."""
    sound = inside
    if given.dtype.is_floating():
        wide = given.to(tl.float64)
        sound = (tl.floor(wide) == wide) & (tl.abs(wide) < 2.0**63)
        label = tl.where(sound, wide, 0).to(tl.int64)
    else:
        label = given.to(tl.int64)
    found = tl.zeros(label.shape, tl.int32)
    span = listed
    while span > 1:
        half = span // 2
        found += tl.where(tl.load(classes + found + half) <= label, half, 0)
        span -= half
    found = tl.where(tl.load(classes + found) == label, found, listed)
    tl.store(ids, label, inside)
    tl.store(ids + 1, found, inside)
    return sound & (tl.load(classes + listed + found) != 0)


# The caller's tensors are among them, as a slice's alignment varies from call to call.
@kernel(
    *("listed", "box_page", "score_page", "label_page", "angle_page"),
    *("counts", "boxes", "scores", "labels", "angles"),
)
def load_inputs(
    records: tl.tensor,
    ids: tl.tensor,
    tallies: tl.tensor,
    pictures: tl.tensor,
    width: tl.tensor,
    ranking: tl.tensor,
    keys: tl.tensor,
    starts: tl.tensor,
    counts: tl.tensor,
    boxes: tl.tensor,
    box_page: tl.tensor,
    box_step: tl.tensor,
    corner_step: tl.tensor,
    scores: tl.tensor,
    score_page: tl.tensor,
    score_step: tl.tensor,
    labels: tl.tensor,
    label_page: tl.tensor,
    label_step: tl.tensor,
    angles: tl.tensor,
    angle_page: tl.tensor,
    angle_step: tl.tensor,
    classes: tl.tensor,
    listed: tl.tensor,
    not_negative: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    """Writes ``ranking``, or ``keys`` to be sorted, whichever is given.

    An input's row lies at ``picture * page + (start + row) * step``, which covers padded tensors,
    pictures laid end to end, and slices of either.
    """
    picture = (tl.program_id(0) % pictures).to(tl.int64)
    rows = tl.program_id(0) // pictures * tile + tl.arange(0, tile)
    start = tl.load(starts + picture) if starts is not None else picture * 0
    asked = tl.load(counts + picture).to(tl.int64) if counts is not None else width
    count = tl.minimum(tl.maximum(asked, 0), width).to(tl.int32)
    real, inside = rows < count, rows < width
    source, at = start + rows, picture * width + rows
    record = records + at * RECORD
    dtype: tl.constexpr = records.dtype.element_ty

    box = boxes + picture * box_page + source * box_step
    corner = corner_step + picture * 0  # in 64 bits
    sound = load_axis(record, box, corner, real, inside)
    sound &= load_axis(record + 1, box + corner, corner, real, inside)

    scores += picture * score_page
    score, key = read_score(scores + source * score_step, real, dtype)
    sound &= is_finite(score)
    if not_negative:
        sound &= score >= 0
    tl.store(record + SCORE, tl.where(sound, score, 0), inside)

    if labels is not None:
        given = tl.load(labels + picture * label_page + source * label_step, real, 0)
        sound &= load_labels(ids + 2 * at, given, classes, listed, inside)
    if angles is not None:
        angle = tl.load(angles + picture * angle_page + source * angle_step, real, 0).to(tl.float64)
        sound &= is_finite(angle)
        angle = tl.where(sound, angle, 0)
        upright = angle == tl.full((), _RIGHT_ANGLE, tl.float64)
        tl.store(record + COS, tl.where(upright, 0, tl.cos(angle)).to(dtype), inside)
        tl.store(record + SIN, tl.sin(angle).to(dtype), inside)

    # Programs may race on these two words, but only to write the same value.
    tl.store(tallies + picture, count)
    tl.store(tallies + pictures, 1, (tl.max((real & ~sound).to(tl.int32)) > 0) | (asked != count))

    if keys is not None:
        tl.store(keys + at, key, inside)
    else:
        # A row's place is the number of better rows. For few rows this beats launching a sort.
        better = tl.zeros((tile, _RIVALS), tl.int32)
        for first in range(0, count, _RIVALS):
            others = first + tl.arange(0, _RIVALS)[None, :]
            _, rival = read_score(scores + (start + others) * score_step, others < count, dtype)
            ahead = (rival > key[:, None]) | ((rival == key[:, None]) & (others < rows[:, None]))
            better += ahead.to(tl.int32)
        tl.store(ranking + picture * width + tl.sum(better, 1), rows, real)
