"""The recipe file: versioned JSON that people can read and edit."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from boxsieve.suppress import STAGES
from boxsieve.suppress.settings import check_keys, class_key, suggestion
from boxsieve.suppress.stage import Stage

VERSION = 2
MOST_BYTES = 16 * 2**20
MOST_STAGES = 100

# Each key, with the version that brought it.
_KEYS = {"class_names": 1, "stages": 1} | dict.fromkeys(
    ("geometry", "classes", "thresholds", "baseline", "tuned_on"), 2
)


def read_document(path: Path) -> Any:
    """The JSON in a file, with a ``ValueError`` for anything else."""
    with path.open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise ValueError(f"a recipe has at most {MOST_BYTES // 2**20} MB; is this one?")
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}: not valid JSON ({error.msg})") from None
    except UnicodeDecodeError:
        raise ValueError("not JSON text in UTF-8") from None
    except RecursionError:
        raise ValueError("nested too deeply to be a recipe") from None


def as_text(document: Mapping[str, Any]) -> str:
    """Indented JSON."""
    return json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def to_document(parts: Mapping[str, Any]) -> dict[str, Any]:
    """From the arguments of ``Recipe``. It has the oldest version that can hold them."""
    names, classes, thresholds = parts["class_names"], parts["classes"], parts["thresholds"]
    if isinstance(thresholds, Mapping):
        thresholds = {str(label): value for label, value in thresholds.items()}
    document = {
        "geometry": None if parts["geometry"] == "upright" else parts["geometry"],
        "class_names": {str(label): name for label, name in names.items()} or None,
        "classes": None if classes is None else list(classes),
        "thresholds": thresholds,
        "stages": [stage.to_dict() for stage in parts["stages"]],
        "baseline": None if classes is None else [stage.to_dict() for stage in parts["baseline"]],
        "tuned_on": parts["tuned_on"] or None,
    }
    document = {key: value for key, value in document.items() if value is not None}
    versions = [_KEYS[key] for key in document] + [stage.version for stage in parts["stages"]]
    return {"version": max(versions)} | document


def from_document(document: Any) -> dict[str, Any]:
    """The arguments of ``Recipe``."""
    if not isinstance(document, Mapping) or "version" not in document:
        raise ValueError('not a recipe, which is a JSON object with "version" and "stages"')
    version = document["version"]
    if version not in range(1, VERSION + 1) or isinstance(version, bool):
        newer = isinstance(version, int) and version > VERSION
        advice = "upgrade boxsieve to read it" if newer else f"it should be from 1 to {VERSION}"
        raise ValueError(f"the recipe's version is {version!r}; {advice}")
    parts = {key: value for key, value in document.items() if key != "version"}
    check_keys(parts, _KEYS)
    parts["class_names"] = checked_names(parts.get("class_names", {}))
    parts["stages"] = _stages(parts.get("stages"), "stages", "stage")
    if "baseline" in parts:
        if parts.get("classes") is None:
            raise ValueError('"baseline" is for classes other than "classes", which is missing')
        parts["baseline"] = _stages(parts["baseline"], "baseline", "baseline stage")
    return parts


def check_stage_count(count: int) -> None:
    if count > MOST_STAGES:
        raise ValueError(f"a recipe has at most {MOST_STAGES} stages, not {count}")


def checked_names(names: Any) -> dict[int, str]:
    """Class names by id, from a mapping or from a list with class 0 first."""
    if isinstance(names, list | tuple):
        names = dict(enumerate(names))
    if isinstance(names, Mapping) and all(isinstance(name, str) for name in names.values()):
        keys = [class_key(label, "class_names") for label in names]
        if "default" not in keys:
            return {int(key): name for key, name in zip(keys, names.values(), strict=True)}
    raise ValueError("class_names must give a text for each class id")


def plain_json(tuned_on: Any) -> dict[str, Any]:
    """A copy, as a file would give it back."""
    if not isinstance(tuned_on, Mapping):
        raise ValueError("tuned_on must be an object with keys, as boxsieve tune writes it")
    try:
        return dict(json.loads(json.dumps(dict(tuned_on), allow_nan=False)))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"tuned_on must hold plain JSON values: {error}") from None


def _stages(entries: Any, key: str, noun: str) -> list[Stage]:
    if not isinstance(entries, list):
        raise ValueError(f'"{key}" must be a list')
    check_stage_count(len(entries))
    stages = []
    for position, entry in enumerate(entries, start=1):
        try:
            stages.append(_stage(entry))
        except ValueError as error:
            raise ValueError(f"{noun} {position}: {error}") from None
    return stages


def _stage(entry: Any) -> Stage:
    if not isinstance(entry, Mapping) or "stage" not in entry:
        raise ValueError('each stage is an object with its name under "stage"')
    name = entry["stage"]
    if not isinstance(name, str) or name.lower() not in STAGES:
        raise ValueError(f"there is no stage {name!r}{suggestion(str(name), STAGES)}")
    return STAGES[name.lower()].from_dict(entry)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    for key, value in pairs:
        if key in entry:
            raise ValueError(f"the key {key!r} appears twice in one object")
        entry[key] = value
    return entry
