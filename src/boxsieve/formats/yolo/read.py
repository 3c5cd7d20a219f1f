"""A YOLO data set, or a folder of detections in text files, as rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import Picture, Source
from boxsieve.errors import InputError
from boxsieve.formats import layout
from boxsieve.formats.coco import read_index
from boxsieve.formats.matching import match_pictures
from boxsieve.formats.numbers import NumberReader, whole_number
from boxsieve.formats.options import Request
from boxsieve.formats.rows import Numbering, Rows, Where, joined, resolve_classes
from boxsieve.formats.wording import count, quote
from boxsieve.formats.yolo.dataset import INDEX_FILE, Dataset, find_dataset
from boxsieve.formats.yolo.lines import read_label_file
from boxsieve.formats.yolo.write import label_names


def read_yolo(path: Path, request: Request) -> Rows:
    dataset = find_dataset(path, request)
    source = Source(path=path, format="yolo", has_picture_ids=False, class_ids="positions")
    known_names = dataset.class_names
    is_ours = (path / INDEX_FILE).is_file()
    if is_ours:
        index = read_index(path / INDEX_FILE)
        source = replace(index.source, path=path, format="yolo")
        known_names = dict(index.class_names or request.class_names or {})
        listed = dict(zip(label_names(index.pictures), index.pictures, strict=True))
        dataset = _without_other_folders(dataset, listed)
        pictures, owner_of_file = _indexed_pictures(dataset, listed)
        request = replace(request, box_format="cxcywh", score_column="last")
    else:
        pictures, owner_of_file = _found_pictures(dataset, with_backgrounds=not request.scored)
        source = replace(source, lists_every_picture=bool(dataset.pictures) and not request.scored)

    files = list(dataset.labels.values())
    reader = NumberReader()
    words: Numbering[str] = Numbering()
    codes, numbers, line_numbers, polygons = [], [], [], 0
    for file in files:
        lines = read_label_file(file, request, reader, dataset.has_keypoints)
        codes.append(words.number(lines.classes))
        numbers.append(lines.numbers)
        line_numbers.append(lines.line_numbers)
        polygons += lines.polygons
    reader.finish()
    file_of_row = np.repeat(np.arange(len(files)), np.array([len(c) for c in codes], np.int64))
    line_of_row = joined(line_numbers)

    def where(row: int) -> str:
        return f"{files[file_of_row[row]]}, line {line_of_row[row]}"

    notes = list(dataset.notes)
    if polygons:
        notes.append(f"{path}: took the bounds of {count(polygons, 'polygon')}")
        request = replace(request, box_format="cxcywh", score_column="last")
    values, scores = joined(numbers, (0, 4 + request.scored)), None
    if request.scored:
        column = request.score_column or layout.find_score_column(values, request.box_format, path)
        values, scores = map(np.ascontiguousarray, layout.split_scores(values, column))
        if column == "second" and request.score_column is None:
            notes.append(f"{path}: read the second column as the score")
    relative = is_ours or layout.is_relative(values, where)
    class_codes = joined(codes, dtype=np.int64)
    _check_not_mixed(words.keys, class_codes, known_names, where)
    labels, names, class_ids = resolve_classes(words.keys, class_codes, known_names, where)
    is_unnamed = ~np.isin(labels, list(names))
    if names and is_unnamed.any() and not is_ours:
        row = int(is_unnamed.argmax())
        raise InputError(
            f"{where(row)}: class {labels[row]} has no name; the names go from {min(names)} to "
            f"{max(names)}"
        )
    return Rows(
        source=source if is_ours else replace(source, class_ids=class_ids),
        pictures=pictures,
        owners=np.array(owner_of_file, np.int64)[file_of_row],
        values=values,
        box_format=request.box_format or layout.find_box_format(values, relative, path),
        labels=labels,
        class_names=names,
        where=where,
        scores=scores,
        relative=relative,
        notes=notes,
    )


def _check_not_mixed(
    words: list[str], codes: NDArray[np.int64], names: dict[int, str], where: Where
) -> None:
    """One stray word among class ids would turn all the ids into names."""
    is_word = np.array([whole_number(word) is None for word in words], dtype=bool)[codes]
    if is_word.any() and is_word.mean() < 0.5 and not set(words) <= set(names.values()):
        row = int(is_word.argmax())
        raise InputError(
            f"{where(row)}: the class is {quote(words[codes[row]])}, but the other classes are ids"
        )


def _without_other_folders(dataset: Dataset, listed: dict[str, Picture]) -> Dataset:
    """An output can be written around other labels, such as those that it was made from."""
    own = {name: file for name, file in dataset.labels.items() if name in listed or "/" not in name}
    return replace(dataset, labels=own)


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
