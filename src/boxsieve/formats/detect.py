"""Which format a file or a folder is in."""

import re
from pathlib import Path

from boxsieve.choices import Format
from boxsieve.errors import InputError
from boxsieve.formats.numbers import whole_number
from boxsieve.formats.options import Request
from boxsieve.formats.table.header import find_header
from boxsieve.formats.text import read_lines, suffix_of, text_blocks
from boxsieve.formats.wording import some
from boxsieve.formats.yolo.dataset import INDEX_FILE, find_dataset, is_other_text, starts_with_box
from boxsieve.formats.yolo.lines import split_line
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


def detect_format(
    path: Path, stated: Format | None, encoding: str, option: str
) -> tuple[Path, Format]:
    """The format, and the path to read: of a folder that holds one COCO or CSV file, that file."""
    path.stat()  # a missing file is the likeliest fault, and is reported as that
    if not path.is_dir():
        if stated is None and suffix_of(path) not in _BY_SUFFIX:
            raise InputError(
                f"{path}: expected a folder, or a .json, .json.gz, .csv, .txt, .xml, .yaml or .npz "
                f"file; {option} names the format of any other"
            )
        return path, stated or ("csv" if _is_table(path, encoding) else _format_of(path, encoding))
    if (path / INDEX_FILE).is_file() or (path / "data.yaml").is_file():
        stated = stated or "yolo"
    if stated not in (None, "coco", "csv"):
        return path, stated or "yolo"
    found = _label_files(path, encoding)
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
    if formats[0] in ("coco", "csv") and len(files) > 1:
        names = [file.relative_to(path).as_posix() for file in files]
        raise InputError(f"{path}: the folder holds {some(names)}; give the one that is meant")
    return files[0] if formats[0] in ("coco", "csv") else path, formats[0]


def has_scores(path: Path, stated: Format | None = None, encoding: str = "utf-8") -> bool:
    """Whether a file looks like candidates, and not truth, from its first rows."""
    path, format = detect_format(path, stated, encoding, "--format")
    if format == "csv":
        return "score" in find_header(read_lines(path, encoding), path).columns
    if format == "coco":
        earlier = ""
        for block in text_blocks(path, encoding):
            if first := re.search(r'\{[^{}]*"(bbox|score)"[^{}]*\}', earlier + block):
                return '"score"' in first[0]
            earlier = block[-1000:]
        return next(text_blocks(path, encoding), "").lstrip().startswith("[")
    if format == "yolo":
        dataset = find_dataset(path, Request(scored=True, encoding=encoding))
        lines = (line for file in dataset.labels.values() for line in read_lines(file, encoding))
        fields = next(filter(None, map(split_line, lines)), [""])
        # A score makes a polygon's fields even in number. Keypoints end in a visibility.
        has_keypoints = dataset.has_keypoints or whole_number(fields[-1]) is not None
        return len(fields) == 6 or (len(fields) % 2 == 0 and not has_keypoints)
    return format == "npz"


def _label_files(folder: Path, encoding: str) -> dict[Format, list[Path]]:
    by_suffix: dict[str, list[Path]] = {}
    for file in list_files(folder, {*_BY_SUFFIX, "gz"}.difference({"yaml", "yml"})):
        is_aside = file.name in _ASIDES or "ImageSets" in file.relative_to(folder).parts
        if suffix_of(file) in _BY_SUFFIX and not is_aside and not is_other_text(file):
            by_suffix.setdefault(suffix_of(file), []).append(file)
    if len(by_suffix) > 1 and not any(starts_with_box(f) for f in by_suffix.get("txt", ())):
        by_suffix.pop("txt", None)  # notes and lists beside labels of another format
    return {_format_of(files[0], encoding): files for files in by_suffix.values()}


def _is_table(file: Path, encoding: str) -> bool:
    """Excel saves tables with tabs as .txt."""
    if suffix_of(file) != "txt" or not file.is_file():
        return False
    try:
        columns = find_header(read_lines(file, encoding), file).columns
    except InputError:
        return False
    return "file" in columns or "image_id" in columns


def _format_of(file: Path, encoding: str) -> Format:
    if suffix_of(file) == "json" and file.is_file():
        start = next(text_blocks(file, encoding), "")
        if start.lstrip().startswith("{") and re.search(
            r'"(shapes|imageData|imagePath)"\s*:', start
        ):
            return "labelme"
    return _BY_SUFFIX[suffix_of(file)]
