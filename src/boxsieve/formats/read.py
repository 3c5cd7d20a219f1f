"""Reading truth and candidates in any format."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from boxsieve.boxes.sets import BoxSet, ScoredBoxes, Truth
from boxsieve.errors import InputError
from boxsieve.formats import locate
from boxsieve.formats.align import align
from boxsieve.formats.classes import ClassMap, used_labels
from boxsieve.formats.coco import check_not_corners, read_coco, read_index
from boxsieve.formats.detect import detect_format
from boxsieve.formats.matching import match_pictures
from boxsieve.formats.names import Names, read_names
from boxsieve.formats.npz import read_npz
from boxsieve.formats.options import (
    BoxFormat,
    Format,
    Request,
    ScoreColumn,
    UnmatchedPictures,
    check_choice,
)
from boxsieve.formats.rows import Rows
from boxsieve.formats.shapes import read_labelme, read_voc
from boxsieve.formats.table import read_csv
from boxsieve.formats.wording import count, some
from boxsieve.formats.yolo import read_yolo
from boxsieve.output import PathLike

_READERS: dict[Format, Callable[[Path, Request], Rows]] = {
    "coco": read_coco,
    "yolo": read_yolo,
    "voc": read_voc,
    "labelme": read_labelme,
    "csv": read_csv,
    "npz": read_npz,
}


def read_truth(
    path: PathLike,
    *,
    images: PathLike | None = None,
    names: Names | None = None,
    split: str | None = None,
    format: Format | None = None,
    box_format: BoxFormat | None = None,
    encoding: str = "utf-8",
    allow_relative: bool = False,
) -> Truth:
    """Read labelled boxes: COCO, YOLO, Pascal VOC, LabelMe or CSV.

    Crowds and difficult objects become ignore regions. Empty boxes are left out and counted.

    Args:
        path: A file, a folder of label files, or a YOLO ``data.yaml``.
        images: The pictures' folder. By default they are looked for beside the labels.
        names: Class names for a file that has only ids: a file, a list or a mapping.
        split: Which split of a ``data.yaml``; by default ``val``.
        format: By default, told from the suffix and the content.
        box_format: The form of boxes whose columns don't show it.
        encoding: Of text files without a byte order mark.
        allow_relative: Where boxes are fractions of pictures of unknown size, return them so,
            with ``relative`` set, instead of raising an error.
    """
    request = _request(False, images, names, encoding, box_format=box_format, split=split)
    truth = _read_rows(Path(path), format, request).to_truth()
    _check_form(truth, box_format)
    truth = _with_names(truth, request)
    truth = locate.with_files(truth, Path(images)) if images else locate.with_nearby_files(truth)
    return _scaled(truth, allow_relative)


def read_candidates(
    path: PathLike,
    *,
    images: PathLike | None = None,
    index: PathLike | None = None,
    names: Names | None = None,
    format: Format | None = None,
    box_format: BoxFormat | None = None,
    score_column: ScoreColumn | None = None,
    encoding: str = "utf-8",
    allow_relative: bool = False,
) -> ScoredBoxes:
    """Read a detector's boxes: COCO results, COCO with scores, YOLO text, CSV or ``.npz``.

    Args:
        path: A file, or a folder with a file for each picture.
        images: The pictures' folder.
        index: A COCO file whose tables give the pictures' ids, names and sizes, and class names.
        names: Class names for a file that has only ids: a file, a list or a mapping.
        format: By default, told from the suffix and the content.
        box_format: The form of boxes whose columns don't show it.
        score_column: In YOLO text, whether the score is ``"last"`` or ``"second"``.
        encoding: Of text files without a byte order mark.
        allow_relative: As in :func:`read_truth`.
    """
    request = _request(
        True, images, names, encoding, box_format=box_format, score_column=score_column
    )
    candidates = _read_rows(Path(path), format, request).to_candidates()
    if index is not None:
        candidates = _with_index(candidates, read_index(Path(index), encoding))
    _check_form(candidates, box_format)
    candidates = _with_names(candidates, request)
    if images is not None:
        candidates = locate.with_sizes(locate.with_files(candidates, Path(images)))
    elif candidates.relative and locate.unsized(candidates):
        candidates = locate.with_nearby_files(candidates)
    return _scaled(candidates, allow_relative)


def read_pair(
    candidates: PathLike,
    truth: PathLike,
    *,
    images: PathLike | None = None,
    index: PathLike | None = None,
    names: Names | None = None,
    split: str | None = None,
    format: Format | None = None,
    truth_format: Format | None = None,
    box_format: BoxFormat | None = None,
    truth_box_format: BoxFormat | None = None,
    score_column: ScoreColumn | None = None,
    encoding: str = "utf-8",
    class_map: ClassMap | None = None,
    unmatched_pictures: UnmatchedPictures | None = None,
    skip_unmatched_classes: bool = False,
    allow_relative: bool = False,
) -> tuple[ScoredBoxes, Truth]:
    """:func:`read_candidates`, :func:`read_truth` and :func:`align` in one call."""
    known = read_truth(
        truth,
        images=images,
        names=names,
        split=split,
        format=truth_format,
        box_format=truth_box_format,
        encoding=encoding,
        allow_relative=True,
    )
    found = read_candidates(
        candidates,
        images=None if all(picture.path for picture in known.pictures) else images,
        index=index,
        names=names,
        format=format,
        box_format=box_format,
        score_column=score_column,
        encoding=encoding,
        allow_relative=True,
    )
    found, known = align(
        found,
        known,
        class_map=class_map,
        unmatched_pictures=unmatched_pictures,
        skip_unmatched_classes=skip_unmatched_classes,
        allow_relative=allow_relative,
    )
    _check_form(found, box_format)  # only now are the pictures' sizes known
    return found, known


def _request(
    scored: bool, images: PathLike | None, names: Names | None, encoding: str, **rest: object
) -> Request:
    return Request(
        scored=scored,
        encoding=encoding,
        images=None if images is None else Path(images),
        class_names=None if names is None else read_names(names, encoding),
        **rest,  # type: ignore[arg-type]
    )


def _read_rows(path: Path, format: Format | None, request: Request) -> Rows:
    check_choice("format", format, Format)
    option = "--format" if request.scored else "--truth-format"
    path, format = detect_format(path, format, request.encoding, option)
    try:
        return _READERS[format](path, request)
    except InputError as error:
        if request.scored:
            raise
        raise InputError(str(error).replace(" --box-format", " --truth-box-format")) from None


def _check_form(boxes: BoxSet, box_format: BoxFormat | None) -> None:
    if box_format is None and boxes.source.format in ("coco", "coco-results"):
        check_not_corners(boxes)


def _with_names(boxes: locate.Boxes, request: Request) -> locate.Boxes:
    if not request.class_names or boxes.class_names not in ({}, request.class_names):
        return boxes
    if unnamed := [label for label in used_labels(boxes) if label not in request.class_names]:
        raise InputError(
            f"{boxes.source.path}: the names, which go from {min(request.class_names)} to "
            f"{max(request.class_names)}, lack {count(len(unnamed), 'class')} ({some(unnamed)})"
        )
    return replace(boxes, class_names=request.class_names)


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


def _scaled(boxes: locate.Boxes, allow_relative: bool) -> locate.Boxes:
    if not boxes.relative:
        return boxes
    boxes = locate.with_sizes(boxes)
    return boxes if allow_relative and locate.unsized(boxes) else locate.in_pixels(boxes)
