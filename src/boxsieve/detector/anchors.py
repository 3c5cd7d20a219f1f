"""Anchors by k-means over box sizes, with IoU as the likeness."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import Truth
from boxsieve.detector.card import ANCHOR_COUNT
from boxsieve.detector.sizing import Sizing
from boxsieve.errors import InputError
from boxsieve.pictures import picture_size

REACH = 4.0  # a head can make a side at most this many times its anchor's
_MAX_BOXES = 20_000
_RESTARTS = 5
_MAX_ROUNDS = 60

Sizes = NDArray[np.float64]


@dataclass(frozen=True)
class Coverage:
    """How well anchors fit boxes.

    Attributes:
        mean_iou: The mean IoU of a box with its best anchor, centre on centre.
        above_half: The share of boxes for which that IoU is above 0.5.
        reachable: The share of boxes within a factor of four of some anchor, on both sides.
    """

    mean_iou: float
    above_half: float
    reachable: float


def resized_sizes(truth: Truth, sizing: Sizing) -> Sizes:
    """The widths and heights of the targets, once their pictures are resized."""
    factors = []
    for picture in truth.pictures:
        size = (picture.width or 0, picture.height or 0)
        if sizing.long_side and not all(size):
            if picture.path is None:
                raise InputError(f"{picture}: its size is unknown; give its folder with --images")
            size = picture_size(picture.path)
        factors.append(sizing.factor(*size))
    sizes = truth.boxes[:, 2:] - truth.boxes[:, :2]
    return (sizes * np.array(factors)[truth.picture_of_row(), None])[~truth.ignore]


def fit_anchors(sizes: Sizes, seed: int = 0) -> Sizes:
    """Nine widths and heights, by rising area, for ``(N, 2)`` widths and heights."""
    sizes = sizes[sizes.min(axis=1) > 0]
    if not len(sizes):
        raise InputError("fitting anchors needs at least one box with an area")
    rng = np.random.default_rng(seed)
    if len(sizes) > _MAX_BOXES:
        sizes = rng.choice(sizes, _MAX_BOXES, replace=False)
    tries = [_refine(sizes, _spread_seeds(sizes, rng)) for _ in range(_RESTARTS)]
    best = max(tries, key=lambda anchors: _iou(sizes, anchors).max(axis=1).mean())
    return best[np.argsort(best.prod(axis=1), kind="stable")]


def measure_coverage(sizes: Sizes, anchors: Sizes) -> Coverage:
    sizes = sizes[sizes.min(axis=1) > 0]
    best = _iou(sizes, anchors).max(axis=1)
    misfit = np.abs(np.log(sizes[:, None] / anchors)).max(axis=2).min(axis=1)
    return Coverage(
        float(best.mean()), float((best > 0.5).mean()), float((misfit < np.log(REACH)).mean())
    )


def _iou(sizes: Sizes, anchors: Sizes) -> NDArray[np.float64]:
    shared = np.minimum(sizes[:, :1], anchors[:, 0]) * np.minimum(sizes[:, 1:], anchors[:, 1])
    return shared / (sizes.prod(axis=1)[:, None] + anchors.prod(axis=1) - shared)


def _spread_seeds(sizes: Sizes, rng: np.random.Generator) -> Sizes:
    """k-means++: each seed is likelier the worse the earlier ones fit it."""
    seeds = [rng.choice(sizes)]
    while len(seeds) < ANCHOR_COUNT:
        weights = (1 - _iou(sizes, np.array(seeds)).max(axis=1)) ** 2 + 1e-12
        seeds.append(rng.choice(sizes, p=weights / weights.sum()))
    return np.array(seeds, dtype=np.float64)


def _refine(sizes: Sizes, anchors: Sizes) -> Sizes:
    for _ in range(_MAX_ROUNDS):
        nearest = _iou(sizes, anchors).argmax(axis=1)
        moved = anchors.copy()
        for cluster in np.unique(nearest):
            moved[cluster] = np.median(sizes[nearest == cluster], axis=0)
        if np.array_equal(moved, anchors):
            break
        anchors = moved
    return anchors
