"""The index of a folder of YOLO text that boxsieve wrote: what the lines can't hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import msgspec

from boxsieve.boxes.sets import BoxSet, Picture
from boxsieve.errors import InputError
from boxsieve.formats.coco import decode_index
from boxsieve.formats.parsing import jsonfile
from boxsieve.formats.parsing.text import read_text
from boxsieve.formats.wording import quote
from boxsieve.formats.yolo.lines import first_fields
from boxsieve.pictures.names import path_parts, without_suffix

INDEX_FILE = "boxsieve-index.json"


class _Additions(msgspec.Struct):
    """Release 0.1.0 wrote neither."""

    label_files: list[str] | None = None
    columns: str | None = None


@dataclass(frozen=True, slots=True)
class Index:
    """``pictures`` are under the names of their label files."""

    tables: BoxSet
    pictures: dict[str, Picture]
    columns: str | None


def read_folder_index(folder: Path) -> Index | None:
    path = folder / INDEX_FILE
    if not path.is_file():
        return None
    text = read_text(path, "utf-8")
    tables, added = decode_index(text, path), jsonfile.decode(text, _Additions, path)
    names = added.label_files or label_names(tables.pictures)
    if len(names) != len(tables.pictures):
        raise InputError(f"{path}: 'label_files' must have one name for each of the 'images'")
    return Index(tables, dict(zip(names, tables.pictures, strict=True)), added.columns)


def is_as_written(index: Index, files: Sequence[Path]) -> bool:
    """A labelling tool in which detections are corrected saves them without their scores."""
    fields = len(first_fields(files))
    if "score" not in (columns := index.columns or "") or not fields:
        return True
    return fields % 2 == ("track_id" in columns) if "polygon" in columns else fields != 5


def label_names(pictures: Sequence[Picture]) -> list[str]:
    """Each picture's label file, without its suffix and the folders that all pictures share."""
    paths = [path_parts(without_suffix(str(picture))) for picture in pictures]
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    owners: dict[str, Picture] = {}
    names = []
    for picture, parts in zip(pictures, paths, strict=True):
        name = "/".join(part.lstrip(".").replace(":", "_") or "_" for part in parts[shared:])
        other = owners.setdefault(name.casefold(), picture)
        if other is not picture:
            raise InputError(
                f"{quote(other)} and {quote(picture)} would share the label file {name}.txt; "
                "write COCO or CSV"
            )
        names.append(name)
    return names
