"""Boxes as a folder of YOLO text files."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import msgspec
import yaml

from boxsieve.boxes.sets import Picture, ScoredBoxes, Truth
from boxsieve.errors import InputError
from boxsieve.formats.coco import encode_tables
from boxsieve.formats.locate import picture_scales
from boxsieve.formats.wording import quote
from boxsieve.formats.yolo.dataset import INDEX_FILE
from boxsieve.output import check_free, whole_folder
from boxsieve.pictures.names import path_parts, without_suffix

_DECIMALS = 12
_COMMA_TO_SPACE = bytes.maketrans(b",", b" ")


def write_yolo(path: Path, boxes: ScoredBoxes | Truth) -> None:
    """Write ``class cx cy w h [score]`` lines, and beside them what such lines can't hold."""
    if isinstance(boxes, Truth) and boxes.ignore.any():
        raise InputError(f"{path}: YOLO text can't mark ignore regions; write COCO or CSV")
    corners = boxes.boxes if boxes.relative else boxes.boxes / picture_scales(boxes)
    centres, sizes = (corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]
    columns = [boxes.labels, *centres.round(_DECIMALS).T, *sizes.round(_DECIMALS).T]
    if isinstance(boxes, ScoredBoxes):
        columns.append(boxes.scores)
    names = label_names(boxes.pictures)
    check_free(path, [f"{name}.txt" for name in names] + ["data.yaml"] * bool(boxes.class_names))
    with whole_folder(path) as folder:
        for position, name in enumerate(names):
            rows = zip(*(column[boxes.rows(position)].tolist() for column in columns), strict=True)
            # A JSON encoder is the quickest way to the shortest digits that read back the same.
            lines = msgspec.json.Encoder().encode_lines(rows).translate(_COMMA_TO_SPACE, b"[]")
            file = folder / f"{name}.txt"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(lines)
        (folder / INDEX_FILE).write_bytes(encode_tables(boxes))
        if boxes.class_names:
            names_by_id = {int(label): name for label, name in boxes.class_names.items()}
            description = yaml.safe_dump({"names": names_by_id}, allow_unicode=True)
            (folder / "data.yaml").write_text(description, "utf-8")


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
