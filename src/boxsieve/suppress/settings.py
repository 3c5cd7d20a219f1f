"""A stage's settings: declared once, and read by recipe files, the command line and the tuner."""

import math
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cache
from itertools import pairwise
from numbers import Integral
from typing import Any, Literal, NoReturn

from boxsieve.backends.steps import ClassGroups, PerClass
from boxsieve.errors import InputError

# As a caller may give it: also a list with class 0 first.
PerClassLike = float | Sequence[float] | Mapping[Any, float]
ClassGroupsLike = Sequence[Collection[int]] | None

_CLASS_ID = re.compile(r"-?[0-9]{1,19}")


class FrozenDict(dict[Any, Any]):
    """A setting's table. It can't change, so a stage can be the key of a cache."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a stage's settings can't be changed; make a new stage")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


@dataclass(frozen=True)
class Setting:
    """One setting of a stage.

    Attributes:
        kind: A ``"model"`` holds fitted numbers, which its stage checks by itself.
        limits: The lowest and the highest value that a number may have.
        search: The range that is worth searching, on a logarithmic scale if ``log``.
        since: The version of recipe files that brought it. At its default, a setting that is
            newer than version 1 is left out of them.
    """

    default: Any
    help: str
    kind: Literal["number", "integer", "flag", "choice", "numbers", "groups", "model"] = "number"
    per_class: bool = False
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] = (-math.inf, math.inf)
    search: tuple[float, float] | None = None
    log: bool = False
    name: str = ""
    since: int = 1

    def checked(self, value: Any) -> Any:
        """The value in its plain form, or a ``ValueError`` that names the setting."""
        if hasattr(value, "tolist"):
            value = value.tolist()
        if self.kind == "model" or (value is None and self.default is None):
            return value
        if self.kind == "flag":
            if not isinstance(value, bool):
                raise ValueError(f"{self.name} must be true or false, not {value!r}")
            return value
        if self.kind == "choice":
            return checked_choice(value, self.choices, self.name)
        if self.kind == "integer":
            return checked_count(value, self.name)
        if self.kind == "groups":
            return _class_groups(value, self.name)
        if self.kind == "numbers":
            if not isinstance(value, list | tuple):
                raise ValueError(f"{self.name} must be a list of numbers, not {value!r}")
            return tuple(self._number(each, f"each of {self.name}") for each in value)
        if self.per_class and isinstance(value, list | tuple | Mapping):
            return self._by_class(value)
        return self._number(value, self.name)

    def _number(self, value: Any, name: str) -> float:
        if hasattr(value, "tolist"):
            value = value.tolist()
        low, high = self.limits
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if is_number and low <= value <= high and abs(value) <= sys.float_info.max:
            return float(value)
        wanted = f"a number from {low:g} to {high:g}"
        if math.isinf(high):
            wanted = "a finite number" if math.isinf(low) else f"a number of at least {low:g}"
        raise ValueError(f"{name} must be {wanted}, not {value!r}")

    def _by_class(self, given: Sequence[Any] | Mapping[Any, Any]) -> PerClass:
        table: dict[int | str, float] = {}
        for key, value in given.items() if isinstance(given, Mapping) else enumerate(given):
            label = class_key(key, self.name)
            if label in table:
                raise ValueError(f"{self.name} lists class {label} twice")
            table[label] = self._number(value, f"{self.name} of class {label}")
        if not table:
            raise ValueError(f"{self.name} is empty; give one number, or one for each class")
        return table["default"] if list(table) == ["default"] else FrozenDict(table)


def setting(default: Any, help: str, **details: Any) -> Any:
    """Declare a field of a stage. ``details`` are the other attributes of ``Setting``."""
    declared = Setting(default, help, **details)
    return field(default=default, metadata={"setting": declared})


def number(
    default: float | None,
    help: str,
    limits: tuple[float, float] = (-math.inf, math.inf),
    search: tuple[float, float] | None = None,
    log: bool = False,
) -> Any:
    """Declare a number that may differ by class."""
    return setting(default, help, per_class=True, limits=limits, search=search, log=log)


def settings_of(stage_type: type) -> tuple[Setting, ...]:
    """The settings of a type of stage, those of its own first."""
    return _declared(stage_type)


@cache
def _declared(stage_type: Any) -> tuple[Setting, ...]:
    ordered = sorted(fields(stage_type), key=lambda each: bool(each.kw_only))
    return tuple(replace(each.metadata["setting"], name=each.name) for each in ordered)


def class_key(key: Any, name: str) -> int | str:
    """A class id, also as JSON spells it, or ``"default"``."""
    if isinstance(key, str) and _CLASS_ID.fullmatch(key):
        key = int(key)
    if isinstance(key, float) and key.is_integer():  # detectors often give labels as floats
        key = int(key)
    if isinstance(key, Integral) and -(2**63) <= int(key) < 2**63:
        return int(key)
    if key == "default":
        return "default"
    raise ValueError(f'{name} has the key {key!r}; its keys are class ids and "default"')


def class_ids(given: Any, name: str) -> tuple[int, ...]:
    """Ascending, and each once."""
    labels = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(labels, list | tuple | set | frozenset | range):
        with suppress(ValueError):
            return tuple(sorted({int(class_key(each, name)) for each in labels}))
    raise ValueError(f"{name} must be a list of class ids, not {given!r}")


def _class_groups(given: Any, name: str) -> ClassGroups:
    if not isinstance(given, list | tuple | None):
        raise ValueError(f"{name} must be lists of class ids, as in [[2, 5, 7]], not {given!r}")
    groups = [class_ids(group, f"each of {name}, as in [[2, 5, 7]],") for group in given or ()]
    for earlier, later in pairwise(sorted(label for group in groups for label in group)):
        if earlier == later:
            raise ValueError(f"{name} has class {later} in two groups; join them")
    return tuple(sorted(group for group in groups if len(group) > 1))


def renumbered_ids(labels: Collection[int], old_of_new: Mapping[int, int]) -> list[int]:
    return [new for new, old in old_of_new.items() if old in labels]


def renumbered_table(table: Any, old_of_new: Mapping[int, int], name: str) -> Any:
    """A setting for other class ids. Classes that aren't listed get the default."""
    if not isinstance(table, Mapping):
        return table
    moved: dict[Any, Any] = {new: table[old] for new, old in old_of_new.items() if old in table}
    if "default" in table:
        moved["default"] = table["default"]
    if not moved:
        raise InputError(f'{name} lists none of these classes, and has no "default"')
    return moved


def check_keys(entry: Mapping[str, Any], known: Collection[str]) -> None:
    for key in entry:
        if key not in known:
            raise ValueError(f"unknown key {key!r}{suggestion(str(key), known)}")


def suggestion(given: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(given[:100].lower(), known, n=1)
    return f"; did you mean {close[0]!r}?" if close else f"; the choices are {', '.join(known)}"


def checked_choice(value: Any, choices: Sequence[str], name: str) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value.lower()


def checked_count(value: Any, name: str) -> int:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, int) or isinstance(value, bool) or value < 0:
        raise ValueError(f"{name} must be a whole number of 0 or more, not {value!r}")
    return value


def values_of(setting: PerClass) -> list[float]:
    """Every number in a setting that may differ by class."""
    return list(setting.values()) if isinstance(setting, Mapping) else [setting]
