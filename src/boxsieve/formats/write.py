"""Writing boxes in any format."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from boxsieve.boxes.sets import BoxSet, ScoredBoxes, Truth
from boxsieve.choices import OutputFormat, check_choice
from boxsieve.errors import InputError
from boxsieve.formats.coco import write_coco, write_results
from boxsieve.formats.geometry import Boxes
from boxsieve.formats.npz import write_npz
from boxsieve.formats.pairing.locate import in_pixels
from boxsieve.formats.parsing.text import suffix_of
from boxsieve.formats.table import write_csv
from boxsieve.formats.yolo import write_yolo
from boxsieve.output import PathLike, check_output
from boxsieve.pictures.names import without_suffix

_BY_SUFFIX: dict[str, OutputFormat] = {"json": "coco", "csv": "csv", "tsv": "csv", "npz": "npz"}


def output_format(path: PathLike) -> OutputFormat:
    """The format that a name asks for. A folder is YOLO text."""
    suffix = suffix_of(Path(path))
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if Path(path).is_dir() or not Path(path).suffix[1:].isalpha():
        return "yolo"
    raise InputError(
        f"{path}: the output's name must end in .json, .json.gz, .csv or .npz, or be a folder "
        "for YOLO text; --output-format names the format of any other"
    )


def write_boxes(
    path: PathLike,
    boxes: ScoredBoxes | Truth,
    format: OutputFormat | None = None,
    *,
    inputs: Iterable[PathLike | None] = (),
) -> None:
    """Write boxes, whole or not at all.

    Args:
        path: A file, gzipped if it ends in ``.gz``, or the folder for YOLO text.
        boxes: Candidates, detections or truth.
        format: By default the one that the suffix names. A ``.json`` is the bare list of COCO
            results if the boxes came from one or have no names, and otherwise a whole COCO file.
        inputs: Paths that the output must not replace.
    """
    check_choice("format", format, OutputFormat)
    check_output(path, inputs)
    target = Path(path)
    chosen = format or output_format(path)
    if not np.isfinite(boxes.boxes).all() or not np.isfinite(getattr(boxes, "scores", 0)).all():
        raise InputError(f"{path}: a coordinate or a score to write is not a finite number")
    if chosen == "yolo":
        write_yolo(target, boxes)
    elif chosen == "csv":
        write_csv(target, boxes)
    elif chosen == "coco" and (format or isinstance(boxes, Truth) or _needs_tables(boxes)):
        write_coco(target, _in_coco_units(boxes))
    elif isinstance(boxes, Truth):
        raise InputError(f"{path}: {chosen} is a format for candidates, not for truth")
    elif chosen == "npz":
        write_npz(target, boxes)
    else:
        write_results(target, _with_real_ids(_in_coco_units(boxes)))


def _in_coco_units(boxes: Boxes) -> Boxes:
    """Pixels, but a COCO file that came with fractions of unknown sizes goes back with them."""
    return boxes if boxes.source.format in ("coco", "coco-results") else in_pixels(boxes)


def _needs_tables(boxes: BoxSet) -> bool:
    has_names = bool(boxes.class_names) or any(picture.name for picture in boxes.pictures)
    return (
        has_names and boxes.source.format != "coco-results"
    ) or boxes.source.class_ids != "given"


def _with_real_ids(boxes: ScoredBoxes) -> ScoredBoxes:
    """A bare list can't explain ids that a reader made up, so the pictures' names stand in."""
    if boxes.source.class_ids == "invented":
        raise InputError(
            f"{boxes.source.path}: COCO results need class ids, and these classes have only "
            "names; number them with --names or --index"
        )
    if boxes.source.has_picture_ids:
        return boxes
    stems = [without_suffix(str(picture)) for picture in boxes.pictures]
    uses = Counter(stems)
    pairs = zip(boxes.pictures, stems, strict=True)
    named = [replace(each, id=stem if uses[stem] == 1 else str(each)) for each, stem in pairs]
    return replace(boxes, pictures=named)
