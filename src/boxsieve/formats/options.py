"""What a file can't say about itself, and the caller can."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from boxsieve.choices import (
    BoxFormat,
    Format,
    ScoreColumn,
    SizeMismatch,
    UnmatchedPictures,
    check_choice,
)

__all__ = ["BOX_FORMAT_ADVICE", "Format", "Request", "UnmatchedPictures", "check_choice"]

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
    size_mismatch: SizeMismatch | None = None

    def __post_init__(self) -> None:
        check_choice("box_format", self.box_format, BoxFormat)
        check_choice("score_column", self.score_column, ScoreColumn)
        check_choice("size_mismatch", self.size_mismatch, SizeMismatch)
