"""Pictures that are copies of each other, as augmented exports hold them under any names."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.sparse import coo_array
from scipy.spatial import KDTree

from boxsieve.boxes.sets import Picture, Truth

LoadImage = Callable[[Picture], NDArray[np.uint8]]
Array = NDArray[np.float64]
_MOST_COPIES = 16
_TARGETS_ASKED = 30  # of a picture
_PAIR_TOLERANCE, _LONE_TOLERANCE = 0.02, 0.002  # as shares of a box's size
_SHARE_OF_TARGETS = 0.4
_PATCH = 12
_LEAST_CORRELATION = 0.95
_PATCHES_AT_ONCE = 256


def find_copies(targets: Truth, load_image: LoadImage | None) -> Array:
    """Rows of two pictures' positions and how surely they are copies, from 0 to 1."""
    links = [_by_name(targets), *_by_boxes(targets)]
    if load_image is not None:
        links.append(_by_pixels(targets, load_image))
    return np.vstack(links)


def _by_name(targets: Truth) -> Array:
    """Roboflow names each copy after its original: NAME_jpg.rf.HASH.jpg."""
    firsts: dict[str, int] = {}
    names = (str(picture).partition(".rf.") for picture in targets.pictures)
    links = [
        (firsts.setdefault(stem, position), position, 1.0)
        for position, (stem, mark, _) in enumerate(names)
        if mark
    ]
    return np.reshape(links, (-1, 3))


def _by_boxes(targets: Truth) -> list[Array]:
    """Compare what survives a shift, a mirror and a quarter turn.

    For a target with a neighbour, that is the shape of the pair at any scale. A lone target has
    only its sides, so they must be all but equal.
    """
    owners, counts = targets.picture_of_row(), np.diff(targets.offsets)
    centres = (targets.boxes[:, :2] + targets.boxes[:, 2:]) / 2
    sides = np.log(np.sort(targets.boxes[:, 2:] - targets.boxes[:, :2]).clip(1e-9))
    size = sides.mean(axis=1, keepdims=True)
    apart = np.column_stack([centres, owners * 4 * (np.abs(centres).max(initial=0) + 1)])
    lone, rows = counts[owners] == 1, np.flatnonzero(counts[owners] > 1)
    neighbours = KDTree(apart).query(apart[rows], [2])[1][:, 0]
    offsets = np.sort(np.abs(centres[neighbours] - centres[rows])) / np.exp(size[rows])
    shapes = np.hstack([sides[rows, :1] - size[rows], sides[neighbours] - size[rows], offsets])
    return [
        _by_votes(sides[lone], owners[lone], _LONE_TOLERANCE),
        _by_votes(shapes, owners[rows], _PAIR_TOLERANCE),
    ]


def _by_votes(keys: Array, owners: NDArray[np.int64], tolerance: float) -> Array:
    """Link two pictures if many keys of one have a near twin in the other."""
    if not len(keys):
        return np.empty((0, 3))
    asked = np.flatnonzero(np.arange(len(keys)) - np.searchsorted(owners, owners) < _TARGETS_ASKED)
    gaps, twins = KDTree(keys).query(
        keys[asked], _MOST_COPIES + 1, p=np.inf, distance_upper_bound=tolerance
    )
    # A key with more twins than a picture has copies is only a usual shape.
    query, rank = np.nonzero(np.isfinite(gaps) & np.isinf(gaps[:, -1:]))
    ours, theirs = owners[asked[query]], owners[twins[query, rank]]
    closeness = 1 - gaps[query, rank] / tolerance / 2
    votes = coo_array((closeness, (ours, theirs)), shape=(owners[-1] + 1,) * 2)
    votes.sum_duplicates()
    shares = np.minimum(votes.data / np.bincount(owners[asked])[votes.row], 1)
    return np.column_stack([votes.row, votes.col, shares])[shares > _SHARE_OF_TARGETS]


def _by_pixels(targets: Truth, load_image: LoadImage) -> Array:
    """Compare the largest targets: whole pictures of one fixed camera would all look alike."""
    patches = np.stack([_patch(targets, at, load_image) for at in range(len(targets.pictures))])
    turned = [np.rot90(each, k, (1, 2)) for each in (patches, patches[:, ::-1]) for k in range(4)]
    flat, links = patches.reshape(len(patches), -1), []
    for first in range(0, len(flat), _PATCHES_AT_ONCE):
        part = slice(first, first + _PATCHES_AT_ONCE)
        alike = np.max([each[part].reshape(-1, _PATCH**2) @ flat.T for each in turned], axis=0)
        close = alike > _LEAST_CORRELATION
        ours, theirs = np.nonzero(close & (close.sum(axis=1, keepdims=True) <= _MOST_COPIES))
        links.append(np.column_stack([ours + first, theirs, alike[ours, theirs]]))
    return np.vstack(links)


def _patch(targets: Truth, position: int, load_image: LoadImage) -> NDArray[np.float32]:
    """The largest target with its surroundings, or else the whole picture, at unit contrast."""
    image = Image.fromarray(load_image(targets.pictures[position])).convert("L")
    if len(boxes := targets.boxes[targets.rows(position)]):
        sides = boxes[:, 2:] - boxes[:, :2]
        largest = sides.prod(axis=1).argmax()
        around = boxes[largest] + np.concatenate([-sides[largest], sides[largest]]) / 4
        x1, y1, x2, y2 = around.clip(0, image.size * 2).round().tolist()
        image = image.crop((x1, y1, max(x2, x1 + 1), max(y2, y1 + 1)))
    patch = np.asarray(image.resize((_PATCH, _PATCH), Image.Resampling.BOX), np.float32)
    patch = patch - patch.mean()
    return patch / max(float(np.linalg.norm(patch)), 1e-6)
