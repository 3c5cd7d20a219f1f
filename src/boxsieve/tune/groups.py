"""Groups of like pictures, so that cross-validation never tests on a near copy of its examples."""

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.spatial import KDTree

from boxsieve import box_iou
from boxsieve.boxes.sets import Picture, Truth
from boxsieve.errors import InputError
from boxsieve.tune.copies import LoadImage, find_copies

FOLDS = 5
_NEIGHBOURS = 4
# The mean IoU of two pictures' targets. A target or two can meet by chance.
_ALIKE, _ALIKE_BY_CHANCE, _FEW_TARGETS = 0.6, 0.85, 2
_BOXES_ASKED, _BOXES_COMPARED = 6, 200
_MOST_GROUPS = 30

Numbers = NDArray[np.int64]


class Grouping(NamedTuple):
    """Each picture's group, and how many independent scenes the pictures are worth."""

    numbers: Numbers
    scenes: int


def find_groups(truth: Truth, load_image: LoadImage | None = None) -> Grouping:
    """Number each picture's group, so that groups with near numbers hold near frames.

    Copies, and pictures whose targets lie in the same places, form a scene. A scene stays whole
    unless it would fill more than a fold; then it is cut into runs of frames, copies together.
    Small scenes that follow each other by name are joined, which covers footage that moves too fast
    to look alike.
    """
    count = len(truth.pictures)
    by_name = np.array(sorted(range(count), key=lambda i: _natural_key(truth.pictures[i])))
    targets = truth.select(~truth.ignore).select_pictures(by_name)
    copies = find_copies(targets, load_image)
    links = np.vstack([copies[:, :2].astype(np.int64), _alike_layouts(targets)])
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(count, count)).tocsr()
    graph = graph + graph.T
    scenes = connected_components(graph, directed=False)[1]
    originals = _merged_copies(copies, count)

    groups = np.empty(count, dtype=np.int64)
    group = filled = 0
    for scene in _spread(_split_by(np.arange(count), scenes), targets):
        too_large = len(scene) > count / FOLDS
        frames = _in_sequence(scene, graph) if too_large else scene
        for run in _split_by(frames, originals[frames]) if too_large else [scene]:
            if filled and filled + len(run) > count / FOLDS / (2 if too_large else 1):
                group, filled = group + 1, 0
            groups[by_name[run]] = group
            filled += len(run)
        if filled >= count / _MOST_GROUPS:
            group, filled = group + 1, 0
    return Grouping(groups, _effective_count(scenes, targets))


def number_groups(given: Sequence[Hashable], truth: Truth) -> Grouping:
    """Number the caller's own groups, as far as possible in the order of their first pictures."""
    numbers = {group: number for number, group in enumerate(dict.fromkeys(given))}
    if len(numbers) < FOLDS:
        raise InputError(f"cross-validation needs at least {FOLDS} groups, not {len(numbers)}")
    groups, targets = np.array([numbers[group] for group in given]), truth.select(~truth.ignore)
    for number, pictures in enumerate(_spread(_split_by(np.arange(len(groups)), groups), targets)):
        groups[pictures] = number
    return Grouping(groups, _effective_count(groups, targets))


def _effective_count(groups: Numbers, targets: Truth) -> int:
    """Kish's count: how many groups of one size would tell as much about the targets as these."""
    sizes = np.bincount(groups, np.diff(targets.offsets) > 0)
    return round(float(sizes.sum() ** 2 / (sizes**2).sum()))


def _spread(scenes: list[Numbers], targets: Truth) -> list[Numbers]:
    """The scenes in their order, but with any class that would fill one fold spread over all.

    Names often sort pictures by class, or into good and bad. The recipe that is tested on such a
    fold would have been made without that class.
    """
    sizes, pictures = np.array([len(scene) for scene in scenes]), np.concatenate(scenes)
    scene_at = np.repeat(np.arange(len(scenes)), sizes)
    targets = targets.select_pictures(pictures)
    shown = np.unique(np.column_stack([targets.labels, targets.picture_of_row()]), axis=0)
    has_targets = np.diff(targets.offsets) > 0
    kinds = [np.flatnonzero(has_targets), np.flatnonzero(~has_targets)]
    kinds += np.split(shown[:, 1], np.flatnonzero(np.diff(shown[:, 0])) + 1)
    strata = np.zeros(len(scenes), np.int64)
    for number, places in enumerate(sorted(kinds, key=len, reverse=True), 1):  # the rarest wins
        half = len(places) // 2
        if half >= FOLDS and (places[half:] - places[:-half]).min() < len(pictures) / FOLDS:
            strata[scene_at[places]] = number
    shares = np.empty(len(scenes))
    for members in _split_by(np.arange(len(scenes)), strata):
        shares[members] = (np.cumsum(sizes[members]) - sizes[members] / 2) / sizes[members].sum()
    return [scenes[at] for at in np.argsort(shares, kind="stable")]


def deal_folds(groups: Numbers) -> Numbers:
    """Each group's fold: consecutive groups, with about the same number of pictures in each."""
    sizes = np.bincount(groups)
    middles = np.cumsum(sizes) - sizes / 2
    starts = [0]
    for fold in range(1, FOLDS):
        even = int(np.searchsorted(middles, fold * len(groups) / FOLDS))
        starts.append(min(max(even, starts[-1] + 1), len(sizes) - (FOLDS - fold)))
    return np.searchsorted(starts, np.arange(len(sizes)), side="right") - 1


def _natural_key(picture: Picture) -> list[tuple[int, str]]:
    """Sorts frame9 before frame10, and keeps the pictures of one camera's size together."""
    parts = re.split(r"([0-9]+)", picture.name or str(picture.id))
    numbers = (part.lstrip("0") for part in parts[1::2])
    keys = [(0, part) for part in parts]
    keys[1::2] = [(len(number), number) for number in numbers]
    return [(picture.width or 0, ""), (picture.height or 0, ""), *keys]


def _split_by(pictures: Numbers, keys: Numbers) -> list[Numbers]:
    """The pictures of each key, in the order in which the keys first come."""
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(firsts[inverse], kind="stable")
    return np.split(pictures[order], np.flatnonzero(np.diff(keys[order])) + 1)


def _in_sequence(scene: Numbers, graph: csr_array) -> Numbers:
    """A scene's frames by name or, where names say nothing, by a walk from one to its like."""
    inside = graph[scene][:, scene]
    if np.count_nonzero(inside.diagonal(1)) >= len(scene) / 2:
        return scene
    return scene[reverse_cuthill_mckee(inside, symmetric_mode=True)]


def _merged_copies(copies: NDArray[np.float64], count: int) -> Numbers:
    """One number for a picture and its copies. The surest links come first, up to a fold's size."""
    merged = DisjointSet(range(count))
    for first, second in copies[np.argsort(-copies[:, 2], kind="stable"), :2].astype(int).tolist():
        if merged.subset_size(first) + merged.subset_size(second) <= count / FOLDS:
            merged.merge(first, second)
    return np.array([merged[position] for position in range(count)])


def _alike_layouts(targets: Truth) -> Numbers:
    layouts = [targets.boxes[targets.rows(i)] for i in range(len(targets.pictures))]
    labelled = np.flatnonzero(np.diff(targets.offsets))
    pairs = [
        (first, second, _ALIKE)
        for step in range(1, _NEIGHBOURS)
        for first, second in zip(labelled[:-step], labelled[step:], strict=True)
    ]
    # Where names say nothing, a frame's neighbours are those with a box nearest to one of its own.
    owners = targets.picture_of_row()
    asked = np.flatnonzero(np.arange(len(owners)) - targets.offsets[owners] < _BOXES_ASKED)
    count = min(_NEIGHBOURS + 1, len(owners))
    nearest = KDTree(targets.boxes).query(targets.boxes[asked], count)[1]
    near = np.column_stack([owners[asked].repeat(count), owners[nearest.ravel()]])
    pairs += [
        (first, other, _ALIKE if len(layouts[first]) > _FEW_TARGETS else _ALIKE_BY_CHANCE)
        for first, other in np.unique(near, axis=0)
    ]
    return np.array(
        [(a, b) for a, b, least in pairs if a == b or _likeness(layouts[a], layouts[b]) > least]
    )


def _likeness(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    """The mean IoU of each box with its best partner in the other picture."""
    forward = box_iou(first[:_BOXES_COMPARED], second).max(axis=1)
    backward = box_iou(second[:_BOXES_COMPARED], first).max(axis=1)
    return float(np.concatenate([forward, backward]).mean())
