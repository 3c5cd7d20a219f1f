"""Groups of like pictures, so that cross-validation never tests on a near copy of its examples."""

import re
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from boxsieve import box_iou
from boxsieve.boxes.sets import Picture, Truth
from boxsieve.errors import InputError

FOLDS = 5
_NEIGHBOURS = 3
_ALIKE_IN_SEQUENCE = 0.6  # mean IoU of two pictures' targets
_ALIKE_ANYWHERE = 0.85
_BOXES_COMPARED = 200
_MOST_GROUPS = 30


def find_groups(truth: Truth) -> NDArray[np.int64]:
    """Number each picture's group, so that groups with near numbers hold near frames.

    Pictures whose targets lie in the same places form a scene. A scene stays whole unless it would
    fill more than a fold; then it is cut into runs of frames. Small scenes that follow each other
    by name are joined, which covers footage that moves too fast to look alike.
    """
    count = len(truth.pictures)
    by_name = np.array(sorted(range(count), key=lambda i: _natural_key(truth.pictures[i])))
    scenes = _scenes(truth.select(~truth.ignore).select_pictures(by_name))
    groups = np.empty(count, dtype=np.int64)
    group = filled = 0
    for run in _runs(scenes):
        groups[by_name[run]] = group
        filled += len(run)
        if filled >= count / _MOST_GROUPS:
            group, filled = group + 1, 0
    return groups


def number_groups(given: Sequence[Hashable]) -> NDArray[np.int64]:
    """Number the caller's own groups in the order of their first pictures."""
    numbers = {group: number for number, group in enumerate(dict.fromkeys(given))}
    if len(numbers) < FOLDS:
        raise InputError(f"cross-validation needs at least {FOLDS} groups, not {len(numbers)}")
    return np.array([numbers[group] for group in given])


def deal_folds(groups: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each group's fold: consecutive groups, with about the same number of pictures in each."""
    sizes = np.bincount(groups)
    middles = np.cumsum(sizes) - sizes / 2
    starts = [0]
    for fold in range(1, FOLDS):
        even = int(np.searchsorted(middles, fold * len(groups) / FOLDS))
        starts.append(min(max(even, starts[-1] + 1), len(sizes) - (FOLDS - fold)))
    return np.searchsorted(starts, np.arange(len(sizes)), side="right") - 1


def _natural_key(picture: Picture) -> list[tuple[int, str]]:
    """Sorts frame9 before frame10."""
    parts = re.split(r"([0-9]+)", picture.name or str(picture.id))
    numbers = (part.lstrip("0") for part in parts[1::2])
    keys = [(0, part) for part in parts]
    keys[1::2] = [(len(number), number) for number in numbers]
    return keys


def _runs(scenes: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    order = np.argsort(scenes, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(scenes[order])) + 1)
    for scene in sorted(members, key=lambda positions: positions[0]):
        too_large = len(scene) > len(scenes) / FOLDS
        pieces = min(len(scene), round(2 * FOLDS * len(scene) / len(scenes))) if too_large else 1
        yield from np.array_split(scene, pieces)


def _scenes(truth: Truth) -> NDArray[np.int64]:
    layouts = [truth.boxes[truth.rows(i)] for i in range(len(truth.pictures))]
    labelled = np.flatnonzero(np.diff(truth.offsets))
    pairs = [
        (first, second, _ALIKE_IN_SEQUENCE)
        for step in range(1, _NEIGHBOURS + 1)
        for first, second in zip(labelled[:-step], labelled[step:], strict=True)
    ]
    summaries = np.array([[*layouts[i].mean(axis=0), *layouts[i].std(axis=0)] for i in labelled])
    nearest = KDTree(summaries).query(summaries, min(_NEIGHBOURS + 1, len(labelled)))[1]
    pairs += [
        (first, labelled[other], _ALIKE_ANYWHERE)
        for first, others in zip(labelled, nearest.reshape(len(labelled), -1), strict=True)
        for other in others
    ]
    links = np.array(
        [(a, b) for a, b, least in pairs if a == b or _likeness(layouts[a], layouts[b]) > least]
    )
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(layouts),) * 2)
    return connected_components(graph, directed=False)[1]


def _likeness(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    """The mean IoU of each box with its best partner in the other picture."""
    forward = box_iou(first[:_BOXES_COMPARED], second).max(axis=1)
    backward = box_iou(second[:_BOXES_COMPARED], first).max(axis=1)
    return float(np.concatenate([forward, backward]).mean())
