"""Which format a file or a folder is in."""

import re
from collections.abc import Sequence
from pathlib import Path

from boxsieve.choices import Format
from boxsieve.errors import InputError
from boxsieve.formats.options import Request
from boxsieve.formats.parsing.numbers import whole_number
from boxsieve.formats.parsing.text import read_lines, suffix_of, text_blocks
from boxsieve.formats.table.header import find_header
from boxsieve.formats.tools.datasets import text_format
from boxsieve.formats.tools.detectors import is_blank
from boxsieve.formats.wording import some
from boxsieve.formats.yolo.dataset import find_dataset, is_other_text, starts_with_box
from boxsieve.formats.yolo.index import INDEX_FILE, is_as_written, read_folder_index
from boxsieve.formats.yolo.lines import ANY_BYTES, first_fields
from boxsieve.formats.yolo.titles import find_titles
from boxsieve.pictures.folder import list_files

_BY_SUFFIX: dict[str, Format] = {
    "json": "coco",
    "csv": "csv",
    "tsv": "csv",
    "xml": "voc",
    "npz": "npz",
    "txt": "yolo",
    "yaml": "yolo",
    "yml": "yolo",
}
_ASIDES = ("notes.json", INDEX_FILE)  # the first is Label Studio's
_ONE_FILE = ("coco", "csv", "cvat", "label-studio", "darknet")
_SIGNS: dict[Format, str] = {
    "labelme": r'\s*\{.*"(shapes|imageData|imagePath)"\s*:',
    "label-studio": r'\s*\[.*"(from_name|original_width|predictions|lead_time)"\s*:',
    "darknet": r'\s*\[(?=.*"frame_id"\s*:).*"objects"\s*:',
    "ultralytics": r'\s*\[.*"box"\s*:\s*\{',
    "cvat": r"(?!.*<annotation[\s>]).*<annotations[\s>]",
}


def detect_format(path: Path, request: Request) -> tuple[Path, Format]:
    """The format, and the path to read: of a folder that holds one COCO or CSV file, that file."""
    stated = request.format or ("yolo" if request.columns else None)
    option = "--format" if request.scored else "--truth-format"
    path.stat()  # a missing file is the likeliest fault, and is reported as that
    if not path.is_dir():
        if stated is None and suffix_of(path) not in _BY_SUFFIX:
            raise InputError(
                f"{path}: expected a folder, or a .json, .json.gz, .csv, .txt, .xml, .yaml or .npz "
                f"file; {option} names the format of any other"
            )
        return path, stated or _format_of([path], request.encoding, option, is_alone=True)
    if (path / INDEX_FILE).is_file() or (path / "data.yaml").is_file():
        stated = stated or "yolo"
    if stated and stated not in _ONE_FILE:
        return path, stated
    by_suffix = label_files(path)
    if stated:
        by_suffix.pop("txt", None)
    found = {_format_of(files, request.encoding, option): files for files in by_suffix.values()}
    formats = [stated] if stated in found else [] if stated else sorted(found)
    if not formats and "images" in (path.name.lower(), path.parent.name.lower()):
        return path, "yolo"
    if not formats and not stated and not any(path.iterdir()):
        return path, "yolo"  # a detector that finds nothing writes nothing
    if not formats:
        raise InputError(f"{path}: found no {stated or 'label'} files in the folder")
    if len(formats) > 1:
        raise InputError(
            f"{path}: the folder holds several formats ({', '.join(formats)}); "
            f"give the file or the folder that is meant, or {option}"
        )
    files = found[formats[0]]
    if formats[0] in _ONE_FILE and len(files) > 1:
        names = [file.relative_to(path).as_posix() for file in files]
        raise InputError(f"{path}: the folder holds {some(names)}; give the one that is meant")
    return files[0] if formats[0] in _ONE_FILE else path, formats[0]


def has_scores(path: Path, request: Request) -> bool:
    """Whether a file looks like candidates, and not truth, from its first rows."""
    path, format = detect_format(path, request)
    encoding = request.encoding
    if format == "csv":
        return "score" in find_header(read_lines(path, encoding), path).columns
    if format == "coco":
        return _coco_has_scores(path, encoding)
    if format in ("yolo", "dota", "kitti", "visdrone", "mot"):
        return _text_has_scores(path, format, request)
    return format in ("npz", "ultralytics", "darknet")


def _coco_has_scores(path: Path, encoding: str) -> bool:
    blocks = text_blocks(path, encoding)
    text = next(blocks, "")
    if text.lstrip().startswith("["):
        return True
    while '"annotations"' not in text and (block := next(blocks, "")):
        text = text[-20:] + block
    annotations = text.partition('"annotations"')[2] + next(blocks, "")
    return '"score"' in "".join(annotations.split('"image_id"', 2)[:2])


def _text_has_scores(path: Path, format: Format, request: Request) -> bool:
    dataset, index = find_dataset(path, request), read_folder_index(path)
    files = list(dataset.labels.values())
    if titles := find_titles(files, request)[0] or (
        index and is_as_written(index, files) and index.columns
    ):
        return "score" in titles or "conf" in titles or "confidence" in titles
    fields = first_fields(files) or [""]
    is_whole = whole_number(fields[-1]) is not None
    points, axes = dataset.keypoint_shape or request.keypoint_shape or (0, 0)
    # A score makes a polygon's fields even in number, and a track id odd again.
    is_plain_scored = len(fields) in (6, 7) if is_whole else len(fields) % 2 == 0
    return {
        "dota": (not is_whole and len(fields) == 10) or whole_number(fields[0][:1]) is None,
        "kitti": len(fields) == 16,
        "visdrone": fields[-1] == "-1",
        "mot": len(fields) != 9 and not any(file.stem == "gt" for file in files),
        "yolo": len(fields) > 5 + points * axes if points else is_plain_scored,
    }[format]


def label_files(folder: Path) -> dict[str, list[Path]]:
    by_suffix: dict[str, list[Path]] = {}
    for file in list_files(folder, {*_BY_SUFFIX, "gz"}.difference({"yaml", "yml"})):
        is_aside = file.name in _ASIDES or "ImageSets" in file.parts[len(folder.parts) :]
        if (suffix := suffix_of(file)) in _BY_SUFFIX and not is_aside and not is_other_text(file):
            by_suffix.setdefault(suffix, []).append(file)
    if len(by_suffix) > 1 and not any(starts_with_box(f) for f in by_suffix.get("txt", ())):
        by_suffix.pop("txt", None)  # notes and lists beside labels of another format
    return by_suffix


def _format_of(files: Sequence[Path], encoding: str, option: str, is_alone: bool = False) -> Format:
    suffix = suffix_of(files[0])
    if not files[0].is_file() or suffix not in ("txt", "csv", "json", "xml"):
        return _BY_SUFFIX[suffix]  # a pipe can be read only once
    if suffix == "txt":  # Excel saves tables with tabs as .txt
        is_table = is_alone and {"file", "image_id"} & {*_roles(files[0], encoding)}
        return "csv" if is_table else text_format(files, option)
    file = next((file for file in files if not is_blank(file, ANY_BYTES)), None)
    if file is None:
        return "ultralytics" if len(files) > 1 and suffix != "xml" else _BY_SUFFIX[suffix]
    if suffix == "csv":
        roles = _roles(file, encoding)
        is_theirs = (roles.get("bbox"), roles.get("file")) == ("box", "name")
        return "ultralytics" if is_theirs else "csv"
    start = next(text_blocks(file, ANY_BYTES))
    if '"category_id"' not in start:
        for format, sign in _SIGNS.items():
            if (format == "cvat") == (suffix == "xml") and re.match(sign, start, re.DOTALL):
                return format
        if re.match(r'\s*\[.*"annotations"\s*:', start, re.DOTALL):
            raise InputError(
                f"{file}: this looks like CreateML's JSON, which is not read; "
                "export COCO, YOLO or Pascal VOC"
            )
    return _BY_SUFFIX[suffix]


def _roles(file: Path, encoding: str) -> dict[str, str]:
    """The title of each role, if the file is a table."""
    try:
        header = find_header(read_lines(file, encoding), file)
    except InputError:
        return {}
    return {role: header.titles[at].strip().lower() for role, at in header.columns.items()}
