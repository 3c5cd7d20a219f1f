"""The options of ``apply --method``, made from the stages' own declarations."""

import re
from collections.abc import Callable, Mapping
from dataclasses import field, make_dataclass
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from boxsieve.errors import InputError
from boxsieve.recipe import STAGES, ScoreFilter, Setting, Stage, settings_of

METHODS: dict[str, Any] = {name: stage for name, stage in STAGES.items() if stage.is_method}
MethodName: Any = Literal[tuple(METHODS)]

# Every method takes this. One that has no use of its own for it gets a filter in front.
_FILTER = "score_threshold"
_KEEP_ALL = -1e30
_GROUP = Group(
    "Settings of the methods",
    help="A number can differ by class, named by id or name: --iou-threshold 0.5,person=0.7",
    sort_key=10,
)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _help(name: str, users: Mapping[str, Setting]) -> str:
    """Each distinct meaning of an option, after the methods that have it and their defaults."""
    meanings: dict[str, list[str]] = {}
    for method, setting in users.items():
        has_default = setting.kind not in ("flag", "groups") and setting.default is not None
        meanings.setdefault(setting.help, []).append(
            f"{method} ({setting.default})" if has_default else method
        )
    if len(users) == len(METHODS) and len(meanings) == 1:
        return next(iter(meanings))
    lines = [f"{', '.join(methods)}: {text}" for text, methods in meanings.items()]
    if name == _FILTER:
        lines.append("Other methods: only candidates with a score above this take part.")
    return "\n\n".join(lines)


def _options_class() -> Any:
    users: dict[str, dict[str, Setting]] = {}
    for method, stage in METHODS.items():
        for setting in settings_of(stage):
            users.setdefault(setting.name, {})[method] = setting
    fields = []
    for name, settings in users.items():
        choices = dict.fromkeys(choice for each in settings.values() for choice in each.choices)
        is_flag = all(each.kind == "flag" for each in settings.values())
        kind: Any = bool if is_flag else Literal[tuple(choices)] if choices else list[str]
        is_groups = all(each.kind == "groups" for each in settings.values())
        metavar = None if is_flag or choices else "CLASSES" if is_groups else "NUMBER"
        parameter = Parameter(help=_help(name, settings), metavar=metavar)
        fields.append((name, Annotated[kind | None, parameter], field(default=None)))
    options = make_dataclass("MethodOptions", fields, frozen=True, kw_only=True)
    options.__module__ = __name__  # cyclopts doesn't unpack a class that seems to be built in
    return Parameter(name="*", group=_GROUP, negative=())(options)


MethodOptions = _options_class()


def given_options(options: Any, method: str | None) -> dict[str, Any]:
    """The options that were given. One that the method doesn't have is an error."""
    given = {name: value for name, value in vars(options).items() if value is not None}
    own = (
        [*dict.fromkeys([*(s.name for s in settings_of(METHODS[method])), _FILTER])]
        if method
        else []
    )
    for name in given:
        if method is None:
            raise InputError(f"{_flag(name)} goes with --method; a recipe holds its own settings")
        if name not in own:
            raise InputError(
                f"--method {method} has no {_flag(name)}; it has {', '.join(map(_flag, own))}"
            )
    return given


def method_stages(
    method: str, given: Mapping[str, Any], class_id: Callable[[str], int]
) -> list[Stage]:
    """The stages that the options describe. ``class_id`` looks up a class by its name or id."""
    settings = {setting.name: setting for setting in settings_of(METHODS[method])}
    kind, stages = METHODS[method], []
    try:
        if _FILTER in given and _FILTER not in settings:
            floor = Setting(None, "", per_class=True, name=_FILTER)
            floors = option_value(floor, given[_FILTER], class_id)
            stages.append(ScoreFilter(_for_all_classes(floors, _KEEP_ALL)))
        values = {n: option_value(settings[n], given[n], class_id) for n in given if n in settings}
        # Classes that an option doesn't name get what they would have without the option.
        unset = kind(**{name: v for name, v in values.items() if not settings[name].per_class})
        for name in values:
            usual = getattr(unset, f"default_{name}", getattr(unset, name))
            values[name] = _for_all_classes(values[name], _KEEP_ALL if usual is None else usual)
        return [*stages, kind(**values)]
    except ValueError as error:
        message = re.sub(r"^\w+(?= must| of| has class)", lambda name: _flag(name[0]), str(error))
        raise InputError(f"--method {method}: {message}") from None


def _for_all_classes(value: Any, default: float) -> Any:
    return {"default": default} | value if isinstance(value, dict) else value


def option_value(setting: Setting, given: Any, class_id: Callable[[str], int]) -> Any:
    """An option's number, or its table of the classes that it names and perhaps ``"default"``."""
    if not isinstance(given, list):
        return given
    flag = _flag(setting.name)
    if setting.kind == "groups":
        groups = [group.split(",") for text in given for group in text.split(";")]
        if any(len(group) < 2 for group in groups):
            raise InputError(f"{flag} takes two or more classes with commas, as in car,truck,bus")
        return [[class_id(word.strip()) for word in group] for group in groups]
    parts = [part.strip() for text in given for part in text.split(",")]
    if setting.kind == "numbers":
        return [_number(part, flag) for part in parts]
    table: dict[int | str, float] = {}
    for part in parts:
        word, _, number = (side.strip() for side in part.rpartition("="))
        if word and not setting.per_class:
            raise InputError(f"{flag} is one number for all classes")
        key = "default" if word in ("", "default") else class_id(word)
        if key in table:
            raise InputError(
                f"{flag} has two values for {word or 'all classes'}; write numbers with a "
                "decimal point, and values for single classes as CLASS=NUMBER"
            )
        table[key] = _number(number, flag)
    return table["default"] if list(table) == ["default"] else table


def _number(text: str, flag: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{flag}: {text!r} is not a number") from None
