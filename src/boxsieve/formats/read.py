"""Reading truth and candidates in any format."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.choices import BoxFormat, Format, Geometry, ScoreColumn, SizeMismatch
from boxsieve.errors import InputError
from boxsieve.formats.coco import read_coco
from boxsieve.formats.columns import Where
from boxsieve.formats.complete import complete_candidates, complete_truth, with_geometry
from boxsieve.formats.detect import detect_format
from boxsieve.formats.names import Names, read_keypoint_shape, read_names
from boxsieve.formats.npz import read_npz
from boxsieve.formats.options import Request
from boxsieve.formats.rows import Rows
from boxsieve.formats.splits import in_split, splits_of
from boxsieve.formats.table import read_csv
from boxsieve.formats.tools.cvat import read_cvat
from boxsieve.formats.tools.datasets import read_dota, read_kitti, read_mot, read_visdrone
from boxsieve.formats.tools.detectors import read_darknet, read_ultralytics
from boxsieve.formats.tools.label_studio import read_label_studio
from boxsieve.formats.tools.labelme import read_labelme
from boxsieve.formats.tools.voc import read_voc
from boxsieve.formats.yolo import read_yolo
from boxsieve.output import PathLike

_READERS: dict[Format, Callable[[Path, Request], Rows]] = {
    "coco": read_coco,
    "yolo": read_yolo,
    "csv": read_csv,
    "npz": read_npz,
    "voc": read_voc,
    "labelme": read_labelme,
    "cvat": read_cvat,
    "label-studio": read_label_studio,
    "ultralytics": read_ultralytics,
    "darknet": read_darknet,
    "mot": read_mot,
    "dota": read_dota,
    "kitti": read_kitti,
    "visdrone": read_visdrone,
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
    size_mismatch: SizeMismatch | None = None,
    geometry: Geometry = "upright",
    columns: str | None = None,
    further: bool = True,
) -> Truth:
    """Read labelled boxes: COCO, YOLO, Pascal VOC, LabelMe, CVAT, Label Studio, CSV and more.

    Crowds and difficult objects become ignore regions. Empty boxes are left out and counted.

    Args:
        path: A file, a folder of label files, or a YOLO ``data.yaml``.
        images: The pictures' folder. By default they are looked for beside the labels.
        names: Class names for a file that has only ids: a file, a list or a mapping.
        split: Which split of a data set. By default ``val`` of a YOLO set, and all of any other.
        format: By default, told from the suffix and the content.
        box_format: The form of boxes whose columns don't show it.
        encoding: Of text files without a byte order mark.
        allow_relative: Where boxes are fractions of pictures of unknown size, return them so,
            with ``relative`` set, instead of raising an error.
        size_mismatch: Where the labels state another size than a picture's file has: ``"keep"``
            the boxes, ``"scale"`` them, ``"turn"`` them as its EXIF data says, or ``"ignore"``
            the file. By default that is an error.
        geometry: ``"rotated"`` or ``"mask"`` gives the set its ``shapes``. By default each shape
            gives its upright bounds.
        columns: What the fields of text without a header are, as in ``"class,x1,y1,x2,y2"``.
        further: Keep the file's other fields, such as keypoints, as the set's ``columns``.
    """
    request = make_request(
        images,
        names,
        scored=False,
        encoding=encoding,
        format=format,
        box_format=box_format,
        split=split,
        size_mismatch=size_mismatch,
        geometry=geometry,
        columns=columns,
        further=further,
    )
    return read_bounds(path, request, allow_relative).shaped(geometry)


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
    size_mismatch: SizeMismatch | None = None,
    geometry: Geometry = "upright",
    columns: str | None = None,
) -> ScoredBoxes:
    """Read a detector's boxes: COCO, YOLO text, ultralytics' results, CSV, ``.npz`` and more.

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
        size_mismatch: Likewise.
        geometry: Likewise.
        columns: Likewise.
    """
    request = make_request(
        images,
        names,
        scored=True,
        encoding=encoding,
        format=format,
        box_format=box_format,
        score_column=score_column,
        size_mismatch=size_mismatch,
        geometry=geometry,
        columns=columns,
    )
    return read_bounds(path, request, allow_relative, index).shaped(geometry)


def make_request(images: PathLike | None, names: Names | None, **options: Any) -> Request:
    request = Request(images=None if images is None else Path(images), **options)
    if names is None:
        return request
    return replace(
        request,
        class_names=read_names(names, request.encoding),
        keypoint_shape=read_keypoint_shape(names, request.encoding),
    )


class Bounds(NamedTuple):
    """Boxes whose shapes are still columns, as making those can need sizes from another file."""

    boxes: Any
    where: Where
    is_form_assumed: bool

    def shaped(self, geometry: Geometry) -> Any:
        return with_geometry(self.boxes, self.where, geometry)


def read_bounds(
    path: PathLike, request: Request, allow_relative: bool, index: PathLike | None = None
) -> Bounds:
    try:
        split = request.split
        place, request = in_split(Path(path), request)
        found, format = detect_format(place, request)
        rows = _READERS[format](found, request)
        if request.split and not splits_of(found, replace(request, format=format)):
            rows.notes.append(f"{path} has no splits to choose from, so all of it is read")
        elif split and (place != Path(path) or format == "cvat"):
            rows.notes.append(f"{path}: read the split {split!r}; --split chooses another")
        rows.columns = {k: v for k, v in rows.columns.items() if request.wants(k) or k == "area"}
        boxes = (rows.to_candidates if request.scored else rows.to_truth)(request.geometry)
    except InputError as error:
        if request.scored:
            raise
        raise InputError(re.sub(r" --(box-format|columns)", r" --truth-\1", str(error))) from None
    facts = rows.where, rows.is_form_assumed
    del rows
    if isinstance(boxes, Truth):
        return Bounds(complete_truth(boxes, request, allow_relative), *facts)
    return Bounds(complete_candidates(boxes, request, index, allow_relative), *facts)
