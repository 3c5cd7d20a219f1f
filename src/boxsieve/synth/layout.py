"""The files of a written set."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from boxsieve.errors import InputError

RECORD_FILE = "synth.json"
RECORD_VERSION = 1
SPLITS = ("train", "val")

Format = Literal["yolo", "coco"]


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """How a set was made. Runs with equal records but for ``count`` make the same pictures.

    ``scale`` is what the examples were resized by, and ``model_scale`` what a model should resize
    them by. The set's labels can't tell that, as pasting shrinks many targets.
    """

    version: int = RECORD_VERSION
    format: Format
    count: int
    size: int
    scale: float
    model_scale: float | None = None
    choices: dict[str, str]

    @property
    def bits(self) -> int | None:
        """The depth at which 16-bit examples were read, which a model must keep to."""
        text = self.choices.get("bits", "")
        return int(text) if text.isdecimal() else None


@dataclass(frozen=True)
class Layout:
    folder: Path
    format: Format

    def picture(self, index: int) -> Path:
        return self.folder / picture_name(index)

    def labels(self, index: int) -> Path:
        """A picture's YOLO labels. COCO's files are put together from hidden ones."""
        parent = "labels" if self.format == "yolo" else ".labels"
        return self.folder / f"{parent}/{split_of(index)}/{index:07d}.txt"

    def index_file(self, split: str) -> Path:
        """What a reader opens. It exists once the set is complete."""
        return self.folder / ("data.yaml" if self.format == "yolo" else f"{split}.json")


def split_of(index: int) -> str:
    return SPLITS[index % 10 == 9]


def picture_name(index: int) -> str:
    return f"images/{split_of(index)}/{index:07d}.jpg"


def read_record(folder: Path) -> Record | None:
    """The record of the set in this folder, if there is one."""
    path = folder / RECORD_FILE
    if not path.is_file():
        return None
    try:
        record = msgspec.json.decode(path.read_bytes(), type=Record)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: not a record that `boxsieve synth` wrote ({error})") from None
    if record.version > RECORD_VERSION:
        raise InputError(f"{path}: format version {record.version} needs a newer boxsieve")
    return record
