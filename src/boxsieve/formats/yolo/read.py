"""A YOLO data set, or a folder of detections in text files, as rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from boxsieve.boxes.sets import Picture
from boxsieve.errors import InputError
from boxsieve.formats.options import Request
from boxsieve.formats.pairing.pictures import match_pictures
from boxsieve.formats.rows import EVERY_CLASS, Rows
from boxsieve.formats.wording import count
from boxsieve.formats.yolo.dataset import Dataset, find_dataset
from boxsieve.formats.yolo.fields import read_titled, rows_of
from boxsieve.formats.yolo.index import INDEX_FILE, is_as_written, read_folder_index
from boxsieve.formats.yolo.titles import BOX, find_titles, yolo_titles


def read_yolo(path: Path, request: Request) -> Rows:
    dataset, index = find_dataset(path, request), read_folder_index(path)
    names = dataset.class_names
    request = replace(request, keypoint_shape=dataset.keypoint_shape or request.keypoint_shape)
    if index:
        if not (index.tables.class_names and (path / "data.yaml").is_file()):  # it may be edited
            names = dict(index.tables.class_names or request.class_names or {})
        dataset = _without_other_folders(dataset, index.pictures)
        if is_as_written(index, list(dataset.labels.values())):
            own = index.columns or ",".join(BOX + ("score",) * request.scored)
            if "score" in own and not request.scored and not request.columns:
                raise InputError(
                    f"{path}: the lines have scores; are these candidates, and not truth?"
                )
            request = replace(request, columns=request.columns or own)
    files, notes, tracks = list(dataset.labels.values()), list(dataset.notes), None
    titles, heading = find_titles(files, request)
    try:
        lines = read_titled(files, titles or BOX, request.encoding, heading)
    except InputError as error:
        if titles or not str(error).endswith("is not a number"):
            raise
        raise InputError(f"{error}; --columns names the fields of lines unlike YOLO's") from None
    if titles is None:
        titles, lines, tracks = yolo_titles(lines, request, path, notes)
    rows = rows_of(lines, titles, request, path, names, relative=bool(index))
    rows.notes += notes
    if tracks is not None:
        rows.columns["track_id"] = tracks
    if index:
        rows.source = replace(index.tables.source, path=path, format="yolo")
        pictures, owner_of_file = _indexed_pictures(dataset, index.pictures)
    else:
        _check_named(rows)
        if rows.pictures:
            return rows
        pictures, owner_of_file = _found_pictures(dataset, with_backgrounds=not request.scored)
        is_complete = bool(dataset.pictures) and not request.scored
        rows.source = replace(rows.source, lists_every_picture=is_complete)
    rows.pictures, rows.owners = pictures, np.array(owner_of_file, np.int64)[rows.owners]
    return rows


def _check_named(rows: Rows) -> None:
    names = rows.class_names
    is_unnamed = ~np.isin(rows.labels, [*names, EVERY_CLASS])
    if names and is_unnamed.any():
        row = int(is_unnamed.argmax())
        raise InputError(
            f"{rows.where(row)}: class {rows.labels[row]} has no name; the names go from "
            f"{min(names)} to {max(names)}"
        )


def _without_other_folders(dataset: Dataset, listed: dict[str, Picture]) -> Dataset:
    """An output can be written around other labels, such as those that it was made from."""
    folders = {"", *(name.rpartition("/")[0] for name in listed)}
    own = {name: f for name, f in dataset.labels.items() if name.rpartition("/")[0] in folders}
    if not (others := [file for name, file in dataset.labels.items() if name not in own]):
        return dataset
    note = f"left out {count(len(others), 'file')} in folders that {INDEX_FILE} lacks: {others[0]}"
    return replace(dataset, labels=own, notes=(*dataset.notes, note + ", …" * (len(others) > 1)))


def _indexed_pictures(
    dataset: Dataset, listed: dict[str, Picture]
) -> tuple[list[Picture], list[int]]:
    """The pictures that boxsieve listed when it wrote the folder, and any added since."""
    for name in dataset.labels:
        listed.setdefault(name, Picture(name, name))
    positions = {name: position for position, name in enumerate(listed)}
    return list(listed.values()), [positions[name] for name in dataset.labels]


def _found_pictures(dataset: Dataset, *, with_backgrounds: bool) -> tuple[list[Picture], list[int]]:
    """One picture for each label file and, in truth, one for each picture without a label file."""
    labelled = [Picture(0, name) for name in dataset.labels]
    on_disk = [Picture(0, name, path=file) for name, file in dataset.pictures.items()]
    found = match_pictures(labelled, on_disk).positions
    pictures = [on_disk[at] if at >= 0 else own for own, at in zip(labelled, found, strict=True)]
    if with_backgrounds:
        pictures += [on_disk[at] for at in sorted(set(range(len(on_disk))).difference(found))]
    order = sorted(range(len(pictures)), key=lambda position: str(pictures[position]))
    return (
        [replace(pictures[position], id=number) for number, position in enumerate(order, 1)],
        np.argsort(order)[: len(labelled)].tolist(),
    )
