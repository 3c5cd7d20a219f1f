"""A contact sheet of a set of boxes."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import Picture, ScoredBoxes, Truth
from boxsieve.errors import InputError
from boxsieve.pictures.draw import class_colour, contact_sheet, draw_boxes
from boxsieve.pictures.files import picture_loader

MAX_BOXES_DRAWN = 30
_CELL = 480
_IGNORED = (170, 170, 170)
_BLANK = 58


def overview(boxes: ScoredBoxes | Truth, pictures: int = 12) -> NDArray[np.uint8]:
    """Draw pictures from all over the set. Of many candidates, the best-scored are drawn.

    Where a picture's file is not at hand, its boxes are drawn on a blank of its shape.
    """
    chosen = np.flatnonzero(np.diff(boxes.offsets))
    if not len(chosen):
        raise InputError(f"{boxes.source.path}: there are no boxes to draw")
    chosen = chosen[np.linspace(0, len(chosen) - 1, min(pictures, len(chosen))).astype(int)]
    load = picture_loader(boxes.pictures)
    tiles, titles = zip(*(_tile(boxes.select_pictures([i]), load) for i in chosen), strict=True)
    return contact_sheet(tiles, titles, cell=_CELL)


def _tile(
    one: ScoredBoxes | Truth, load: Callable[[Picture], NDArray[np.uint8]]
) -> tuple[NDArray[np.uint8], str]:
    picture, total = one.pictures[0], len(one.labels)
    if isinstance(one, ScoredBoxes):
        one = one.select(np.argsort(-one.scores, kind="stable")[:MAX_BOXES_DRAWN])
        endings = [f" {score:.2f}" for score in one.scores]
        ignored = np.zeros(len(endings), bool)
    else:
        endings = [" (ignored)" if flag else "" for flag in one.ignore]
        ignored = one.ignore
    if picture.path:
        image = load(picture)
        scale = np.tile(image.shape[1::-1], 2) if one.relative else 1
    else:
        extent = (1, 1) if one.relative else one.boxes[:, 2:].max(axis=0).clip(1e-9)
        known = picture.width and picture.height and not one.relative
        size = np.array((picture.width, picture.height) if known else extent, np.float64)
        scale = _CELL / size.max()
        image = np.full((size[::-1] * scale).round().clip(1).astype(int), _BLANK, np.uint8)
    is_to_scale, keypoints = picture.path and not one.relative, one.columns.get("keypoints")
    tile = draw_boxes(
        image,
        one.boxes * scale,
        shapes=one.shapes if is_to_scale else None,
        keypoints=keypoints if is_to_scale and getattr(keypoints, "ndim", 0) == 3 else None,
        captions=[one.class_name(c) + end for c, end in zip(one.labels, endings, strict=True)],
        colours=[
            _IGNORED if i else class_colour(c) for c, i in zip(one.labels, ignored, strict=True)
        ],
        max_side=_CELL,
    )
    shown = f" (best {len(one.labels)} of {total:,})" if len(one.labels) < total else ""
    return tile, f"{picture}{shown}"
