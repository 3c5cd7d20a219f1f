"""The text files of well-known data sets: DOTA, KITTI, VisDrone and MOT."""

import configparser
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from boxsieve.boxes.sets import Picture, Source
from boxsieve.choices import Format
from boxsieve.errors import InputError
from boxsieve.formats.names import read_names
from boxsieve.formats.options import Request
from boxsieve.formats.parsing.numbers import side_length, whole_number
from boxsieve.formats.parsing.text import read_text
from boxsieve.formats.rows import EVERY_CLASS, Rows, resolve_classes
from boxsieve.formats.yolo.dataset import is_other_text
from boxsieve.formats.yolo.fields import read_titled, rows_of
from boxsieve.formats.yolo.lines import NUMBER, first_fields
from boxsieve.formats.yolo.read import read_yolo
from boxsieve.formats.yolo.titles import find_titles, split_titles
from boxsieve.pictures.folder import list_files, list_pictures
from boxsieve.pictures.names import without_suffix

_CORNERS = "x1,y1,x2,y2,x3,y3,x4,y4"
_KITTI = (
    "class,truncated,occluded,alpha,x1,y1,x2,y2,height_3d,width_3d,length_3d,x_3d,y_3d,z_3d,yaw"
)
_VISDRONE_CLASSES = (
    "pedestrian people bicycle car van truck tricycle awning-tricycle bus motor others"
)
# A person on a vehicle, a static person, a distractor and a reflection.
_MOT_DISTRACTORS = (2, 7, 8, 12)


def text_format(files: Sequence[Path], option: str) -> Format:
    """The format of text files, by their first line. One that only looks likely is asked for."""
    fields = first_fields(files)
    if len(fields) == 1 and without_suffix(fields[0]) != fields[0]:
        raise InputError(
            f"{files[0]}: this is a list of pictures or, if counts and boxes follow, WIDER FACE's "
            "labels, which are not read; give the list's data.yaml, or write WIDER's boxes as a "
            ".csv with the columns filename,left,top,width,height and, for 'invalid', ignore"
        )
    kinds = "".join("n" if NUMBER.fullmatch(field) else "w" for field in fields)
    if re.fullmatch("n{8}wn?", kinds) or (len(kinds) == 10 and _dota_class(files[0])):
        return "dota"
    plain = (re.fullmatch(r"-?\d+([.,]\d*)?([eE][-+]?\d+)?", field) for field in fields)
    numbers = [float(number[0].replace(",", ".")) for number in plain if number]
    if len(fields) < 7 or max(numbers[1:-1], default=0) <= 2:
        return "yolo"
    if re.fullmatch("wn{14,15}", kinds):
        raise InputError(f"{files[0]}: this looks like KITTI's labels; give {option} kitti")
    if len(numbers) < len(fields) or len(fields) > 10 or max(numbers[2:6]) <= 2:
        return "yolo"
    if len(fields) == 8 and numbers[4] <= 1:
        raise InputError(f"{files[0]}: this looks like VisDrone's text; give {option} visdrone")
    is_like_truth = len(fields) == 9 and numbers[6] in (0, 1) and numbers[8] <= 1
    if is_like_truth or -1 in (numbers[1], numbers[-1]) or files[0].stem.lower() in ("gt", "det"):
        return "mot"
    raise InputError(
        f"{files[0]}: these lines are not YOLO's; give {option} mot if they are MOT's (frame, id, "
        "left, top, width, height, ...), or name their fields, as in "
        "--columns class,left,top,w,h,..."
    )


def _dota_class(file: Path) -> str | None:
    """DOTA's results have a file for each class, such as ``Task1_plane.txt``."""
    named = re.fullmatch(r"task1_(.+)", file.stem, re.IGNORECASE)
    return named[1] if named else None


def _text_files(path: Path) -> list[Path]:
    files = list_files(path, {"txt"}) if path.is_dir() else [path]
    if not (files := [file for file in files if not is_other_text(file)]):
        raise InputError(f"{path}: found no .txt files of boxes")
    return files


def _read_as(format: str, columns: str, path: Path, request: Request) -> Rows:
    rows = read_yolo(path, replace(request, columns=columns))
    rows.source = replace(rows.source, format=format)
    return rows


def read_dota(path: Path, request: Request) -> Rows:
    if (path / "labelTxt").is_dir():
        path /= "labelTxt"
    files = _text_files(path)
    classes = [_dota_class(file) or "" for file in files]
    if not all(classes):
        last = "score" if request.scored else "difficult?"
        return _read_as("dota", f"{_CORNERS},class,{last}", path, request)
    titles = split_titles(f"filename,score,{_CORNERS}")
    lines = read_titled(files, titles, request.encoding)
    rows = rows_of(lines, titles, request, path, {})
    rows.labels, rows.class_names, class_ids = resolve_classes(
        classes, lines.file_of_row, request.class_names, rows.where
    )
    rows.source = replace(rows.source, format="dota", class_ids=class_ids)
    return rows


def read_kitti(path: Path, request: Request) -> Rows:
    return _read_as("kitti", _KITTI + ",score" * request.scored, path, request)


def read_visdrone(path: Path, request: Request) -> Rows:
    fifth = "score" if request.scored else "counted"
    columns = f"left,top,w,h,{fifth},class,truncation?,occlusion?"
    rows = _read_as("visdrone", columns, path, replace(request, class_names=None))
    rows.class_names = dict(enumerate(_VISDRONE_CLASSES.split(), 1))
    rows.source = replace(rows.source, class_ids="given")
    if not request.scored:
        rows.ignore = rows.columns.pop("counted") == 0
        rows.labels[rows.labels == 0] = EVERY_CLASS
    return rows


def read_mot(path: Path, request: Request) -> Rows:
    """One sequence or several. Boxes are taken as written, with no shift by one pixel."""
    files = _text_files(path)
    files = [f for f in files if f.stem.lower() == ("det" if request.scored else "gt")] or files
    seventh = "score" if request.scored else "counted?"
    titles = split_titles(f"number,track_id,left,top,w,h,{seventh},kind?,visibility?,z?")
    lines = read_titled(files, titles, request.encoding, find_titles(files, request)[1])
    rows = rows_of(lines, titles, request, path, {})
    frames, kinds = rows.columns.pop("number"), rows.columns.pop("kind")
    if frames.dtype.kind != "i" or (frames < 0).any():
        row = int(((frames < 0) | (frames != frames.round())).argmax())
        raise InputError(f"{rows.where(row)}: a line starts with its frame, not {frames[row]:g}")
    rows.pictures, is_complete = [], True
    rows.owners = np.zeros(len(frames), np.int64)
    for number, file in enumerate(files):
        own = lines.file_of_row == number
        listed = _frames(file, len(files) > 1, request.encoding)
        is_complete &= bool(listed) and not request.scored
        for frame in np.unique(frames[own]).tolist():
            name = f"{_sequence(file).stem}/img1/{frame:06d}" if len(files) > 1 else None
            listed.setdefault(frame, Picture(frame, name))
        order = sorted(listed)
        rows.owners[own] = len(rows.pictures) + np.searchsorted(order, frames[own])
        rows.pictures = [*rows.pictures, *(listed[frame] for frame in order)]
    if len(files) > 1:
        rows.pictures = [replace(picture, id=n) for n, picture in enumerate(rows.pictures, 1)]
    rows.source = Source(
        path=path, format="mot", has_picture_ids=len(files) == 1, lists_every_picture=is_complete
    )
    # The last three of ten fields are a place in the world, or -1.
    has_classes: Any = kinds.dtype.kind == "i" and (kinds >= 0).all()
    rows.labels = kinds if has_classes else np.ones(len(frames), np.int64)
    rows.columns = {k: v for k, v in rows.columns.items() if k != "z" and (v != -1).any()}
    if (names := files[0].with_name("labels.txt")).is_file():  # CVAT's, which count from 1
        rows.class_names = {n + 1: name for n, name in read_names(names, request.encoding).items()}
    if not request.scored:
        rows.ignore = rows.columns.pop("counted", np.ones(len(frames))) == 0
        if not rows.class_names and (rows.labels[~rows.ignore] == 1).all():
            _keep_pedestrians(rows)
            has_classes = False
    if not has_classes and len(given := (request.class_names or {}).values()) > 1:
        # This 1 is no place in the user's list of names.
        rows.class_names = rows.class_names or {1: "person" if "person" in given else "pedestrian"}
    return rows


def _keep_pedestrians(rows: Rows) -> None:
    """As MOTChallenge scores: look-alikes are ignore regions, and cars and the like are nothing."""
    kept, where = np.flatnonzero(np.isin(rows.labels, (1, *_MOT_DISTRACTORS))), rows.where
    assert rows.ignore is not None
    rows.owners, rows.values, rows.ignore = rows.owners[kept], rows.values[kept], rows.ignore[kept]
    rows.columns = {name: column[kept] for name, column in rows.columns.items()}
    rows.labels, rows.where = np.ones(len(kept), np.int64), lambda row: where(int(kept[row]))


def _sequence(file: Path) -> Path:
    """The folder of a sequence, or the file that a tracker named after it."""
    return file.resolve().parent.parent if file.stem.lower() in ("gt", "det") else file


def _frames(file: Path, is_one_of_many: bool, encoding: str) -> dict[int, Picture]:
    """The frames that the sequence's ``seqinfo.ini`` tells of."""
    info = _sequence(file) / "seqinfo.ini"
    if not info.is_file():
        return {}
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(read_text(info, encoding))
        facts = parser["Sequence"]
    except (configparser.Error, KeyError):
        raise InputError(f"{info}: expected a section [Sequence] of keys and values") from None
    folder = info.parent / facts.get("imDir", "img1")
    files = {whole_number(f.stem): f for f in (list_pictures(folder) if folder.is_dir() else ())}
    width, height = (side_length(facts.get(key)) for key in ("imWidth", "imHeight"))
    start = f"{info.parent.name}/img1/" * is_one_of_many
    return {
        n: Picture(
            n, start + (files[n].name if n in files else f"{n:06d}"), width, height, files.get(n)
        )
        for n in range(1, min(whole_number(facts.get("seqLength", "")) or 0, 10**6) + 1)
    }
