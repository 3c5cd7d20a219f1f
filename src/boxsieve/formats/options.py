"""What a file can't say about itself, and the caller can."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from boxsieve.errors import InputError

Format = Literal["coco", "yolo", "voc", "labelme", "csv", "npz"]
OutputFormat = Literal["coco", "coco-results", "yolo", "csv", "npz"]
BoxFormat = Literal["xyxy", "xywh", "cxcywh"]
ScoreColumn = Literal["last", "second"]
UnmatchedPictures = Literal["count", "skip"]

BOX_FORMAT_ADVICE = (
    "say which with --box-format xyxy (two corners), xywh (top-left corner and size) "
    "or cxcywh (centre and size)"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """What every format's reader is asked. ``scored`` tells candidates from truth."""

    scored: bool
    encoding: str = "utf-8"
    images: Path | None = None
    class_names: Mapping[int, str] | None = None
    box_format: BoxFormat | None = None
    score_column: ScoreColumn | None = None
    split: str | None = None

    def __post_init__(self) -> None:
        check_choice("box_format", self.box_format, BoxFormat)
        check_choice("score_column", self.score_column, ScoreColumn)


def check_choice(name: str, value: str | None, choices: Any) -> None:
    """Refuse a value that is not in a ``Literal``."""
    if value is not None and value not in get_args(choices):
        raise InputError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")
