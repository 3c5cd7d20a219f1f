"""What every stage of a recipe has."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

from boxsieve.backends.steps import Step
from boxsieve.boxes.columns import GEOMETRIES
from boxsieve.suppress.settings import (
    check_keys,
    renumbered_ids,
    renumbered_table,
    setting,
    settings_of,
)

# Given as a ``PerClassLike``, and held as a ``PerClass``.
PerClassValue = Any
# Masks can't be moved or averaged.
BOXES_ONLY = ("upright", "rotated")


@dataclass(frozen=True)
class Stage:
    """A step of a recipe, with settings that were checked when it was made. It can be hashed.

    Attributes:
        name: Its name in recipe files and on the command line.
        title: Its name for people.
        summary: What it does, as the rest of a sentence that starts with the title.
        is_method: It suppresses boxes, and so is a choice of ``apply --method``.
        since: The version of recipe files that brought it.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str]
    is_method: ClassVar[bool] = False
    since: ClassVar[int] = 1

    def __post_init__(self) -> None:
        for each in settings_of(type(self)):
            object.__setattr__(self, each.name, each.checked(getattr(self, each.name)))

    @property
    def geometries(self) -> tuple[str, ...]:
        """The shapes that it takes, with its settings as they are."""
        return GEOMETRIES

    @property
    def idle_settings(self) -> tuple[str, ...]:
        """The settings that have no effect, with its options as they are."""
        return ()

    @property
    def uses_areas_only(self) -> bool:
        """Whether stretching the picture changes nothing, so that fractions of it will do."""
        return False

    @property
    def version(self) -> int:
        """The oldest version of recipe files that can hold it."""
        changed = (s for s in settings_of(type(self)) if getattr(self, s.name) != s.default)
        return max([self.since, *(each.since for each in changed)])

    def steps(self) -> tuple[Step, ...]:
        """The work that a backend does for this stage."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Its settings, defaults too, as JSON values."""
        return {"stage": self.name} | {
            each.name: _json(value)
            for each in settings_of(type(self))
            if (value := getattr(self, each.name)) != each.default or each.since == 1
        }

    @classmethod
    def from_dict(cls, entry: Mapping[str, Any]) -> Self:
        """From what ``to_dict`` gives."""
        settings = {key: value for key, value in entry.items() if key != "stage"}
        check_keys(settings, [each.name for each in settings_of(cls)])
        return cls(**settings)

    def renumbered(self, old_of_new: Mapping[int, int]) -> Self:
        """The same stage for other class ids. Classes that aren't listed get the default."""
        changes: dict[str, Any] = {}
        for each in settings_of(type(self)):
            value = getattr(self, each.name)
            if isinstance(value, Stage):
                changes[each.name] = value.renumbered(old_of_new)
            elif each.kind == "groups":
                changes[each.name] = [renumbered_ids(group, old_of_new) for group in value]
            elif each.per_class:
                changes[each.name] = renumbered_table(value, old_of_new, each.name)
        return replace(self, **changes)

    def __str__(self) -> str:
        shown = [
            f"{each.name}={_short(value)}"
            for position, each in enumerate(settings_of(type(self)))
            if each.kind != "model"
            and ((value := getattr(self, each.name)) != each.default or position == 0)
        ]
        return f"{self.name}({', '.join(shown)})" if shown else self.name


@dataclass(frozen=True)
class Suppression(Stage):
    """A stage in which boxes act on each other."""

    is_method: ClassVar[bool] = True

    _: KW_ONLY
    across_classes: bool = setting(
        False, "Let boxes of different classes suppress each other (class-agnostic).", kind="flag"
    )
    class_groups: Any = setting(
        (),
        "Classes that suppress each other, as in car,truck,bus. Give it once for each group.",
        kind="groups",
        since=2,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for each in settings_of(type(self)):
            if not isinstance(table := getattr(self, each.name), Mapping):
                continue
            if self.across_classes:
                raise ValueError(f"across classes, {each.name} must be one number for all classes")
            for group in self.class_groups:
                if len({table.get(label, table.get("default")) for label in group}) > 1:
                    raise ValueError(
                        f"{each.name} must be the same for the classes {list(group)}, "
                        "which are one group"
                    )

    def steps(self) -> tuple[Step, ...]:
        return tuple(
            step._replace(across_classes=self.across_classes, class_groups=self.class_groups)
            for step in self.class_steps()
        )

    def class_steps(self) -> tuple[Step, ...]:
        """The work within one class, or within one group of them."""
        raise NotImplementedError


def _json(value: Any) -> Any:
    if isinstance(value, Stage):
        return value.to_dict()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): _json(each) for key, each in value.items()}
    return [_json(each) for each in value] if isinstance(value, list | tuple) else value


def _short(value: Any) -> str:
    if isinstance(value, Mapping):
        return "per class"
    if isinstance(value, tuple):
        return str(_json(value))
    return f"{value:.3g}" if isinstance(value, float) else str(value)
