"""The recipe file: versioned JSON that people can read and edit."""

import json
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from boxsieve.recipe.stages import STAGES
from boxsieve.suppress.settings import class_key, settings_of
from boxsieve.suppress.stage import Stage

VERSION = 1
MOST_BYTES = 16 * 2**20
MOST_STAGES = 100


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


def to_document(stages: Sequence[Stage], class_names: Mapping[int, str]) -> dict[str, Any]:
    document: dict[str, Any] = {"version": VERSION}
    if class_names:
        document["class_names"] = {str(label): name for label, name in class_names.items()}
    return document | {"stages": [stage.to_dict() for stage in stages]}


def from_document(document: Any) -> tuple[list[Stage], dict[int, str]]:
    """The stages and the class names."""
    if not isinstance(document, Mapping) or "version" not in document:
        raise ValueError('not a recipe, which is a JSON object with "version" and "stages"')
    version = document["version"]
    if version != VERSION or isinstance(version, bool):
        newer = isinstance(version, int) and version > VERSION
        advice = "upgrade boxsieve to read it" if newer else f"it should be {VERSION}"
        raise ValueError(f"the recipe's version is {version!r}; {advice}")
    _check_keys(document, ("version", "class_names", "stages"))
    entries = document.get("stages")
    if not isinstance(entries, list):
        raise ValueError('"stages" must be a list')
    check_stage_count(len(entries))
    stages = []
    for position, entry in enumerate(entries, start=1):
        try:
            stages.append(_stage(entry))
        except ValueError as error:
            raise ValueError(f"stage {position}: {error}") from None
    return stages, checked_names(document.get("class_names", {}))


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


def _stage(entry: Any) -> Stage:
    if not isinstance(entry, Mapping) or "stage" not in entry:
        raise ValueError('each stage is an object with its name under "stage"')
    name = entry["stage"]
    if not isinstance(name, str) or name.lower() not in STAGES:
        raise ValueError(f"there is no stage {name!r}{_suggestion(str(name), STAGES)}")
    stage_type = STAGES[name.lower()]
    settings = {key: value for key, value in entry.items() if key != "stage"}
    _check_keys(settings, [each.name for each in settings_of(stage_type)])
    return stage_type(**settings)


def _check_keys(entry: Mapping[str, Any], known: Collection[str]) -> None:
    for key in entry:
        if key not in known:
            raise ValueError(f"unknown key {key!r}{_suggestion(str(key), known)}")


def _suggestion(given: str, known: Collection[str]) -> str:
    close = get_close_matches(given[:100].lower(), known, n=1)
    return f"; did you mean {close[0]!r}?" if close else f"; the choices are {', '.join(known)}"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    for key, value in pairs:
        if key in entry:
            raise ValueError(f"the key {key!r} appears twice in one object")
        entry[key] = value
    return entry
