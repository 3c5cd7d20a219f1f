"""NumPy ``.npz`` files of candidates: one for all pictures, or a folder with one for each."""

import math
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.masks import Masks
from boxsieve.boxes.rotated import rotated_bounds
from boxsieve.boxes.sets import Picture, ScoredBoxes, Source
from boxsieve.choices import BoxFormat
from boxsieve.errors import InputError
from boxsieve.formats.coco import decode_index, encode_tables
from boxsieve.formats.columns import JSON, ColumnBatches, Columns, as_column, objects
from boxsieve.formats.geometry import written_columns
from boxsieve.formats.options import NOT_CORNERS_ADVICE, Request
from boxsieve.formats.parsing import jsonfile, layout
from boxsieve.formats.parsing.text import check_size
from boxsieve.formats.rows import Numbering, Rows, joined, resolve_classes
from boxsieve.formats.wording import some
from boxsieve.output import whole_file
from boxsieve.pictures.folder import list_files

_KEYS = {
    "boxes": ("xyxy", "xywh", "cxcywh", "boxes", "bboxes", "bbox", "rbox", "xywhr"),
    "scores": ("scores", "score", "confidence", "conf"),
    "labels": ("labels", "label", "class_ids", "class_id", "classes", "category_ids", "cls"),
    "image_ids": ("image_ids", "image_id"),
    "file_names": ("file_names", "filenames", "file_name", "filename", "images"),
    "class_names": ("class_names", "names"),
    "index": ("boxsieve_index",),
    "picture_positions": ("picture_positions",),
    "objects": ("boxsieve_objects",),
}
_PER_BOX = ("scores", "labels", "image_ids", "file_names", "picture_positions")
_FURTHER = {"tiles": "tile", "xywhr": "rbox", "rboxes": "rbox", "mask": "masks"}
_FORMS: dict[str, BoxFormat] = {"xyxy": "xyxy", "xywh": "xywh", "cxcywh": "cxcywh"}


def read_npz(path: Path, request: Request) -> Rows:
    if not request.scored:
        raise InputError(f"{path}: .npz files hold candidates, not truth")
    files = list_files(path, {"npz"}) if path.is_dir() else [path]
    pictures: Numbering[tuple[Any, Any]] = Numbering()
    words: Numbering[Any] = Numbering()
    owners, codes, values, scores, forms = [], [], [], [], set()
    arrays: dict[str, Any] = {}
    further = ColumnBatches()
    notes: list[str] = []
    for file in files:
        arrays, columns, form = _load(file, request, notes)
        boxes = len(arrays["boxes"])
        further.add(boxes, columns)
        forms.add(form)
        own_name = file.relative_to(path).with_suffix("").as_posix() if path.is_dir() else path.stem
        owners.append(_owners(arrays, own_name, pictures))
        codes.append(_numbered(arrays.get("labels", np.zeros(boxes, int)), words))
        values.append(arrays["boxes"].astype(np.float64, copy=False))
        scores.append(arrays["scores"].astype(np.float64, copy=False))
    if len(forms) != 1:
        cause = "files have boxes in different forms" if forms else "folder has no .npz files"
        raise InputError(f"{path}: the {cause}")
    starts = np.cumsum([0, *map(len, scores)])

    def where(row: int) -> str:
        file = int(np.searchsorted(starts, row, side="right")) - 1
        return f"{files[file]}, row {row - starts[file]}"

    known = request.class_names or dict(enumerate(map(str, arrays.get("class_names", ()))))
    labels, names, class_ids = resolve_classes(
        list(map(str, words.keys)), joined(codes), known, where
    )
    has_ids = all(image_id is not None for image_id, _ in pictures.keys)
    rows = Rows(
        source=Source(
            path=path,
            format="npz",
            has_picture_ids=has_ids,
            class_ids=class_ids,
            lists_every_picture=False,
        ),
        pictures=[
            Picture(image_id if has_ids else number, name)
            for number, (image_id, name) in enumerate(pictures.keys, 1)
        ],
        owners=joined(owners),
        values=joined(values),
        box_format=forms.pop(),
        labels=labels,
        class_names=names,
        where=where,
        scores=joined(scores),
        columns=further.joined(),
        corners_in_doubt=NOT_CORNERS_ADVICE,
        notes=notes[:1],
    )
    rows.relative = layout.is_relative(rows.values, where)
    if "index" in arrays and path.is_file():
        _use_index(rows, arrays, path)
    return rows


def _use_index(rows: Rows, arrays: dict[str, Any], path: Path) -> None:
    """Restore what a file that boxsieve wrote knows besides its boxes."""
    index = decode_index(str(arrays["index"]), path)
    owners = arrays.get("picture_positions", np.array([-1]))
    if owners.dtype.kind != "i" or ((owners < 0) | (owners >= len(index.pictures))).any():
        raise InputError(f"{path}: 'picture_positions' doesn't fit the file's own index")
    rows.pictures, rows.owners = index.pictures, owners
    rows.class_names = index.class_names or rows.class_names
    rows.source = replace(index.source, format="npz")


def _numbered(column: NDArray[Any], numbering: Numbering[Any]) -> NDArray[np.int64]:
    distinct, codes = np.unique(column, return_inverse=True)
    return numbering.number(distinct.tolist())[codes]


def _owners(
    arrays: dict[str, Any], own_name: str, pictures: Numbering[tuple[Any, Any]]
) -> NDArray[np.int64]:
    image_ids, names = arrays.get("image_ids"), arrays.get("file_names")
    column = names if image_ids is None else image_ids
    if column is None:
        return np.repeat(pictures.number([(None, own_name)]), len(arrays["boxes"]))
    _, firsts, codes = np.unique(column, return_index=True, return_inverse=True)
    ids: Sequence[Any] = [None] * len(firsts) if image_ids is None else image_ids[firsts].tolist()
    ids = [int(i) if isinstance(i, float) and i.is_integer() else i for i in ids]
    texts = [None] * len(firsts) if names is None else map(str, names[firsts])
    return pictures.number(list(zip(ids, texts, strict=True)))[codes]


def _load(
    file: Path, request: Request, notes: list[str]
) -> tuple[dict[str, Any], Columns, BoxFormat]:
    try:
        with zipfile.ZipFile(file) as archive:
            members = {m.filename.lower().removesuffix(".npy"): m for m in archive.infolist()}
            check_size(file, sum(m.file_size for m in members.values()), file.stat().st_size)
            found = {
                role: key for role, keys in _KEYS.items() for key in keys[::-1] if key in members
            }
            for role in ("boxes", "scores"):
                if role not in found:
                    raise InputError(f"{file}: no array {role!r} among {some(list(members), 10)}")
            arrays = {role: _read_array(archive, members[key]) for role, key in found.items()}
            rows, columns = arrays["scores"].size, {}
            for key, member in members.items():
                if key in found.values() or not member.filename.endswith(".npy"):
                    continue
                name, (shape, dtype) = member.filename[:-4], _header(archive, member)
                if shape[:1] == (rows,) and dtype.kind not in "fiubUS":
                    notes.append(f"{file}: left out {name!r}, which is neither numbers nor text")
                elif shape[:1] == (rows,):
                    columns[_FURTHER.get(key, name)] = _read_array(archive, member)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise InputError(f"{file}: can't be read as .npz ({error})") from None
    boxes = arrays["boxes"] = arrays["boxes"] if arrays["boxes"].size else np.empty((0, 4))
    form = request.box_format or _FORMS.get(found["boxes"], "xyxy")
    is_rotated = request.geometry == "rotated" or found["boxes"] in ("rbox", "xywhr")
    if is_rotated and boxes.shape[1:] == (5,) and boxes.dtype.kind in "fiu":
        columns["rbox"], form = boxes, "xyxy"
        boxes = arrays["boxes"] = rotated_bounds(boxes.astype(np.float64))
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        advice = "; for rotated boxes, give --geometry rotated" * (boxes.shape[1:] == (5,))
        raise InputError(
            f"{file}: {found['boxes']!r} must have shape (N, 4), not {boxes.shape}{advice}"
        )
    for role, array in arrays.items():
        if role in ("boxes", "scores") and array.dtype.kind not in "fiu":
            raise InputError(f"{file}: {found[role]!r} must hold numbers, not {array.dtype}")
        if role in _PER_BOX and array.shape not in ((len(boxes),), (len(boxes), 1), ()):
            raise InputError(
                f"{file}: {found[role]!r} has shape {array.shape}, but there are {len(boxes)} boxes"
            )
        if role in _PER_BOX:
            arrays[role] = np.broadcast_to(array.reshape(-1), len(boxes))
    if "class_names" in arrays:
        arrays["class_names"] = arrays["class_names"].reshape(-1)
    return arrays, _further(file, arrays, columns, request), form


def _further(file: Path, arrays: dict[str, Any], columns: Columns, request: Request) -> Columns:
    for name, column in columns.items():
        if column.dtype.kind == "U" and column.ndim == 1:
            columns[name] = column.astype(object)
    if "objects" in arrays:
        text = arrays["objects"].tobytes().decode(errors="replace")
        for name, cells in jsonfile.decode(text, dict[str, list[Any]], file).items():
            if len(cells) != len(arrays["boxes"]):
                raise InputError(f"{file}: {name!r} doesn't have one entry for each box")
            columns[name] = as_column(cells)
    masks = columns.get("masks", np.zeros(0))
    if masks.ndim == 3 and (masks.dtype.kind != "f" or request.geometry == "mask"):
        try:
            columns["segmentation"] = objects(Masks.from_dense(columns.pop("masks")).to_rle())
        except InputError as error:
            raise InputError(f"{file}, {error}") from None
    return columns


def _header(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> tuple[tuple[int, ...], Any]:
    with archive.open(member) as data:
        is_first_version = np.lib.format.read_magic(data) == (1, 0)
        shape, _, dtype = (
            np.lib.format.read_array_header_1_0(data)
            if is_first_version
            else np.lib.format.read_array_header_2_0(data)
        )
    return shape, dtype


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    """One array, after checking that its header asks for no more memory than its data fills."""
    shape, dtype = _header(archive, member)
    if dtype.kind not in "fiubUS":
        raise ValueError(
            f"{member.filename} holds Python objects, which are never loaded; "
            "save arrays of numbers or strings"
        )
    if math.prod(shape) * max(dtype.itemsize, 1) > member.file_size:
        raise ValueError(f"{member.filename} is cut short")
    with archive.open(member) as data:
        array = np.lib.format.read_array(data, allow_pickle=False)
    return np.char.decode(array, "utf-8") if dtype.kind == "S" else array


def write_npz(path: Path, boxes: ScoredBoxes) -> None:
    """Columns of Python objects, such as masks' RLE, are saved as JSON, never pickled."""
    arrays: dict[str, Any] = {
        "boxes": boxes.boxes,
        "scores": boxes.scores,
        "labels": boxes.labels,
        "picture_positions": boxes.picture_of_row(),
        "boxsieve_index": np.array(encode_tables(boxes).decode()),
    }
    taken = {"file", "allow_pickle", *_FURTHER}.union(*_KEYS.values()).difference({"rbox"})
    further = written_columns(boxes)
    as_json = {
        name: column
        for name, column in further.items()
        if column.dtype == object or not name.isidentifier() or name.lower() in taken
    }
    arrays |= {name: column for name, column in further.items() if name not in as_json}
    if as_json:
        arrays["boxsieve_objects"] = np.frombuffer(JSON.encode(as_json), np.uint8)
    with whole_file(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)
