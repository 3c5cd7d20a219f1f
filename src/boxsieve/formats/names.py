"""Class names from a data.yaml, a list with one name a line, or JSON."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import yaml

from boxsieve.errors import InputError
from boxsieve.formats.coco import decode_index
from boxsieve.formats.parsing import jsonfile
from boxsieve.formats.parsing.numbers import whole_number
from boxsieve.formats.parsing.text import MEGABYTE, read_lines, read_text, suffix_of
from boxsieve.formats.wording import clean_name, quote
from boxsieve.output import PathLike

Names = PathLike | Sequence[str] | Mapping[int, str]

MAX_NAMES_BYTES = 4 * MEGABYTE
_ID = re.compile("[0-9]{1,9}")
_NUMBERED = re.compile(rf"({_ID.pattern})( *[:,;\t] *| (?=\w))(\S.*)")
_QUOTED = re.compile(r"""^(['"])(.+)\1,?$""")
_TITLES = re.compile(r"((class|label|category|name|id|index)(es|s)?[\W_]*)+", re.IGNORECASE)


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
        found = _names_in_json(read_text(path, encoding), path)
    else:
        found = _names_in_lines(map(clean_name, read_lines(path, encoding, MAX_NAMES_BYTES)), path)
    if not found:
        raise InputError(f"{path}: the file has no class names")
    return found


def _names_in_json(text: str, path: Path) -> dict[int, str]:
    """A COCO file, a list, ids with a name each, or the config.json of a Hugging Face model."""
    if '"images"' in text or '"image_id"' in text:
        return dict(decode_index(text, path).class_names)
    listed = jsonfile.decode(text, list[Any] | dict[str, Any], path)  # type: ignore[arg-type]
    if isinstance(listed, dict):
        listed = listed.get("id2label") or listed.get("names") or listed
    return names_in_yaml({"names": listed}, path)


def _names_in_lines(lines: Iterable[str], path: Path) -> dict[int, str]:
    names = [line for line in lines if line and not line.startswith("# ")]
    if any(re.match(r"item *\{", name) for name in names):
        raise InputError(f"{path}: TensorFlow's label maps are not read; write lines like 1: cat")
    is_table = suffix_of(path) in ("csv", "tsv")
    if is_table and names and re.search(r"[,;\t]", names[0]):
        return _names_in_table(names, path)
    names = [cells[0] for cells in csv.reader(names, delimiter="\t")] if is_table else names
    # In a plain list, "label" can be a class.
    if names and _TITLES.fullmatch(names[0]) and (is_table or _numbered(names[1:])):
        del names[0]
    return _numbered(names) or dict(enumerate(names))


def _names_in_table(lines: list[str], path: Path) -> dict[int, str]:
    cells = csv.reader(lines, delimiter=max("\t;,", key=lines[0].count), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in cells if "".join(row).strip()]
    if not rows or any(map(str.isdecimal, rows[0])) or not any(map(_TITLES.fullmatch, rows[0])):
        rows.insert(0, [])  # it has no titles
    columns = [each for each in zip_longest(*rows, fillvalue="") if any(each[1:])]
    columns.sort(key=lambda each: not _TITLES.fullmatch(each[0]))
    numbers = [each for each in columns if all(map(_ID.fullmatch, each[1:]))]
    # A count or a colour is no id, but pandas' index without a title is.
    id_column = next((each for each in numbers if not each[0] or _TITLES.fullmatch(each[0])), None)
    others = [each for each in columns if each not in numbers] or numbers[1:]
    names = others[0][1:] if others else ("",)
    ids = list(map(int, id_column[1:])) if id_column else range(len(names))
    if (
        not all(names)
        or len({*ids}) < len(ids)
        or (not rows[0] and len(columns) > 1 + bool(id_column))
    ):
        raise InputError(f"{path}: expected a name in each row, or an id of its own and a name")
    return dict(zip(ids, names, strict=True))


def _numbered(lines: list[str]) -> dict[int, str]:
    """Nothing unless every line starts with an id of its own."""
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    ids = [int(match[1]) for match in numbered]
    # A number can be part of the name, as in "1 euro" and "2 euro", or "1,5 mm" and "2,5 mm".
    are_ids = ids == list(range(len(ids))) or all(match[2] != " " for match in numbered)
    is_clear = any(len(m[2]) > 1 or m[2] == "\t" or not m[3][0].isdecimal() for m in numbered)
    if are_ids and is_clear and len(set(ids)) == len(lines):
        return {int(match[1]): _QUOTED.sub(r"\2", match[3]) for match in numbered}
    return {}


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
