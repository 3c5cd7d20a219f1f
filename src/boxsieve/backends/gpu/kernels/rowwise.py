"""Kernels that look at each box alone: the score filter, and the gathering of the result."""

import triton.language as tl

from boxsieve.backends.gpu.kernels.memory import (
    RECORD,
    SCORE,
    kernel,
    label_of,
    length,
    ranked_tile,
    settings_of,
    tally,
)


@kernel("wanted")
def keep_above(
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
    tile: tl.constexpr,
) -> None:
    """One program for each picture. Settings: the threshold."""
    picture = tl.program_id(0)
    count = length(tl.load(tally(tallies, stage, pictures) + picture), most)
    base = picture * width
    first, found = count * 0, count * 0
    while (first < count) & (found < wanted):
        rows, real = ranked_tile(ranking + base, count, first, tile)
        threshold = tl.load(settings_of(settings, ids, base + rows))
        stays = real & (tl.load(records + (base + rows) * RECORD + SCORE) > threshold)
        tl.store(survivors + base + found + tl.cumsum(stays.to(tl.int32), 0) - 1, rows, stays)
        found += tl.sum(stays.to(tl.int32))
        first += tile
    tl.store(tally(tallies, stage + 1, pictures) + picture, found)


@kernel()
def collect(
    records: tl.tensor,
    ids: tl.tensor,
    tallies: tl.tensor,
    pictures: tl.tensor,
    width: tl.tensor,
    stage: tl.tensor,
    ranking: tl.tensor,
    most: tl.tensor,
    boxes: tl.tensor,
    scores: tl.tensor,
    labels: tl.tensor,
    indices: tl.tensor,
    tile: tl.constexpr,
) -> None:
    """Lays the pictures' detections end to end."""
    picture, first = tl.program_id(0) % pictures, tl.program_id(0) // pictures * tile
    words, lanes = tally(tallies, stage, pictures), tl.arange(0, tile)
    rows, real = ranked_tile(
        ranking + picture * width, length(tl.load(words + picture), most), first, tile
    )
    places = first + lanes
    for earlier in range(0, picture, tile):
        places += tl.sum(
            length(tl.load(words + earlier + lanes, earlier + lanes < picture, 0), most)
        )
    at = picture * width + rows
    tl.store(indices + places, rows, real)
    tl.store(labels + places, label_of(ids, at), real)
    tl.store(scores + places, tl.load(records + at * RECORD + SCORE), real)
    sides = tl.arange(0, 4)[None, :]
    box = tl.load(records + at[:, None] * RECORD + sides)
    tl.store(boxes + places[:, None] * 4 + sides, box, real[:, None])
