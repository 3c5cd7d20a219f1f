"""The stages that the tuner fits to a box's neighbourhood. docs/tuning.md defines the features."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, TypeVar

from boxsieve.backends.steps import Method, PerClass, Step
from boxsieve.suppress.settings import Setting, class_key, number, setting
from boxsieve.suppress.stage import PerClassValue, Stage

AXES = ("x", "y", "width", "height")
BOX_FEATURES = ("peak", "support", "aspect", "size")
SCORE_FEATURES = (
    "score",
    "relative_score",
    "peak",
    "support",
    "agreement",
    "wide_spread",
    "narrow_spread",
    "overlap",
    "covered",
    "covers",
    "rival",
    "aspect",
    "size",
)
# The core numbers these in the same order, in csrc/core.hpp.
FEATURES = (
    *SCORE_FEATURES,
    *(f"{kernel}_{axis}" for kernel in ("wide", "narrow") for axis in AXES),
)

_LIMITS = (-1e6, 1e6)
_MOST_POINTS = 256
_LEAST_STEP = 1e-9


class BoxModel(NamedTuple):
    """How one class's boxes move.

    Attributes:
        low: The least value of each of ``BOX_FEATURES``; one below it is read as this.
        high: The greatest.
        x: The shift in widths, as weights of 1, the wide vote, the narrow vote and those features.
        y: The shift in heights, likewise.
        width: The logarithm of the width's scale, likewise.
        height: That of the height's.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    x: tuple[float, ...]
    y: tuple[float, ...]
    width: tuple[float, ...]
    height: tuple[float, ...]


class Curve(NamedTuple):
    """What a feature adds to the log-odds: a broken line, level beyond its ends."""

    at: tuple[float, ...]
    adds: tuple[float, ...]


Record = TypeVar("Record", BoxModel, Curve)
_UNMOVED = BoxModel(*[(0.0,) * len(BOX_FEATURES)] * 2, *[(0.0,) * (3 + len(BOX_FEATURES))] * 4)


@dataclass(frozen=True)
class Refine(Stage):
    """Move each box by a fitted function of its shape and of the candidates around it."""

    name: ClassVar[str] = "refine"

    models: Any = setting(
        None,
        'A model for each class id. Others take the "default", or without one stay as they are.',
        kind="model",
        per_class=True,
    )

    def __post_init__(self) -> None:
        models: dict[int | str, BoxModel] = {}
        for key, given in _mapping(self.models, "models").items():
            label = class_key(key, "models")
            if label in models:
                raise ValueError(f"models lists class {label} twice")
            models[label] = _box_model(given, f"the model of class {label}")
        object.__setattr__(self, "models", models | {"default": models.get("default", _UNMOVED)})

    def steps(self) -> tuple[Step, ...]:
        flat = {label: sum(model, ()) for label, model in self.models.items()}
        settings: tuple[PerClass, ...] = tuple(
            {label: numbers[position] for label, numbers in flat.items()}
            for position in range(len(flat["default"]))
        )
        return (Step(Method.REFINE, settings),)


@dataclass(frozen=True)
class Rescore(Stage):
    """Give each box a new score from its own, its shape, its support and its rivals."""

    name: ClassVar[str] = "rescore"

    bias: PerClassValue = number(0.0, "The log-odds before any curve is added.", _LIMITS)
    curves: Any = setting(None, "A curve for each feature that counts.", kind="model")

    def __post_init__(self) -> None:
        super().__post_init__()
        given = _mapping(self.curves, "curves")
        if unknown := [name for name in given if name not in SCORE_FEATURES]:
            raise ValueError(
                f"curves has the unknown key {unknown[0]!r}; the features are "
                f"{', '.join(SCORE_FEATURES)}"
            )
        curves = {
            name: _curve(given[name], f"the curve of {name}")
            for name in SCORE_FEATURES
            if name in given
        }
        object.__setattr__(self, "curves", curves)

    def steps(self) -> tuple[Step, ...]:
        numbers: list[float] = []
        for name, curve in self.curves.items():
            points = list(zip(*curve, strict=True))
            slopes = [(y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in pairwise(points)]
            numbers += [FEATURES.index(name), len(points)]
            for point, slope in zip(points, [*slopes, 0.0], strict=True):
                numbers += [*point, slope]
        return (Step(Method.RESCORE, (self.bias,), numbers=tuple(map(float, numbers))),)


def _mapping(given: Any, name: str) -> Mapping[Any, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(f"{name} must be an object with keys, as boxsieve tune writes it")
    return given or {}


def _record(kind: type[Record], given: Any, name: str) -> Record:
    """From the record itself, or from its JSON."""
    fields = given._asdict() if isinstance(given, kind) else given
    if not isinstance(fields, Mapping) or set(fields) != set(kind._fields):
        raise ValueError(f"{name} must have exactly the keys {', '.join(kind._fields)}")
    return kind(
        *(
            Setting((), "", "numbers", limits=_LIMITS, name=f"{key} in {name}").checked(fields[key])
            for key in kind._fields
        )
    )


def _box_model(given: Any, name: str) -> BoxModel:
    model = _record(BoxModel, given, name)
    for key, numbers, usual in zip(BoxModel._fields, model, _UNMOVED, strict=True):
        if len(numbers) != len(usual):
            raise ValueError(f"{key} in {name} must have {len(usual)} numbers, not {len(numbers)}")
    if any(low > high for low, high in zip(model.low, model.high, strict=True)):
        raise ValueError(f"low is above high in {name}")
    return model


def _curve(given: Any, name: str) -> Curve:
    curve = _record(Curve, given, name)
    if not 1 <= len(curve.at) == len(curve.adds) <= _MOST_POINTS:
        raise ValueError(f"at and adds in {name} must have one length, from 1 to {_MOST_POINTS}")
    if any(later - earlier < _LEAST_STEP for earlier, later in pairwise(curve.at)):
        raise ValueError(f"at in {name} must rise")
    return curve
