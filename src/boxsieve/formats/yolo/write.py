"""Boxes as a folder of YOLO text files."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count as counter
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from boxsieve.boxes.masks import Masks
from boxsieve.boxes.rotated import rotated_corners
from boxsieve.boxes.sets import BoxSet, Picture, ScoredBoxes, Truth
from boxsieve.errors import InputError
from boxsieve.formats.coco import encode_tables
from boxsieve.formats.columns import JSON, Columns
from boxsieve.formats.geometry import bounds_of, polygons_of, written_columns
from boxsieve.formats.names import read_names
from boxsieve.formats.pairing.classes import relabelled, used_labels
from boxsieve.formats.pairing.locate import picture_scales
from boxsieve.formats.wording import class_ids, quote, some
from boxsieve.formats.yolo.dataset import NAMES_FILES, YAML_FILES, starts_with_box
from boxsieve.formats.yolo.index import INDEX_FILE, Index, label_names, read_folder_index
from boxsieve.formats.yolo.titles import BOX, KEYPOINTS
from boxsieve.output import check_free, is_replaceable, notify, whole_folder
from boxsieve.pictures.names import path_parts, without_suffix

_DECIMALS = 12
_COMMA_TO_SPACE = bytes.maketrans(b",", b" ")


def write_yolo(path: Path, boxes: ScoredBoxes | Truth) -> None:
    """Write a line for each box, and beside the lines what they can't hold.

    The pictures of an earlier batch in the folder stay in its index.
    """
    if isinstance(boxes, Truth) and boxes.ignore.any():
        raise InputError(f"{path}: YOLO text can't mark ignore regions; write COCO or CSV")
    pictures = dict(zip(label_names(boxes.pictures), boxes.pictures, strict=True))
    listed = _users_names(path)
    if earlier := _earlier_batches(path, pictures):
        boxes = _with_ids_of(boxes, listed or earlier.tables.class_names, path)
    elif listed:
        boxes = _with_ids_of(boxes, listed, path)
        if boxes.class_names != listed:
            raise InputError(
                f"{path}: the folder's own list of names ({class_ids(sorted(listed), listed)}) "
                "doesn't fit these classes; choose another output"
            )
    further = written_columns(replace(boxes, shapes=None))
    fields = _fields(path, boxes, further)
    columns = ",".join(fields)
    description = {"names": {int(label): name for label, name in boxes.class_names.items()}}
    for title in {*KEYPOINTS.values()} & {*fields}:
        description["kpt_shape"] = list(fields[title].shape[1:])  # type: ignore[assignment]

    def add_index(folder: Path) -> None:
        earlier = _earlier_batches(path, pictures)
        (folder / INDEX_FILE).write_bytes(_joined_index(path, boxes, pictures, columns, earlier))
        is_there = earlier and earlier.tables.class_names == boxes.class_names
        if boxes.class_names not in ({}, listed) and not (
            is_there and (path / "data.yaml").exists()
        ):
            (folder / "data.yaml").write_text(
                yaml.safe_dump(description, allow_unicode=True), "utf-8"
            )

    check_free(path, [f"{name}.txt" for name in pictures])
    with whole_folder(path, finish=add_index) as folder:
        for parent in {name.rpartition("/")[0] for name in pictures}:
            (folder / parent).mkdir(parents=True, exist_ok=True)
        for position, name in enumerate(pictures):
            parts = (_cells(field[boxes.rows(position)]) for field in fields.values())
            # A JSON encoder is the quickest way to the shortest digits that read back the same.
            lines = JSON.encode_lines(zip(*parts, strict=True)).translate(_COMMA_TO_SPACE, b"[]")
            (folder / f"{name}.txt").write_bytes(lines)
    if lost := sorted(set(further).difference({"area"})):
        notify(f"{path}: YOLO text can't hold {some(lost)}; COCO, CSV and .npz files can")


def _cells(field: Any) -> list[Any]:
    return field if isinstance(field, list) else field.tolist()


def _fields(path: Path, boxes: ScoredBoxes | Truth, further: Columns) -> dict[str, Any]:
    """The lines' fields by title. What they hold is taken out of ``further``."""
    scales = np.ones((len(boxes.labels), 2)) if boxes.relative else picture_scales(boxes)[:, :2]
    fields: dict[str, Any] = {"class": boxes.labels}
    if boxes.geometry == "rotated":
        fields["polygon"] = (rotated_corners(boxes.shapes) / scales[:, None]).round(_DECIMALS)
        further.pop("poly", None)
    elif (polygons := _polygons(path, boxes, further)) is not None:
        fields["polygon"] = [
            (p / s).round(_DECIMALS) for p, s in zip(polygons, scales, strict=True)
        ]
        further.pop("segmentation", None)
    else:
        starts, ends = (corner / scales for corner in np.hsplit(boxes.boxes, 2))
        sides = np.hstack([(starts + ends) / 2, ends - starts]).round(_DECIMALS)
        fields.update(zip(BOX[1:], sides.T, strict=True))
        points = further.get("keypoints", np.zeros(0))
        if points.ndim == 3 and points.shape[2] in KEYPOINTS and np.isfinite(points).all():
            points = further.pop("keypoints").astype(np.float64)
            points[..., :2] /= scales[:, None]
            fields[KEYPOINTS[points.shape[2]]] = points.round(_DECIMALS)
    if isinstance(boxes, ScoredBoxes):
        fields["score"] = boxes.scores
        tracks = further.get("track_id", np.zeros(0))
        if tracks.dtype.kind == "i" and tracks.ndim == 1:
            fields["track_id"] = further.pop("track_id")
    return fields


def _polygons(path: Path, boxes: BoxSet, further: Columns) -> list[Any] | None:
    """The polygons that the rows came with, if they still have those shapes."""
    cells = further.get("segmentation", [None] * len(boxes.labels))
    if boxes.geometry == "mask":
        parts = [[] if cell is None else polygons_of(cell, str(path)) for cell in cells]
        flat = [[part.ravel().tolist() for part in each] for each in parts]
        filled = Masks.from_polygons(flat, boxes.shapes.sizes)
        if any(len(each) != 1 for each in parts) or not np.array_equal(
            filled.runs, boxes.shapes.runs
        ):
            raise InputError(
                f"{path}: YOLO text holds a mask only as one polygon, which not all of these are; "
                "write COCO, CSV or .npz"
            )
        return [each[0] for each in parts]
    if boxes.source.format != "yolo" or "segmentation" not in further:
        return None
    polygons = []
    for cell, (x1, y1, x2, y2) in zip(cells, boxes.boxes.tolist(), strict=True):
        if cell is None:  # a plain box among polygons
            polygons.append(np.array([[(x1 + x2) / 2, (y1 + y2) / 2], [x2 - x1, y2 - y1]]))
        elif np.abs(np.subtract(bounds_of(cell, str(path)), (x1, y1, x2, y2))).max() < 1e-4:
            polygons.append(polygons_of(cell, str(path))[0])
        else:
            return None
    return polygons


def _earlier_batches(path: Path, pictures: dict[str, Picture]) -> Index | None:
    """The folder's index, if it has pictures that this batch doesn't replace."""
    index = read_folder_index(path)
    if index is None:
        return None
    there = {name: each for name, each in index.pictures.items() if (path / f"{name}.txt").exists()}
    for name in there.keys() & pictures.keys():
        old, new = (path_parts(without_suffix(str(each[name]))) for each in (there, pictures))
        if old[-len(new) :] != new[-len(old) :]:
            raise InputError(
                f"{path / name}.txt: this is the label file of {quote(there[name])}, and would be "
                f"that of {quote(pictures[name])} too; choose another output"
            )
    kept = {name: picture for name, picture in there.items() if name not in pictures}
    return replace(index, pictures=kept) if kept else None


def _users_names(path: Path) -> dict[int, str]:
    """The names that give the ids in a folder of the user's own labels their meaning."""
    files = (path / name for name in (*YAML_FILES, *NAMES_FILES))
    own = next((file for file in files if file.is_file() and not is_replaceable(file)), None)
    with suppress(InputError):  # then it is some other file
        return read_names(own) if own and not starts_with_box(own) else {}
    return {}


def _with_ids_of(boxes: Any, earlier: Mapping[int, str], path: Path) -> Any:
    """Each batch that has only class names numbers them its own way. The folder's way stands."""
    names = dict(earlier)
    if boxes.source.class_ids != "invented":
        return replace(boxes, class_names=names | dict(boxes.class_names))
    if not names:
        raise _misfit(path, "has class ids without names, and this one has only names")
    ids = {name: label for label, name in names.items()}
    for name in boxes.class_names.values():
        ids.setdefault(name, max(ids.values()) + 1)
    pairs = {label: ids[boxes.class_name(label)] for label in used_labels(boxes)}
    return relabelled(boxes, pairs, {label: name for name, label in ids.items()})


def _joined_index(
    path: Path, boxes: BoxSet, pictures: dict[str, Picture], columns: str, earlier: Index | None
) -> bytes:
    if earlier is None:
        return encode_tables(boxes, label_files=list(pictures), columns=columns)
    for label, name in earlier.tables.class_names.items():
        if name not in (boxes.class_name(label), str(label)):
            raise _misfit(path, f"calls class {label} {quote(name)}, and this one doesn't")
    if earlier.columns not in (None, columns):
        raise _misfit(path, f"has the columns {earlier.columns}, and this one {columns}")
    both, theirs = earlier.pictures | pictures, earlier.tables.source
    has_ids = boxes.source.has_picture_ids and theirs.has_picture_ids
    if not has_ids or len({picture.id for picture in both.values()}) < len(both):
        numbered = zip(counter(1), both.items())
        both = {key: replace(p, id=n, name=p.name or key) for n, (key, p) in numbered}
        has_ids = False
    source = replace(
        theirs,
        has_picture_ids=has_ids,
        lists_every_picture=theirs.lists_every_picture and boxes.source.lists_every_picture,
    )
    tables = replace(boxes, pictures=list(both.values()), source=source)
    return encode_tables(tables, label_files=list(both), columns=columns)


def _misfit(path: Path, cause: str) -> InputError:
    return InputError(f"{path}: the folder's earlier batch {cause}; choose another output")
