"""A plan on a whole set of pictures."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from boxsieve.backends.inputs import Inputs
from boxsieve.backends.native import run_many
from boxsieve.backends.options import thread_count
from boxsieve.backends.steps import Plan
from boxsieve.boxes.arrays import Array
from boxsieve.boxes.columns import joined
from boxsieve.boxes.sets import Picture, ScoredBoxes

_PICTURES_AT_ONCE = 256

LoadImage = Callable[[Picture], Any] | None


def inputs_of(
    plan: Plan,
    candidates: ScoredBoxes,
    positions: range,
    load_image: LoadImage,
    angles: Array,
    models: Array,
) -> list[tuple[Any, ...]]:
    """Some pictures, as fields of ``Inputs``. ``angles`` and ``models`` are the whole set's."""
    pictures = candidates.pictures[positions.start : positions.stop]
    offsets = candidates.offsets[positions.start : positions.stop + 1].tolist()
    spans = list(map(slice, offsets, offsets[1:]))

    def parts(column: Any) -> list[Any]:
        return [None] * len(spans) if column is None else [column[rows] for rows in spans]

    images, directions = parts(None), parts(angles)
    for place, rows in enumerate(spans):
        if load_image and rows.stop > rows.start:
            images[place] = load_image(pictures[place])
        elif load_image and angles is None:
            directions[place] = 0.0
    has_sizes = not candidates.relative
    fields = Inputs(
        parts(candidates.boxes if candidates.shapes is None else candidates.shapes),
        parts(candidates.scores),
        parts(candidates.labels),
        images,
        directions,
        parts(models),
        [(p.height, p.width) if has_sizes and p.height and p.width else None for p in pictures],
        parts(None),
        parts(candidates.columns.get("tile") if plan.needs_tiles else None),
    )
    return list(zip(*fields, strict=True))


def run_on_set(
    plan: Plan,
    candidates: ScoredBoxes,
    load_image: LoadImage,
    angles: Array,
    models: Array,
    threads: int | None,
    advance: Callable[[int], object] | None,
) -> tuple[ScoredBoxes, Array]:
    """The detections with all their columns, and the row of the candidates that each came from."""
    at_once = thread_count(threads) if load_image else _PICTURES_AT_ONCE
    found: list[tuple[Any, ...]] = []
    for first in range(0, len(candidates.pictures), at_once):
        part = candidates.pictures[first : first + at_once]
        positions = range(first, first + len(part))
        pictures = inputs_of(plan, candidates, positions, load_image, angles, models)
        found += run_many(plan, pictures, threads, [p.name or p.id for p in part])
        if advance:
            advance(len(part))
    counts = [len(result[1]) for result in found]
    if not any(counts):
        return candidates.take(rows := np.zeros(0, np.int64), counts), rows
    filled = (result for result in found if len(result[1]))
    boxes, scores, _, rows, *shapes = map(joined, zip(*filled, strict=True))
    rows += np.repeat(candidates.offsets[:-1], counts)
    followers = replace(candidates, shapes=None).take(rows, counts)
    return replace(followers, boxes=boxes, scores=scores, shapes=next(iter(shapes), None)), rows
