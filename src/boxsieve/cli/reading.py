"""The options with which every command reads truth and candidates."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from boxsieve.choices import (
    BoxFormat,
    CandidatesFormat,
    Geometry,
    ScoreColumn,
    SizeMismatch,
    TruthFormat,
    UnmatchedPictures,
)
from boxsieve.cli.progress import progress
from boxsieve.cli.tables import printable
from boxsieve.errors import InputError

if TYPE_CHECKING:
    from boxsieve.boxes.sets import ScoredBoxes, Truth

READING = Group("Reading files", sort_key=90)
flattened = Parameter(name="*", group=READING, negative=())

ClassMapOption = Annotated[
    tuple[str, ...],
    Parameter(
        help="Pairs the detector's classes with those of the truth or the recipe, by id or name: "
        "7=cat,8=dog.",
        show_default=False,
        negative=(),
    ),
]
PairClassesOption = Annotated[
    str | None,
    Parameter(
        help="What the detector's class id is in the truth or the recipe: name, id, order, sorted, "
        "coco80 or coco91, with any offset, as in id-1."
    ),
]


@dataclass(frozen=True, kw_only=True)
class _Reading:
    images: Annotated[Path | None, Parameter(help="The folder of the pictures.")] = None
    names: Annotated[
        Path | None,
        Parameter(help="Names for class ids: a data.yaml, one name a line, or a COCO file."),
    ] = None
    geometry: Annotated[
        Geometry,
        Parameter(help="Take the files' rotated boxes or masks, and not only their bounds."),
    ] = "upright"
    encoding: Annotated[str, Parameter(help="Of text files, such as cp1252 or gbk.")] = "utf-8"
    size_mismatch: Annotated[
        SizeMismatch | None,
        Parameter(
            help="Where labels state another size than a picture has: keep the boxes, scale them, "
            "turn them as its EXIF data says, or ignore the picture's file."
        ),
    ] = None

    @property
    def inputs(self) -> list[Path]:
        """The files among the options, which no output may replace."""
        paths = (value for name, value in vars(self).items() if name != "images")
        return [path for path in paths if isinstance(path, Path)]


@flattened
@dataclass(frozen=True, kw_only=True)
class TruthReading(_Reading):
    split: Annotated[str | None, Parameter(help="Which split of a data set, such as test.")] = None
    truth_format: Annotated[
        TruthFormat | None, Parameter(help="Where the truth's name doesn't show its format.")
    ] = None
    truth_box_format: Annotated[
        BoxFormat | None, Parameter(help="Where the truth doesn't show the form of its boxes.")
    ] = None
    truth_columns: Annotated[
        str | None, Parameter(help="The fields of truth in text, as in class,x1,y1,x2,y2.")
    ] = None

    def truth(
        self, path: Path, *, default_split: str | None = None, allow_relative: bool = False
    ) -> "Truth":
        from boxsieve.formats import read_truth

        with progress(f"Reading {path.name}"):
            truth = read_truth(
                path,
                images=self.images,
                names=self.names,
                split=self.split or default_split,
                format=self.truth_format,
                box_format=self.truth_box_format,
                columns=self.truth_columns,
                geometry=self.geometry,
                further=False,
                encoding=self.encoding,
                allow_relative=allow_relative,
                size_mismatch=self.size_mismatch,
            )
        print_notes(truth.notes)
        return truth


@flattened
@dataclass(frozen=True, kw_only=True)
class CandidatesReading(_Reading):
    index: Annotated[
        Path | None,
        Parameter(help="A COCO file whose tables turn image ids into file names and sizes."),
    ] = None
    format: Annotated[
        CandidatesFormat | None,
        Parameter(help="Where the name of the detector's file doesn't show its format."),
    ] = None
    box_format: Annotated[
        BoxFormat | None,
        Parameter(help="Where the detector's file doesn't show the form of its boxes."),
    ] = None
    score_column: Annotated[
        ScoreColumn | None, Parameter(help="Where the score is in YOLO text.")
    ] = None
    columns: Annotated[
        str | None,
        Parameter(help="The fields of a detector's text, as in class,cx,cy,w,h,keypoints,score."),
    ] = None

    def candidates(self, path: Path, *, allow_relative: bool = False) -> "ScoredBoxes":
        from boxsieve.formats import read_candidates

        with progress(f"Reading {path.name}"):
            candidates = read_candidates(
                path,
                images=self.images,
                index=self.index,
                names=self.names,
                format=self.format,
                box_format=self.box_format,
                score_column=self.score_column,
                columns=self.columns,
                geometry=self.geometry,
                encoding=self.encoding,
                allow_relative=allow_relative,
                size_mismatch=self.size_mismatch,
            )
        print_notes(candidates.notes)
        return candidates


@flattened
@dataclass(frozen=True, kw_only=True)
class PairReading(TruthReading, CandidatesReading):
    class_map: ClassMapOption = ()
    pair_classes: PairClassesOption = None
    pair_pictures: Annotated[
        str | None,
        Parameter(
            help="What the detector's number of a picture is in the truth: name, id, number, order "
            "or sorted, with any offset, as in id+1."
        ),
    ] = None
    unmatched_pictures: Annotated[
        UnmatchedPictures | None,
        Parameter(help="For pictures that only one side has: count them as errors, or skip them."),
    ] = None
    skip_unmatched_classes: Annotated[
        bool, Parameter(help="Leave out the detector's classes that the truth lacks.")
    ] = False

    def pair(
        self, candidates: Path, truth: Path, *, allow_relative: bool = False
    ) -> "tuple[ScoredBoxes, Truth]":
        from boxsieve.formats import read_pair

        options = dict(vars(self))
        options["class_map"] = dict(assignments(self.class_map, "--class-map"))
        with progress(f"Reading {candidates.name} and {truth.name}"):
            found, known = read_pair(candidates, truth, allow_relative=allow_relative, **options)
        print_notes(known.notes + found.notes)
        return found, known


def assignments(texts: Iterable[str], option: str) -> list[tuple[str, str]]:
    """The pairs in values such as ``7=cat,8=dog``."""
    pairs = []
    for text in texts:
        for part in text.split(",") if text.count("=") > 1 else [text]:
            left, _, right = (side.strip() for side in part.rpartition("="))
            if not left or not right:
                raise InputError(f"{option}: expected pairs such as 7=cat, not {part!r}")
            pairs.append((left, right))
    return pairs


def print_notes(notes: Iterable[str]) -> None:
    for note in dict.fromkeys(notes):
        print(f"note: {printable(note)}", file=sys.stderr)
