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
    position: int,
    load_image: LoadImage,
    angles: Array,
    models: Array,
) -> Inputs:
    """One picture of a set. ``angles`` and ``models`` have an entry for each row of the set."""
    rows, picture = candidates.rows(position), candidates.pictures[position]
    has_boxes = rows.stop > rows.start
    has_size = picture.height and picture.width and not candidates.relative
    tiles = candidates.columns.get("tile") if plan.needs_tiles else None
    return Inputs(
        (candidates.boxes if candidates.shapes is None else candidates.shapes)[rows],
        candidates.scores[rows],
        candidates.labels[rows],
        load_image(picture) if load_image and has_boxes else None,
        angles[rows] if angles is not None else 0.0 if load_image and not has_boxes else None,
        None if models is None else models[rows],
        (picture.height, picture.width) if has_size else None,
        tiles=None if tiles is None else tiles[rows],
    )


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
        pictures = [
            inputs_of(plan, candidates, each, load_image, angles, models) for each in positions
        ]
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
