"""What a file can't say about itself, and the caller can."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from boxsieve.choices import BoxFormat, Format, Geometry, ScoreColumn, SizeMismatch, check_choice

ANGLE_FIELDS = ("angle", "rotation")
# Fields that say where a picture is from, so that one picture has one value.
ORIGIN_FIELD = re.compile(
    r"(video|sequence|camera|folder)([ _]?(id|name|path|file))?|(seq|clip|cam)[ _]?(id|name)",
    re.IGNORECASE,
)
SPLITS = ("train", "val", "valid", "validation", "test")
BOX_FORMAT_ADVICE = (
    "say which with --box-format xyxy (two corners), xywh (top-left corner and size) "
    "or cxcywh (centre and size)"
)
NOT_CORNERS_ADVICE = f"if the numbers are not corners, {BOX_FORMAT_ADVICE}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """What every format's reader is asked: the keywords of ``read_truth`` and ``read_candidates``.

    ``scored`` tells candidates from truth.
    """

    scored: bool
    format: Format | None = None
    geometry: Geometry = "upright"
    further: bool = True
    columns: str | None = None
    keypoint_shape: tuple[int, int] | None = None
    encoding: str = "utf-8"
    images: Path | None = None
    class_names: Mapping[int, str] | None = None
    box_format: BoxFormat | None = None
    score_column: ScoreColumn | None = None
    split: str | None = None
    size_mismatch: SizeMismatch | None = None

    def __post_init__(self) -> None:
        check_choice("format", self.format, Format)
        check_choice("geometry", self.geometry, Geometry)
        check_choice("box_format", self.box_format, BoxFormat)
        check_choice("score_column", self.score_column, ScoreColumn)
        check_choice("size_mismatch", self.size_mismatch, SizeMismatch)

    def wants(self, column: str) -> bool:
        """Whether a further field is to be read."""
        is_shape = self.geometry != "upright" and column in ("segmentation", "segments")
        is_checked = column in ("rbox", *ANGLE_FIELDS) or bool(ORIGIN_FIELD.fullmatch(column))
        return self.further or is_shape or is_checked
