"""Reading truth and candidates in any format."""

from collections.abc import Callable
from pathlib import Path

from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.choices import BoxFormat, Format, ScoreColumn, SizeMismatch, check_choice
from boxsieve.errors import InputError
from boxsieve.formats.coco import read_coco
from boxsieve.formats.complete import complete_candidates, complete_truth
from boxsieve.formats.detect import detect_format
from boxsieve.formats.names import Names, read_names
from boxsieve.formats.npz import read_npz
from boxsieve.formats.options import Request
from boxsieve.formats.rows import Rows
from boxsieve.formats.shapes import read_labelme, read_voc
from boxsieve.formats.table import read_csv
from boxsieve.formats.yolo import read_yolo
from boxsieve.output import PathLike

_READERS: dict[Format, Callable[[Path, Request], Rows]] = {
    "coco": read_coco,
    "yolo": read_yolo,
    "voc": read_voc,
    "labelme": read_labelme,
    "csv": read_csv,
    "npz": read_npz,
}


def read_truth(
    path: PathLike,
    *,
    images: PathLike | None = None,
    names: Names | None = None,
    split: str | None = None,
    format: Format | None = None,
    box_format: BoxFormat | None = None,
    encoding: str = "utf-8",
    allow_relative: bool = False,
    size_mismatch: SizeMismatch | None = None,
) -> Truth:
    """Read labelled boxes: COCO, YOLO, Pascal VOC, LabelMe or CSV.

    Crowds and difficult objects become ignore regions. Empty boxes are left out and counted.

    Args:
        path: A file, a folder of label files, or a YOLO ``data.yaml``.
        images: The pictures' folder. By default they are looked for beside the labels.
        names: Class names for a file that has only ids: a file, a list or a mapping.
        split: Which split of a ``data.yaml``; by default ``val``.
        format: By default, told from the suffix and the content.
        box_format: The form of boxes whose columns don't show it.
        encoding: Of text files without a byte order mark.
        allow_relative: Where boxes are fractions of pictures of unknown size, return them so,
            with ``relative`` set, instead of raising an error.
        size_mismatch: Where the labels state another size than a picture's file has: ``"keep"``
            the boxes, ``"scale"`` them, ``"turn"`` them as its EXIF data says, or ``"ignore"``
            the file. By default that is an error.
    """
    request = _request(
        False,
        images,
        names,
        encoding,
        box_format=box_format,
        split=split,
        size_mismatch=size_mismatch,
    )
    truth = _read_rows(Path(path), format, request).to_truth()
    return complete_truth(truth, request, allow_relative)


def read_candidates(
    path: PathLike,
    *,
    images: PathLike | None = None,
    index: PathLike | None = None,
    names: Names | None = None,
    format: Format | None = None,
    box_format: BoxFormat | None = None,
    score_column: ScoreColumn | None = None,
    encoding: str = "utf-8",
    allow_relative: bool = False,
    size_mismatch: SizeMismatch | None = None,
) -> ScoredBoxes:
    """Read a detector's boxes: COCO results, COCO with scores, YOLO text, CSV or ``.npz``.

    Args:
        path: A file, or a folder with a file for each picture.
        images: The pictures' folder.
        index: A COCO file whose tables give the pictures' ids, names and sizes, and class names.
        names: Class names for a file that has only ids: a file, a list or a mapping.
        format: By default, told from the suffix and the content.
        box_format: The form of boxes whose columns don't show it.
        score_column: In YOLO text, whether the score is ``"last"`` or ``"second"``.
        encoding: Of text files without a byte order mark.
        allow_relative: As in :func:`read_truth`.
        size_mismatch: Likewise.
    """
    request = _request(
        True,
        images,
        names,
        encoding,
        box_format=box_format,
        score_column=score_column,
        size_mismatch=size_mismatch,
    )
    candidates = _read_rows(Path(path), format, request).to_candidates()
    return complete_candidates(candidates, request, index, allow_relative)


def _request(
    scored: bool, images: PathLike | None, names: Names | None, encoding: str, **rest: object
) -> Request:
    return Request(
        scored=scored,
        encoding=encoding,
        images=None if images is None else Path(images),
        class_names=None if names is None else read_names(names, encoding),
        **rest,  # type: ignore[arg-type]
    )


def _read_rows(path: Path, format: Format | None, request: Request) -> Rows:
    check_choice("format", format, Format)
    option = "--format" if request.scored else "--truth-format"
    path, format = detect_format(path, format, request.encoding, option)
    try:
        return _READERS[format](path, request)
    except InputError as error:
        if request.scored:
            raise
        raise InputError(str(error).replace(" --box-format", " --truth-box-format")) from None
