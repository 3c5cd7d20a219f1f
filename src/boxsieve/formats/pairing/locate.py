"""Finding the files and the sizes of the pictures that boxes belong to."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import BoxSet, Picture
from boxsieve.errors import InputError
from boxsieve.formats.geometry import Boxes, moved
from boxsieve.formats.options import SPLITS
from boxsieve.formats.pairing.pictures import match_pictures
from boxsieve.formats.wording import count, some
from boxsieve.pictures import list_pictures, picture_size

BY_NUMBER = "took image ids for the numbers in file names; if they are not, give --index"
_USUAL_FOLDERS = ("images", "Images", "JPEGImages", "img", "imgs")


def with_files(boxes: Boxes, folder: Path, *, deep: bool = True) -> Boxes:
    """Give each picture its file in the folder, where there is one."""
    files = list_pictures(folder, deep=deep)
    on_disk = [Picture(0, file.relative_to(folder).as_posix(), path=file) for file in files]
    match = match_pictures(boxes.pictures, on_disk)
    if match.by_number and match.found < len(boxes.pictures):
        return boxes  # ids that count pictures meet some file names by chance
    pictures = [
        picture
        if at < 0 or picture.path
        else replace(picture, path=files[at], name=_best_name(picture, on_disk[at]))
        for picture, at in zip(boxes.pictures, match.positions, strict=True)
    ]
    notes = (f"{boxes.source.path}: {BY_NUMBER}",) if match.by_number and pictures else ()
    return replace(boxes, pictures=pictures, notes=boxes.notes + notes)


def _best_name(picture: Picture, on_disk: Picture) -> str | None:
    """The file's name, where the labels gave none or gave it without its suffix."""
    file = Path(str(on_disk))
    if picture.name and picture.name.rpartition("/")[2] == file.stem:
        return picture.name + file.suffix
    return picture.name or on_disk.name


def with_nearby_files(boxes: Boxes) -> Boxes:
    """Look for the pictures where labelling tools usually keep them."""
    if boxes.source.path is None or not any(picture.name for picture in boxes.pictures):
        return boxes
    has_folders = boxes.source.path.is_dir() and any("/" in str(each) for each in boxes.pictures)
    for folder, deep in _nearby_folders(boxes.source.path, has_folders):
        if all(picture.path for picture in boxes.pictures):
            break
        # Nobody named this folder, so names that are ambiguous in it only mean: not here.
        with suppress(InputError):
            boxes = with_files(boxes, folder, deep=deep)
    return boxes


def _nearby_folders(labels: Path, has_folders: bool) -> Iterator[tuple[Path, bool]]:
    home = labels.resolve() if labels.is_dir() else labels.resolve().parent
    yield home, False
    for parent in (home, home.parent):
        yield from ((parent / name, True) for name in _USUAL_FOLDERS if (parent / name).is_dir())
    if home.name.lower() in SPLITS and re.match("label|ann", home.parent.name.lower()):
        for folder in filter(Path.is_dir, (home.parent.parent / name for name in _USUAL_FOLDERS)):
            yield (folder / home.name, True) if (folder / home.name).is_dir() else (folder, False)
    if home.name.lower() == "labels":  # as ultralytics saves predictions
        yield home.parent, False
    if has_folders:  # each picture beside its labels
        yield home, True


def has_size(picture: Picture) -> bool:
    return bool(picture.width and picture.height)


def unsized(boxes: BoxSet) -> list[Picture]:
    """The pictures that have boxes and no known size."""
    counts = np.diff(boxes.offsets)
    return [p for p, n in zip(boxes.pictures, counts, strict=True) if n and not has_size(p)]


def picture_scales(boxes: BoxSet) -> NDArray[np.float64]:
    """For each row, its picture's width, height, width and height."""
    return np.repeat(np.tile(_sizes(boxes), 2), np.diff(boxes.offsets), axis=0)


def _sizes(boxes: BoxSet) -> NDArray[np.float64]:
    if missing := unsized(boxes):
        if missing[0].path:
            picture_size(missing[0].path)  # says why it can't be read
        change = "fractions into pixels" if boxes.relative else "pixels into YOLO's fractions"
        raise InputError(
            f"{boxes.source.path or 'boxes'}: turning {change} needs each picture's size, which "
            f"is unknown for {count(len(missing), 'picture')} ({some(missing, 3)}); give the "
            "pictures' folder with --images, or a COCO file that lists them with --index"
        )
    sizes = [(picture.width or 1, picture.height or 1) for picture in boxes.pictures]
    return np.array(sizes, np.float64).reshape(-1, 2)


def in_pixels(boxes: Boxes) -> Boxes:
    """The same boxes in pixels. It is an error if a picture's size is unknown."""
    if not boxes.relative:
        return boxes
    return replace(stretched(boxes, _sizes(boxes)), relative=False)


def stretched(boxes: Boxes, factors: NDArray[np.float64]) -> Boxes:
    """The boxes after each picture is resized by its factors of x and y."""
    return moved(boxes, factors[:, :, None] * np.eye(2, 3))


def moved_to(boxes: Boxes, pictures: Sequence[Picture], positions: Sequence[int]) -> Boxes:
    """The boxes under another list of pictures, given where each picture is in it, or -1."""
    own = np.full(len(pictures), len(boxes.pictures))  # points to an added, empty picture
    targets = np.array(positions, np.int64)
    own[targets[targets >= 0]] = np.flatnonzero(targets >= 0)
    if np.array_equal(own, np.arange(len(boxes.pictures))):
        return replace(boxes, pictures=pictures)
    padded = replace(
        boxes,
        pictures=[*boxes.pictures, Picture(0)],
        offsets=np.append(boxes.offsets, boxes.offsets[-1]),
    )
    return replace(padded.select_pictures(own), pictures=pictures)


def completed(picture: Picture, other: Picture) -> Picture:
    """A picture, with what it lacks taken from another record of the same one."""
    sized = picture if has_size(picture) else other
    return replace(
        picture,
        name=picture.name or other.name,
        width=sized.width,
        height=sized.height,
        path=picture.path or other.path,
    )
