"""The values of the options about files. They stand apart, as ``--help`` loads no reader."""

from typing import Any, Literal, get_args

from boxsieve.errors import InputError

_EitherFormat = Literal["coco", "yolo", "csv", "label-studio", "mot", "dota", "kitti", "visdrone"]
CandidatesFormat = Literal[_EitherFormat, "npz", "ultralytics", "darknet"]
TruthFormat = Literal[_EitherFormat, "voc", "labelme", "cvat"]
Format = Literal[TruthFormat, CandidatesFormat]
Geometry = Literal["upright", "rotated", "mask"]
OutputFormat = Literal["coco", "coco-results", "yolo", "csv", "npz"]
BoxFormat = Literal["xyxy", "xywh", "cxcywh"]
ScoreColumn = Literal["last", "second"]
SizeMismatch = Literal["keep", "scale", "turn", "ignore"]
UnmatchedPictures = Literal["count", "skip"]


def check_choice(name: str, value: str | None, choices: Any) -> None:
    """Refuse a value that is not in a ``Literal``."""
    if value is not None and value not in get_args(choices):
        raise InputError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")
