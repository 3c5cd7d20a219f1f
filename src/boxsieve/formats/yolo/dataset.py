"""Which label files, pictures and class names make up a YOLO data set."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from boxsieve.boxes.class_names import pair_by_name
from boxsieve.boxes.sets import Source
from boxsieve.errors import InputError
from boxsieve.formats.names import (
    keypoint_shape_in,
    names_in_yaml,
    read_keypoint_shape,
    read_names,
    read_yaml,
)
from boxsieve.formats.options import SPLITS, Request
from boxsieve.formats.parsing.text import read_lines, suffix_of
from boxsieve.formats.wording import count, quote, some
from boxsieve.formats.yolo.index import INDEX_FILE, is_as_written, read_folder_index
from boxsieve.formats.yolo.lines import ANY_BYTES, NUMBER, first_fields
from boxsieve.output import notify
from boxsieve.pictures.folder import list_files, list_pictures
from boxsieve.pictures.names import without_suffix

_NO_PICTURES = ("txt", "json", "xml", "npy", "cache")
YAML_FILES = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
NAMES_FILES = ("classes.txt", "labels.txt", "names.txt", "class_names.txt", "_darknet.labels")
_OTHER_TEXT = re.compile(
    r"_darknet|(predefined_)?classes|labels|labelmap|(class_)?names|train|val|valid|validation"
    r"|trainval|test|licen[sc]e|notes|readme.*"
)


@dataclass(frozen=True, slots=True)
class Dataset:
    """Label files under the names of their pictures, and picture files if they were found."""

    labels: dict[str, Path]
    pictures: dict[str, Path]
    class_names: dict[int, str] = field(default_factory=dict)
    keypoint_shape: tuple[int, int] | None = None
    notes: tuple[str, ...] = ()


def find_dataset(path: Path, request: Request) -> Dataset:
    """Take a data.yaml, a data set's folder, a folder of labels or pictures, or one label file."""
    described_by, document = _description(path, request.encoding)
    names: dict[int, str] = {}
    if described_by and suffix_of(described_by) in ("yaml", "yml"):
        names = names_in_yaml(document, described_by)
    elif described_by:
        names = read_names(described_by, request.encoding)
    if described_by and (described_by == path or _listed_splits(path, described_by, document)):
        dataset = _split_of(document, described_by, request)
    elif splits := _split_folders(path):
        dataset = _split_of(splits, path, request)
    else:
        dataset = _folder(path, request)
    if not dataset.labels:
        # A detector that finds nothing writes no files. A folder of pictures is a mistake.
        if not request.scored or not path.is_dir() or list_pictures(path):
            raise InputError(f"{path}: found no YOLO label files (.txt)")
        dataset = replace(dataset, notes=(f"{path}: no label files, so no candidates",))
    dataset = replace(
        dataset,
        class_names=dict(names or request.class_names or {}),
        keypoint_shape=keypoint_shape_in(document, described_by),
    )
    if not (path / INDEX_FILE).is_file() and suffix_of(path) != "txt":
        _check_same_classes(dataset, path, request.encoding)
    return dataset


def find_splits(path: Path, encoding: str, *, listed_only: bool = False) -> list[str]:
    """Those that its data.yaml lists, or else those that have a folder of pictures."""
    listed = _listed_splits(path, *_description(path, encoding))
    return listed if listed or listed_only else list(_split_folders(path))


def _description(path: Path, encoding: str) -> tuple[Path | None, dict[str, Any]]:
    """The file that describes the data set, and what it holds if it is YAML."""
    is_yaml = path.is_file() and suffix_of(path) in ("yaml", "yml")
    file = path if is_yaml else _find_description(path.resolve())
    return file, read_yaml(file, encoding) if file and suffix_of(file) in ("yaml", "yml") else {}


def _listed_splits(path: Path, described_by: Path | None, document: dict[str, Any]) -> list[str]:
    """A data.yaml further up lists the splits of which this folder is only one."""
    is_own = described_by and (described_by == path or described_by.parent == path.resolve())
    return [split for split in SPLITS if is_own and document.get(split)]


def keypoint_shape_near(source: Source, encoding: str) -> tuple[int, int] | None:
    """That of the data.yaml of YOLO truth, which also holds for a detector's lines."""
    if source.format != "yolo" or source.path is None:
        return None
    own = read_keypoint_shape(source.path, encoding) if source.path.is_file() else None
    return own or read_keypoint_shape(_find_description(source.path.resolve()), encoding)


def _find_description(path: Path) -> Path | None:
    """A data.yaml or a names file, in the folder or up to the data set's root."""
    folder = path if path.is_dir() else path.parent
    for _ in range(3):
        inside = [child for child in (folder, _child(folder, "labels")) if child]
        files = [
            f
            for d in inside
            for f in list_files(d, {"yaml", "yml", "txt", "names", "labels"}, deep=False)
        ]
        for file in sorted(files, key=lambda file: suffix_of(file) not in ("yaml", "yml")):
            if file.name.lower() in YAML_FILES or suffix_of(file) == "names":
                return file
            if file.name.lower() in NAMES_FILES and is_other_text(file):
                return file
        if len(own := [file for file in files if _lists_names(file)]) == 1:
            return own[0]
        # Only the folders of the usual layouts lead up: a names file further off may be another's.
        is_usual = folder.name.lower() in ("labels", "images", "obj_train_data", *SPLITS)
        if not is_usual and folder.parent.name.lower() not in ("labels", "images"):
            return None
        folder = folder.parent
    return None


def _lists_names(file: Path) -> bool:
    """Whether this is a data.yaml that is named after its data set, as ``coco8.yaml`` is."""
    is_yaml = suffix_of(file) in ("yaml", "yml")
    return is_yaml and any(line.startswith("names:") for line in read_lines(file, ANY_BYTES))


def _split_folders(root: Path) -> dict[str, Any]:
    """The splits of a data set that has no data.yaml, as one would list them."""
    places = ((split, f) for split in SPLITS for f in (f"images/{split}", f"{split}/images"))
    found = {split: folder for split, folder in places if (root / folder).is_dir()}
    return found if len(found) > 1 else {}


def _child(folder: Path, name: str) -> Path | None:
    spellings = (folder / spelling for spelling in (name, name.title(), name.upper()))
    return next((child for child in spellings if child.is_dir()), None)


def _counterpart(folder: Path, this: str, other: str) -> Path | None:
    """The folder with the last ``labels`` in its path turned into ``images``, or the reverse."""
    folder = Path(os.path.normpath(folder.absolute()))
    for ancestor in (folder, *folder.parents):
        if ancestor.name.lower() == this:
            twin = _child(ancestor.parent, other)
            found = twin and twin / folder.relative_to(ancestor)
            return found if found and found.is_dir() else None
    return None


def _folder(path: Path, request: Request) -> Dataset:
    if path.is_file():
        return Dataset({path.name.rpartition(".")[0] or path.name: path}, {})
    labels = path
    if not (path / INDEX_FILE).is_file():
        labels = _child(path, "labels") or _counterpart(path, "images", "labels") or path
    files = [file for file in list_files(labels, {"txt"}) if not is_other_text(file)]
    files, notes = _without_outputs(files, labels)
    folder = request.images or _counterpart(labels, "labels", "images") or labels
    pictures = list_pictures(folder)
    if request.images and _split_part(folder) is None:
        pictures = _of_this_split(pictures, labels, files)
    return Dataset(
        {"/".join([*file.parts[len(labels.parts) : -1], file.stem]): file for file in files},
        {file.relative_to(folder).as_posix(): file for file in pictures},
        notes=notes,
    )


def _split_part(folder: Path) -> Path | None:
    """The folder or its parent, if that is called like a split."""
    folder = folder.resolve()
    return next((each for each in (folder, folder.parent) if each.name.lower() in SPLITS), None)


def _of_this_split(pictures: list[Path], labels: Path, files: list[Path]) -> list[Path]:
    """Where all splits share a folder of pictures, the others' pictures are no backgrounds."""
    unlabelled = {each.stem for each in pictures} - {file.stem for file in files}
    own = _split_part(labels)
    for other in own.parent.iterdir() if own and unlabelled else ():
        if other.name.lower() in SPLITS and other.is_dir():
            theirs = {file.stem for file in list_files(other, {"txt"})}
            if len(shared := theirs & unlabelled) > len(theirs) / 2:
                pictures = [each for each in pictures if each.stem not in shared]
    return pictures


def _without_outputs(files: list[Path], labels: Path) -> tuple[list[Path], tuple[str, ...]]:
    """An output may lie inside its input. New labels that were corrected there are input too."""
    outputs: dict[Path, list[Path]] = {i.parent: [] for i in sorted(labels.glob(f"*/{INDEX_FILE}"))}
    if not outputs:
        return files, ()
    others: list[Path] = []
    for file in files:
        outputs.get(labels / file.parts[len(labels.parts)], others).append(file)
    names = {file.relative_to(labels) for file in others}
    unchecked = [
        folder
        for folder, own in outputs.items()
        if any(file.relative_to(folder) in names for file in own)
        or ((index := read_folder_index(folder)) and is_as_written(index, own))
    ]
    if not (kept := [file for file in files if not any(map(file.is_relative_to, unchecked))]):
        return files, ()
    return kept, tuple(f"left out {folder}, which is an output of boxsieve" for folder in unchecked)


def _check_same_classes(dataset: Dataset, path: Path, encoding: str) -> None:
    """A written folder among other labels keeps the class ids of its detector."""
    known, path = dict(dataset.class_names), path.resolve()
    parents = {folder.resolve() for folder in {file.parent for file in dataset.labels.values()}}
    for folder in sorted(parents | {each.parent for each in parents}):
        described_by = folder / "data.yaml"
        is_inner = folder != path and folder.is_relative_to(path if path.is_dir() else path.parent)
        if not (is_inner and (folder / INDEX_FILE).is_file() and described_by.is_file()):
            continue
        own = read_names(described_by, encoding)
        pairs = pair_by_name(own, known := own | known)
        if (label := next((each for each in own if pairs.get(each) != each), None)) is not None:
            clash = (
                f"{described_by}: class {label} is {quote(own[label])} here, and "
                f"{quote(known[label])} in the rest of {path}"
            )
            if any(ours != theirs for ours, theirs in pairs.items()):
                raise InputError(f"{clash}; renumber this folder's lines, and delete this file")
            notify(f"{clash}, which counts")


def is_other_text(file: Path) -> bool:
    """Whether a file is a list of names or pictures, and not the labels of ``test.jpg``."""
    if not _OTHER_TEXT.fullmatch(file.stem.lower()) or suffix_of(file) not in ("txt", "labels"):
        return False
    return not starts_with_box(file)


def starts_with_box(file: Path) -> bool:
    fields = first_fields([file])
    return len(fields) > 4 and sum(not NUMBER.fullmatch(field) for field in fields) <= 1


def _split_of(document: dict[str, Any], path: Path, request: Request) -> Dataset:
    home = path if path.is_dir() else path.parent
    offered = [split for split in SPLITS if document.get(split)]
    if not offered:
        return _folder(home, request)
    validation = next((split for split in offered if split.startswith("val")), None)
    split = (request.split or "val").lower()
    if split == "val":
        split = validation or request.split or offered[0]
    entries = document.get(split)
    entries = [entries] if isinstance(entries, str) else entries
    if not isinstance(entries, list) or not all(e and isinstance(e, str) for e in entries):
        raise InputError(f"{path}: no split {quote(split)}; give --split, one of {some(offered)}")
    notes = (f"{path}: read the split {split!r}; --split chooses another",) * (len(offered) > 1)
    roots = _roots(document.get("path"), home)
    pictures, folders = [], set()
    for entry in entries:
        found = _listed_pictures(entry, roots, request.encoding)
        if not found and len(entries) == 1 and (alone := _labels_alone(entry, split, roots)):
            return replace(_folder(alone, request), notes=notes)
        if not found:
            raise InputError(f"{path}: found no pictures for {quote(entry)} in {roots[0]}")
        pictures += found
        if (place := _resolve(entry, roots)) and place.is_dir():
            folders |= {picture.parent for picture in found}
    if not pictures:
        raise InputError(f"{path}: the split {quote(split)} has no pictures")
    common = os.path.commonpath([picture.parent for picture in pictures])
    named = {picture.relative_to(common).as_posix(): picture for picture in pictures}
    stems = {without_suffix(name).casefold(): without_suffix(name) for name in named}
    labels, strays = {}, []
    for parent in dict.fromkeys(picture.parent for picture in pictures):
        folder = _counterpart(parent, "images", "labels") or parent
        start = "".join(f"{part}/" for part in parent.relative_to(common).parts)
        # A picture of a type that we don't know still has its labels counted.
        others = {file.stem for file in parent.iterdir() if suffix_of(file) not in _NO_PICTURES}
        for file in list_files(folder, {"txt"}, deep=False):
            if stem := stems.get((start + file.stem).casefold()):
                labels[stem] = file
            elif parent in folders and file.stem in others:
                labels[start + file.stem] = file
            elif parent in folders and not is_other_text(file):
                strays.append(file)
    if strays:
        notes += (f"left out {count(len(strays), 'label file')} without a picture ({strays[0]})",)
    return Dataset(labels, named, notes=notes)


def _roots(stated: Any, home: Path) -> list[Path]:
    """Where a data.yaml's ``path`` may lead: as written, into ultralytics' ``datasets``, or by its
    last folders if it is another machine's."""
    if not isinstance(stated, str):
        return [home]
    parts = PurePosixPath(stated.replace("\\", "/")).parts
    bases = (home, home / "datasets", home / ".." / "datasets")
    places = [base.joinpath(*parts[start:]) for start in range(len(parts)) for base in bases]
    # The data set's own folder comes before one that only shares the last name.
    return [*places[:1], home, *(place for place in places[1:] if os.path.isdir(place))]  # noqa: PTH112


def _resolve(name: str, roots: list[Path]) -> Path | None:
    """A listed file or folder, also without the leading folders that don't exist here.

    Copied data sets keep the other machine's, Roboflow adds ``../`` and CVAT ``data/``.
    """
    parts = PurePosixPath(name.replace("\\", "/")).parts
    shortest = 1 if parts[:1] == ("..",) and len(parts) == 2 else 2
    tails = [parts, *(parts[start:] for start in range(1, len(parts) - shortest + 1))]
    places = (root.joinpath(*tail) for tail in tails for root in roots)
    found = next(filter(os.path.exists, places), None)
    return found and Path(os.path.normpath(found.absolute()))


def _labels_alone(entry: str, split: str, roots: list[Path]) -> Path | None:
    """The labels of a split that was exported or copied without its pictures."""
    names = (re.sub(r"\bimages\b(?!.*\bimages\b)", "labels", entry), f"labels/{split}")
    places = (_resolve(name, roots) for name in (*names, f"labels/{split.title()}"))
    return next((place for place in places if place and place.is_dir()), None)


def _listed_pictures(entry: str, roots: list[Path], encoding: str) -> list[Path]:
    """The pictures of a split's folder or list, or none if they are not at hand."""
    place = _resolve(entry, roots)
    if place is None or place.is_dir():
        return list_pictures(_child(place, "images") or place) if place else []
    lines = enumerate(map(str.strip, read_lines(place, encoding)), 1)
    listed = [(number, name, _resolve(name, [place.parent])) for number, name in lines if name]
    pictures = [file for _, _, file in listed if file]
    for number, name, file in listed:
        if pictures and file is None:
            raise InputError(f"{place}, line {number}: found no picture {quote(name)}")
    return pictures
