"""Class names from a data.yaml, a list with one name a line, or a COCO file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from boxsieve.errors import InputError
from boxsieve.formats.coco import read_index
from boxsieve.formats.parsing.numbers import whole_number
from boxsieve.formats.parsing.text import MEGABYTE, read_lines, read_text, suffix_of
from boxsieve.formats.wording import clean_name, quote
from boxsieve.output import PathLike

Names = PathLike | Sequence[str] | Mapping[int, str]

MAX_NAMES_BYTES = 4 * MEGABYTE


def read_names(names: Names, encoding: str = "utf-8") -> dict[int, str]:
    """The name of each class id, from a file, a list or a mapping."""
    if isinstance(names, Mapping):
        return dict(names)
    if isinstance(names, Sequence) and not isinstance(names, str):
        return dict(enumerate(names))
    path = Path(names)
    if suffix_of(path) in ("yaml", "yml"):
        found = names_in_yaml(read_yaml(path, encoding), path)
    elif suffix_of(path) == "json":
        found = dict(read_index(path, encoding).class_names)
    else:
        lines = [clean_name(line) for line in read_lines(path, encoding, MAX_NAMES_BYTES)]
        found = dict(enumerate(filter(None, lines)))
    if not found:
        raise InputError(f"{path}: the file has no class names")
    return found


def read_yaml(path: Path, encoding: str) -> dict[str, Any]:
    """A YAML mapping in which every value is text, so that a class called ``no`` stays one."""
    try:
        document = yaml.load(read_text(path, encoding, MAX_NAMES_BYTES), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML ({error.problem})") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path}: not valid YAML") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected keys such as 'names', 'train' and 'val'")
    return {key.strip().lower(): value for key, value in document.items()}


def read_keypoint_shape(path: Names | None, encoding: str) -> tuple[int, int] | None:
    """The ``kpt_shape`` of a data.yaml, if this is one."""
    if not isinstance(path, str | Path) or suffix_of(Path(path)) not in ("yaml", "yml"):
        return None
    return keypoint_shape_in(read_yaml(Path(path), encoding), Path(path))


def keypoint_shape_in(document: Mapping[str, Any], path: Path | None) -> tuple[int, int] | None:
    if not (stated := document.get("kpt_shape")):
        return None
    match [whole_number(str(each)) for each in stated]:
        case [int(points), 2 | 3 as axes] if 0 < points < 2**31:
            return points, int(axes)
    raise InputError(f"{path}: 'kpt_shape' must be the number of keypoints, and 2 or 3")


def names_in_yaml(document: Mapping[str, Any], path: Path) -> dict[int, str]:
    listed = document.get("names") or []
    if isinstance(listed, list):
        listed = {str(position): name for position, name in enumerate(listed)}
    if not isinstance(listed, dict) or not all(isinstance(n, str) for n in listed.values()):
        raise InputError(f"{path}: 'names' must be a list of names, or ids with a name each")
    names = {}
    for key, name in listed.items():
        label = whole_number(key)
        if label is None:
            raise InputError(f"{path}: {quote(key)} in 'names' is no class id")
        names[label] = clean_name(name)
    return names
