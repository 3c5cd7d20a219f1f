"""What every stage of a recipe has."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

from boxsieve.backends.steps import Step
from boxsieve.suppress.settings import setting, settings_of

# Given as a ``PerClassLike``, and held as a ``PerClass``.
PerClassValue = Any


@dataclass(frozen=True)
class Stage:
    """A step of a recipe, with settings that were checked when it was made.

    Attributes:
        name: Its name in recipe files and on the command line.
        is_method: It suppresses boxes, and so is a choice of ``apply --method``.
    """

    name: ClassVar[str]
    is_method: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for each in settings_of(type(self)):
            object.__setattr__(self, each.name, each.checked(getattr(self, each.name)))

    def steps(self) -> tuple[Step, ...]:
        """The work that a backend does for this stage."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Every setting, defaults too, as JSON values."""
        values = {each.name: getattr(self, each.name) for each in settings_of(type(self))}
        return {"stage": self.name} | {name: _json(value) for name, value in values.items()}

    def renumbered(self, old_of_new: Mapping[int, int]) -> Self:
        """The same stage for other class ids. Classes that aren't listed get the default."""
        changes: dict[str, Any] = {}
        for each in settings_of(type(self)):
            if each.per_class and isinstance(table := getattr(self, each.name), Mapping):
                moved = {new: table[old] for new, old in old_of_new.items() if old in table}
                changes[each.name] = moved | {k: v for k, v in table.items() if k == "default"}
                if not changes[each.name]:
                    raise ValueError(
                        f'{each.name} lists none of these classes, and has no "default"'
                    )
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
        False, "Let boxes of different classes suppress each other.", kind="flag"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for each in settings_of(type(self)) if self.across_classes else ():
            if isinstance(getattr(self, each.name), Mapping):
                raise ValueError(f"across classes, {each.name} must be one number for all classes")


def _json(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): _json(each) for key, each in value.items()}
    return [_json(each) for each in value] if isinstance(value, list | tuple) else value


def _short(value: Any) -> str:
    if isinstance(value, Mapping):
        return "per class"
    return f"{value:.3g}" if isinstance(value, float) else str(value)
