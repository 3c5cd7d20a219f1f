"""Giving boxes what their own file lacks: class names, and their pictures' files and sizes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from boxsieve.boxes.sets import BoxSet, ScoredBoxes, Truth
from boxsieve.choices import BoxFormat, Geometry
from boxsieve.errors import InputError
from boxsieve.formats.coco import check_not_corners, read_index
from boxsieve.formats.columns import Where
from boxsieve.formats.geometry import Boxes, with_shapes
from boxsieve.formats.options import Request
from boxsieve.formats.pairing import locate
from boxsieve.formats.pairing.classes import used_labels, with_names
from boxsieve.formats.pairing.pictures import match_pictures
from boxsieve.formats.pairing.sizes import with_true_sizes
from boxsieve.formats.wording import count, some
from boxsieve.output import PathLike


def complete_truth(truth: Truth, request: Request, allow_relative: bool) -> Truth:
    check_form(truth, request.box_format)
    truth = with_names(truth, request.class_names)
    truth = (
        locate.with_files(truth, request.images)
        if request.images
        else locate.with_nearby_files(truth)
    )
    if request.images and not any(picture.path for picture in truth.pictures):
        note = f"{request.images} has none of the truth's pictures ({some(truth.pictures, 3)})"
        truth = replace(truth, notes=(*truth.notes, note))
    return _sized(truth, request, allow_relative)


def complete_candidates(
    candidates: ScoredBoxes, request: Request, index: PathLike | None, allow_relative: bool
) -> ScoredBoxes:
    if index is not None:
        candidates = _with_index(candidates, read_index(Path(index), request.encoding))
    check_form(candidates, request.box_format)
    candidates = with_names(candidates, request.class_names)
    if request.images is not None:
        candidates = locate.with_files(candidates, request.images)
    elif candidates.relative and locate.unsized(candidates):
        candidates = locate.with_nearby_files(candidates)
    return _sized(candidates, request, allow_relative)


def with_geometry(boxes: Boxes, where: Where, geometry: Geometry) -> Boxes:
    if geometry != "upright":
        return with_shapes(locate.in_pixels(boxes), geometry, where)
    if "rbox" in boxes.columns:
        advice = "rotated boxes count as their upright bounds; --geometry rotated keeps them"
    elif "segmentation" in boxes.columns and isinstance(boxes, ScoredBoxes):
        advice = "masks and polygons count as their boxes; --geometry mask or rotated uses them"
    else:
        return boxes
    return replace(boxes, notes=(*boxes.notes, f"{boxes.source.path}: {advice}"))


def check_form(boxes: BoxSet, box_format: BoxFormat | None) -> None:
    if box_format is None and boxes.source.format in ("coco", "coco-results"):
        check_not_corners(boxes)


def _with_index(candidates: ScoredBoxes, index: BoxSet) -> ScoredBoxes:
    source = candidates.source
    match = match_pictures(candidates.pictures, index.pictures, share_ids=source.has_picture_ids)
    counts = np.diff(candidates.offsets)
    pictures, strays = list(index.pictures), []
    for picture, at, boxes in zip(candidates.pictures, match.positions, counts, strict=True):
        if at >= 0:
            pictures[at] = locate.completed(pictures[at], picture)
        elif boxes:
            strays.append(picture.name or picture.id)
    if strays:
        raise InputError(
            f"{index.source.path}: the index lacks {count(len(strays), 'picture')} of "
            f"{source.path} ({some(strays)})"
        )
    candidates = locate.moved_to(candidates, pictures, match.positions)
    source = replace(
        source,
        has_picture_ids=index.source.has_picture_ids,
        lists_every_picture=index.source.lists_every_picture,
    )
    # An id that counts from 0 in a list of names needn't be the index's id of that class.
    takes_names = source.class_ids == "given" and not candidates.class_names
    if takes_names and set(used_labels(candidates)) <= set(index.class_names):
        candidates = replace(candidates, class_names=index.class_names)
    return replace(candidates, source=source)


def _sized(boxes: Boxes, request: Request, allow_relative: bool) -> Boxes:
    boxes = with_true_sizes(boxes, request.size_mismatch)
    if not boxes.relative:
        return boxes
    return boxes if allow_relative and locate.unsized(boxes) else locate.in_pixels(boxes)
