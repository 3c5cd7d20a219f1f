"""The boxes of many pictures, in columns: what readers return and what evaluation takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxsieve.boxes.columns import Geometry, geometry_of, joined_rows, taken
from boxsieve.boxes.ragged import offsets_of as offsets_of
from boxsieve.boxes.ragged import rows_of_groups

ClassIds = Literal["given", "positions", "invented"]


@dataclass(frozen=True, slots=True)
class Picture:
    """What is known of one picture. ``id`` is kept as the file spelled it.

    ``alias`` is a second name, tried when the first finds nothing: a label file is named after
    its picture, and also holds the picture's name, and either can be out of date. ``bits`` is
    the depth at which a 16-bit file is read, which is one for a whole set.
    """

    id: int | str
    name: str | None = None
    width: int | None = None
    height: int | None = None
    path: Path | None = None
    alias: str | None = None
    bits: int | None = None

    def __str__(self) -> str:
        return self.name or str(self.id)


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """Where boxes came from, and so how far their ids can be trusted in another file.

    Attributes:
        path: The file or folder.
        format: The name of its format.
        has_picture_ids: False where the file has only names, and the reader numbered them.
        class_ids: ``"given"`` by the file, ``"positions"`` in a list of names as in YOLO, or
            ``"invented"`` by the reader for a file that has only names.
        lists_every_picture: False where pictures without boxes leave no trace in the file.
        names_in_results: Each COCO result had a ``file_name``, and is written back with one.
        merged_classes: Groups of the file's class ids whose boxes now have the first of them.
        aliases: Names that pairing has taken from a class, each with that class's id now.
        rows_per_shared_region: An ignore region for every class has this many rows, one for each.
    """

    path: Path | None = None
    format: str | None = None
    has_picture_ids: bool = True
    class_ids: ClassIds = "given"
    lists_every_picture: bool = True
    names_in_results: bool = False
    merged_classes: tuple[tuple[int, ...], ...] = ()
    aliases: tuple[tuple[str, int], ...] = ()
    rows_per_shared_region: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class BoxSet:
    """Boxes grouped by picture: picture ``i`` owns rows ``offsets[i]:offsets[i + 1]``.

    Attributes:
        pictures: Every picture, those without boxes too.
        offsets: ``(len(pictures) + 1,)``, rising from 0 to the number of boxes.
        boxes: ``(N, 4)`` as ``x1, y1, x2, y2`` in pixels. Of other shapes, their upright bounds.
        labels: ``(N,)`` class ids.
        shapes: ``(N, 5)`` rotated boxes or ``Masks``. None for upright boxes.
        columns: Further arrays with an entry for each row, such as keypoints, by name.
        class_names: The name of each class id that has one.
        relative: The boxes are fractions of pictures whose sizes are unknown. Readers return
            such sets only when asked to.
        source: Where the boxes were read from.
        notes: What a reader assumed or left out, for the user to see.
    """

    pictures: Sequence[Picture]
    offsets: NDArray[np.int64]
    boxes: NDArray[np.float64]
    labels: NDArray[np.int64]
    class_names: Mapping[int, str]
    shapes: Any = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    relative: bool = False
    source: Source = Source()
    notes: tuple[str, ...] = ()

    _row_fields: ClassVar[tuple[str, ...]] = ("boxes", "labels", "shapes")

    @property
    def geometry(self) -> Geometry:
        """``"upright"``, ``"rotated"`` or ``"mask"``."""
        return geometry_of(self.shapes)

    def rows(self, picture: int) -> slice:
        """The rows of the picture at this position."""
        return slice(int(self.offsets[picture]), int(self.offsets[picture + 1]))

    def picture_of_row(self) -> NDArray[np.int64]:
        """For each row, the position of its picture."""
        return np.repeat(np.arange(len(self.pictures)), np.diff(self.offsets))

    def class_name(self, label: int) -> str:
        """The name of a class, or its id where it has none."""
        return self.class_names.get(int(label), str(label))

    def select(self, rows: ArrayLike) -> Self:
        """The same pictures with some of the boxes: a mask, or rows in their pictures' order."""
        chosen = np.asarray(rows)
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.int64)
        owners = np.searchsorted(self.offsets, chosen, side="right") - 1
        return self.take(chosen, np.bincount(owners, minlength=len(self.pictures)))

    def select_pictures(self, positions: ArrayLike) -> Self:
        """The pictures at these positions with their boxes, in that order. Repeats are allowed."""
        chosen = np.asarray(positions, dtype=np.int64)
        return self.take(*rows_of_groups(self.offsets, chosen), [self.pictures[i] for i in chosen])

    def take(
        self, rows: NDArray[np.int64], counts: ArrayLike, pictures: Sequence[Picture] | None = None
    ) -> Self:
        """These rows with every column, ``counts[i]`` for picture ``i``; by default of its own."""
        fields = {name: taken(getattr(self, name), rows) for name in (*self._row_fields, "columns")}
        pictures = self.pictures if pictures is None else pictures
        return replace(self, pictures=pictures, offsets=offsets_of(counts), **fields)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """The pictures and rows of all parts, end to end. All else is the first part's."""
        return replace(
            parts[0],
            pictures=[picture for part in parts for picture in part.pictures],
            offsets=offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
            **joined_rows(parts, cls._row_fields),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredBoxes(BoxSet):
    """A detector's output on many pictures: candidates before suppression, detections after."""

    scores: NDArray[np.float64]

    _row_fields = (*BoxSet._row_fields, "scores")


@dataclass(frozen=True, eq=False, kw_only=True)
class Truth(BoxSet):
    """Labelled boxes. Where ``ignore`` is set, a box is neither a target nor a cause of errors.

    ``empty_boxes`` counts the boxes without area that the reader left out.
    """

    ignore: NDArray[np.bool_]
    empty_boxes: int = 0

    _row_fields = (*BoxSet._row_fields, "ignore")

    @property
    def ignore_regions(self) -> int:
        """One that holds for every class has a row for each, and counts once."""
        regions = self.select(self.ignore)
        return len(np.unique(np.column_stack([regions.picture_of_row(), regions.boxes]), axis=0))
