"""What every reader gives: rows as the file has them, and their checked, grouped form."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count as counter
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.columns import Geometry, taken
from boxsieve.boxes.rotated import rotated_bounds, unrotated
from boxsieve.boxes.sets import ClassIds, Picture, ScoredBoxes, Source, Truth, offsets_of
from boxsieve.choices import BoxFormat
from boxsieve.errors import InputError
from boxsieve.formats.columns import MAX_COORDINATE, Columns, Where, checked, objects
from boxsieve.formats.geometry import FILE_ROW, without_empty
from boxsieve.formats.options import ANGLE_FIELDS, ORIGIN_FIELD
from boxsieve.formats.parsing.numbers import MAX_CLASS_ID, whole_number
from boxsieve.formats.wording import clean_name, count, quote, some

Key = TypeVar("Key", bound=Hashable)

LARGEST_FRACTION = 8  # candidates reach past their picture, so fractions do too
EVERY_CLASS = -1  # the label of an ignore region that holds for all classes
_IGNORE_NAMES = ("dontcare", "ignoredregions", "ignoredregion")  # KITTI's and VisDrone's
# If more corners than this are the wrong way round, they are no slips of the hand but sizes.
_MOST_BACKWARDS = 0.1


class Numbering(Generic[Key]):
    """Numbers distinct keys in the order in which they first appear."""

    def __init__(self) -> None:
        self._numbers: dict[Key, int] = {}

    @property
    def keys(self) -> list[Key]:
        return list(self._numbers)

    def number(self, keys: Sequence[Key]) -> NDArray[np.int64]:
        for key in dict.fromkeys(keys):
            self._numbers.setdefault(key, len(self._numbers))
        return np.fromiter(map(self._numbers.__getitem__, keys), np.int64, len(keys))


@dataclass(kw_only=True)
class Rows:
    """One row per box, in the file's order.

    Attributes:
        owners: For each row, the position of its picture.
        values: ``(N, 4)`` in ``box_format``. They are turned into corners in place.
        where: The file and the place in it of a row, for messages.
        angles: The turn of each box about its centre, in radians; NaN where a row has none.
        columns: The file's further fields.
        corners_in_doubt: The advice to give if corners that could be sizes run backwards.
    """

    source: Source
    pictures: Sequence[Picture]
    owners: NDArray[np.int64]
    values: NDArray[np.float64]
    box_format: BoxFormat
    labels: NDArray[np.int64]
    class_names: Mapping[int, str]
    where: Where
    scores: NDArray[np.float64] | None = None
    ignore: NDArray[np.bool_] | None = None
    angles: NDArray[np.float64] | None = None
    columns: Columns = field(default_factory=dict)
    relative: bool = False
    is_form_assumed: bool = False
    corners_in_doubt: str = ""
    notes: list[str] = field(default_factory=list)

    def to_candidates(self, geometry: Geometry) -> ScoredBoxes:
        assert self.scores is not None
        self._refuse(~np.isfinite(self.scores), "the score is not a finite number")
        order = self._order()
        return ScoredBoxes(scores=self.scores[order], **self._shared_fields(order, geometry))

    def to_truth(self, geometry: Geometry) -> Truth:
        order = self._order()
        marks = [label for label, name in self.class_names.items() if _marks_ignore(name)]
        self.labels[np.isin(self.labels, marks)] = EVERY_CLASS
        ignore = (self.labels == EVERY_CLASS) | (False if self.ignore is None else self.ignore)
        truth = Truth(ignore=ignore[order], **self._shared_fields(order, geometry))
        is_empty = (truth.boxes[:, 2:] <= truth.boxes[:, :2]).any(axis=1)
        if "rbox" in truth.columns:
            is_empty |= (truth.columns["rbox"][:, 2:4] == 0).any(axis=1)
        file_rows = np.arange(len(self.labels))[order]
        truth = without_empty(truth, is_empty, lambda row: self.where(int(file_rows[row])))
        return _with_regions_for_each_class(truth)

    def _order(self) -> Any:
        is_grouped = (self.owners[1:] >= self.owners[:-1]).all()
        return slice(None) if is_grouped else np.argsort(self.owners, kind="stable")

    def _spelling_notes(self) -> list[str]:
        spellings = defaultdict(list)
        for name in self.class_names.values():
            spellings[name.casefold()].append(name)
        return [
            f"{self.source.path}: the classes {some(names)} are kept apart"
            for names in spellings.values()
            if len(set(names)) > 1
        ]

    def _angle_notes(self) -> list[str]:
        """Nothing says in which unit, which way or about which point such a field would turn."""
        return [
            f"{self.source.path}: {name!r} doesn't turn the boxes; a rotated box is 'rbox' in "
            "COCO (cx, cy, w, h and radians), or <robndbox> in Pascal VOC"
            for name in ANGLE_FIELDS
            if "rbox" not in self.columns and any(self.columns.get(name, objects([])).tolist())
        ]

    def _shared_fields(self, order: Any, geometry: Geometry) -> dict[str, Any]:
        corners, columns = self._corners(), checked(self.columns, self.where)
        if not self.source.lists_every_picture:
            self._check_origins(columns, order)
        if self.angles is not None and (geometry == "rotated" or np.nan_to_num(self.angles).any()):
            self._rotate(corners, self.angles, columns)
        if self.relative and "rbox" in columns:
            raise InputError(
                f"{self.source.path}: a width and a height that are fractions don't fix a rotated "
                "box; give it in pixels, or by its four corners"
            )
        for name in ("tile", "keypoints", "segmentation"):
            if self.relative and name in columns and _is_in_pixels(columns[name]):
                columns[f"{name}_in_pixels"] = columns.pop(name)
                self.notes.append(
                    f"{self.source.path}: the boxes are fractions and {name!r} is not, "
                    f"so it is only carried along, as {name}_in_pixels"
                )
        if geometry != "upright":
            columns[FILE_ROW] = np.arange(len(corners))
        return {
            "pictures": self.pictures,
            "offsets": offsets_of(np.bincount(self.owners, minlength=len(self.pictures))),
            "boxes": corners[order],
            "labels": self.labels[order],
            "columns": taken(columns, order),
            "class_names": self.class_names,
            "relative": self.relative,
            "source": self.source,
            "notes": (*self.notes, *self._spelling_notes(), *self._angle_notes()),
        }

    def _check_origins(self, columns: Columns, order: Any) -> None:
        """Frame 1 of two videos would pass for one picture, whose boxes suppress each other."""
        for name in filter(ORIGIN_FIELD.fullmatch, columns):
            rows = np.arange(len(self.owners))[order]
            rows = rows[[cell is not None for cell in columns[name][rows]]]
            owners, origins = self.owners[rows], columns[name][rows]
            if origins.ndim > 1:
                continue
            differs = (owners[1:] == owners[:-1]) & (origins[1:] != origins[:-1])
            if len(at := np.flatnonzero(differs)):
                raise InputError(
                    f"{self.where(int(rows[at[0] + 1]))}: the picture "
                    f"{quote(self.pictures[owners[at[0]]])} has another {name!r} in an earlier "
                    "row. If these are two pictures, give each its own filename, or use a file for "
                    f"each {name!r}; if they are one, rename that field"
                )

    def _rotate(self, corners: NDArray[np.float64], angles: Any, columns: Columns) -> None:
        """Give turned boxes their ``rbox``, and their bounds in place of ``corners``."""
        self._refuse(np.isinf(angles), "the angle is not a finite number")
        rotated = columns.setdefault("rbox", np.full((len(corners), 5), np.nan))
        rows = np.flatnonzero(~np.isnan(angles) & np.isnan(rotated[:, 0]))
        rotated[rows] = unrotated(corners[rows])
        rotated[rows, 4] = angles[rows]
        rows = rows[angles[rows] != 0]
        corners[rows] = rotated_bounds(rotated[rows]).round(10)  # the cosine of 90° is not quite 0

    def _corners(self) -> NDArray[np.float64]:
        values = self.values
        if not -MAX_COORDINATE < values.min(initial=0) <= values.max(initial=0) < MAX_COORDINATE:
            self._refuse(~np.isfinite(values).all(axis=1), "a coordinate is not a finite number")
            self._refuse((abs(values) >= MAX_COORDINATE).any(axis=1), "a coordinate is too large")
        left, top, third, fourth = values.T
        if self.box_format == "xyxy":
            backwards = (third < left) | (fourth < top)
            cause = "the second corner is left of or above the first"
            cause += f"; {self.corners_in_doubt}" * bool(self.corners_in_doubt)
        else:
            backwards, cause = (third < 0) | (fourth < 0), "the width or the height is negative"
        rows = np.flatnonzero(backwards)
        could_be_sizes = self.box_format == "xyxy" and self.corners_in_doubt
        is_common = len(rows) > max(1, _MOST_BACKWARDS * len(values))
        if self.scores is not None or (could_be_sizes and is_common):
            self._refuse(backwards, cause)
        to_corners(values, self.box_format)
        if len(rows):
            values[rows] = np.sort(values[rows].reshape(-1, 2, 2), axis=1).reshape(-1, 4)
            self.notes.append(
                f"swapped the corners of {count(len(rows), 'box')} drawn backwards "
                f"(first: {self.where(int(rows[0]))})"
            )
        return values

    def _refuse(self, is_wrong: Any, cause: str) -> None:
        if is_wrong.any():
            row = int(is_wrong.argmax())
            numbers = ", ".join(f"{value:g}" for value in self.values[row])
            raise InputError(f"{self.where(row)}: in box [{numbers}], {cause}")


def _is_in_pixels(column: NDArray[Any]) -> bool:
    first = next((cell for cell in column if cell is not None), ())
    with suppress(ValueError, TypeError, LookupError):
        return bool(np.abs(np.hstack(list(first)).astype(float)).max() > LARGEST_FRACTION)
    return False


def _marks_ignore(name: str) -> bool:
    return "".join(filter(str.isalpha, name.lower())) in _IGNORE_NAMES or name == "__ignore__"


def _with_regions_for_each_class(truth: Truth) -> Truth:
    is_shared = truth.labels == EVERY_CLASS
    if not is_shared.any():
        return truth
    classes = sorted({*truth.class_names, *np.unique(truth.labels[~is_shared]).tolist()})
    return _repeated(truth, is_shared, np.tile(classes, (is_shared.sum(), 1)), len(classes))


def with_shared_regions_for(truth: Truth, classes: list[int]) -> Truth:
    """The ignore regions for every class, with rows for classes that only the detector has."""
    if not (classes and (present := truth.source.rows_per_shared_region)):
        return truth
    rows = np.flatnonzero(truth.ignore)
    places = np.column_stack([truth.picture_of_row(), truth.boxes])[rows]
    _, firsts, counts = np.unique(places, axis=0, return_index=True, return_counts=True)
    chosen = np.isin(np.arange(len(truth.labels)), rows[firsts[counts >= present]])
    labels = np.column_stack([truth.labels[chosen], np.tile(classes, (chosen.sum(), 1))])
    return _repeated(truth, chosen, labels, present + len(classes))


def _repeated(
    truth: Truth, chosen: NDArray[np.bool_], labels: NDArray[np.int64], rows_per_region: int
) -> Truth:
    """Each chosen row once for each label in its row of ``labels``."""
    copies = np.where(chosen, labels.shape[1], 1)
    truth = truth.select(np.repeat(np.arange(len(copies)), copies))
    truth.labels[np.repeat(chosen, copies)] = labels.ravel()
    return replace(truth, source=replace(truth.source, rows_per_shared_region=rows_per_region))


def to_corners(values: NDArray[np.float64], box_format: BoxFormat) -> NDArray[np.float64]:
    """Turn ``(N, 4)`` values into ``x1, y1, x2, y2`` in place."""
    for start, size in ((values[:, 0], values[:, 2]), (values[:, 1], values[:, 3])):
        if box_format == "cxcywh":
            start -= size / 2
        if box_format != "xyxy":
            size += start
    return values


def joined(parts: list[NDArray[Any]], shape: tuple[int, ...] = (0,), dtype: Any = float) -> Any:
    """The parts as one array, or an empty one of this shape. The list is emptied to free them."""
    whole = np.concatenate(parts) if parts else np.empty(shape, dtype)
    parts.clear()
    return whole


def resolve_classes(
    words: Sequence[str],
    codes: NDArray[np.int64],
    known: Mapping[int, str] | None,
    where: Where,
    *,
    numerals_are_ids: bool = True,
    is_truth: bool = False,
) -> tuple[NDArray[np.int64], dict[int, str], ClassIds]:
    """Labels, class names and their kind, for rows whose classes are ``words[codes]``."""

    def place(word: int) -> str:
        return where(int((codes == word).argmax()))

    words = list(map(clean_name, words))
    if "" in words:
        raise InputError(f"{place(words.index(''))}: the class is missing")
    numbers = [whole_number(word) for word in words]
    if numerals_are_ids and None not in numbers:
        for position, number in enumerate(numbers):
            if number is None or not 0 <= number <= MAX_CLASS_ID:
                raise InputError(f"{place(position)}: {quote(words[position])} is no class id")
        return np.array(numbers, np.int64)[codes], dict(known or {}), "positions"
    names = dict(known or {})
    ids = {name: label for label, name in names.items()}
    if is_truth:
        ids.update((word, EVERY_CLASS) for word in words if _marks_ignore(word))
    new_names = sorted(set(words).difference(ids))
    ids.update(zip(new_names, counter(max(names, default=-1) + 1)))
    names.update((ids[name], name) for name in new_names)
    labels = np.array([ids[word] for word in words], np.int64)[codes]
    return labels, names, "invented" if new_names else "positions"
