"""The stages that the tuner fits to a box's neighbourhood; see docs/fitted-stages.md."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from boxsieve import _core
from boxsieve.backends.options import thread_count
from boxsieve.backends.steps import Method, PerClass, Step
from boxsieve.boxes.arrays import plain
from boxsieve.boxes.sets import ScoredBoxes
from boxsieve.errors import InputError
from boxsieve.suppress.settings import FrozenDict, Setting, class_key, number, setting
from boxsieve.suppress.stage import BOXES_ONLY, PerClassValue, Stage

AXES = ("x", "y", "width", "height")
SIZED_FEATURES = ("size_in_picture", "picture_aspect", "edge")
# Those that need only the candidates and the box's place, and so can be had before it moves.
BOX_FEATURES = (
    *("peak", "support", "agreement", "wide_spread", "narrow_spread", "aspect", "size"),
    *("relative_size", "size_in_layout", "size_variety", *SIZED_FEATURES),
)
SCORE_FEATURES = (
    *("score", "relative_score", "peak", "support", "agreement", "wide_spread", "narrow_spread"),
    *("overlap", "covered", "covers", "rival", "aspect", "size"),
    *("relative_size", "size_in_layout", "size_variety", *SIZED_FEATURES),
)
PICTURE_FEATURES = (
    *("usual_size_in_picture", "picture_aspect", "usual_aspect", "size_variety"),
    *("lowest_score", "closest_pair"),
)
TILE_FEATURES = ("cut",)
FEATURES = _core.FEATURES

_MOST_CASES = 8
UNLIMITED = 1e6
_LIMITS = (-UNLIMITED, UNLIMITED)
_MOST_POINTS = 256
_LEAST_STEP = 1e-9


class BoxModel(NamedTuple):
    """How one class's boxes move.

    Attributes:
        low: The least value of each of the stage's features; one below it is read as this.
        high: The greatest.
        x: The shift in widths, as weights of 1, the wide vote, the narrow vote and those features.
        y: The shift in heights, likewise.
        width: The logarithm of the width's scale, likewise.
        height: That of the height's.
        angle: The turn of a rotated box in radians, likewise; or nothing. Such a box shifts along
            its own width and height.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    x: tuple[float, ...]
    y: tuple[float, ...]
    width: tuple[float, ...]
    height: tuple[float, ...]
    angle: tuple[float, ...] = ()


class Curve(NamedTuple):
    """What a feature adds to the log-odds: a broken line, level beyond its ends."""

    at: tuple[float, ...]
    adds: tuple[float, ...]


Record = TypeVar("Record", BoxModel, Curve)


@dataclass(frozen=True)
class FittedStage(Stage):
    """A model that holds only for input like that which it was fitted to."""

    method: ClassVar[int]

    _: KW_ONLY
    when: Any = setting(
        None,
        "The lowest and the highest value of some features of the whole picture. For a picture "
        "outside them, the stage stands aside.",
        kind="model",
        since=2,
    )
    otherwise: Any = setting(
        None, "A stage of the same kind, which then takes its place.", kind="model", since=2
    )
    faint: float = setting(
        0.0,
        "A box that arrives with a score up to this has no say in a better box's features, and its "
        "score can't rise above this. So a cut can skip it. 0 is off.",
        limits=(0, 1),
        since=2,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        given = _mapping(self.when, "when")
        _check_features(given, PICTURE_FEATURES, "when")
        ranges = {name: _range(given[name], name) for name in PICTURE_FEATURES if name in given}
        object.__setattr__(self, "when", FrozenDict(ranges) or None)
        object.__setattr__(self, "otherwise", self._checked_otherwise())
        if self.otherwise is not None and self.otherwise.faint:
            raise InputError("faint holds for the whole stage, so it can't be set in otherwise")

    @property
    def reads(self) -> tuple[str, ...]:
        """The features of a box that the model reads, besides the votes."""
        raise NotImplementedError

    def cases(self) -> Iterator[Self]:
        """This stage, then those that take its place in turn."""
        yield self
        if self.otherwise is not None:
            yield from self.otherwise.cases()

    def steps(self) -> tuple[Step, ...]:
        settings: list[PerClass] = []
        numbers = [self.faint]
        uses_size = False
        for case in self.cases():
            ranges = dict(case.when or {})
            if {*case.reads, *ranges} & set(SIZED_FEATURES):
                ranges.setdefault("usual_size_in_picture", _LIMITS)  # met once the size is known
            uses_size |= "usual_size_in_picture" in ranges
            own_settings, own_numbers = case._lowered()
            numbers += [len(ranges), len(own_settings), len(own_numbers)]
            for name, limits in ranges.items():
                numbers += [FEATURES.index(name), *limits]
            settings += own_settings
            numbers += own_numbers
        plain = tuple(map(float, numbers))
        return (Step(self.method, tuple(settings), numbers=plain, uses_size=uses_size),)

    def _lowered(self) -> tuple[list[PerClass], list[float]]:
        """The settings and numbers of this case, as csrc/kernels/rescore.hpp reads them."""
        raise NotImplementedError

    def _checked_otherwise(self) -> Self | None:
        other, depth = self.otherwise, 0
        while other is not None and (depth := depth + 1) < _MOST_CASES:
            is_mapping = isinstance(other, Mapping)
            other = other.get("otherwise") if is_mapping else getattr(other, "otherwise", None)
        if other is not None:
            raise InputError(f"otherwise may be nested at most {_MOST_CASES - 1} times")
        other = self.otherwise
        if isinstance(other, Mapping) and other.get("stage") == self.name:
            return self.from_dict(other)
        if other is not None and type(other) is not type(self):
            raise InputError(f"otherwise must be a {self.name} stage")
        return other


@dataclass(frozen=True)
class Refine(FittedStage):
    """Move each box by a fitted function of its shape and of the candidates around it."""

    name: ClassVar[str] = "refine"
    title: ClassVar[str] = "Refinement"
    summary: ClassVar[str] = "corrects each box from the candidates around it."
    method: ClassVar[int] = Method.REFINE

    models: Any = setting(
        None,
        'A model for each class id. Others take the "default", or without one stay as they are.',
        kind="model",
        per_class=True,
    )
    features: Any = setting(
        ("peak", "support", "aspect", "size"), "What the models read.", kind="model", since=2
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        names = self.features
        if not isinstance(names, list | tuple) or len(names) > len(BOX_FEATURES + TILE_FEATURES):
            raise InputError("features must be a list of names, none of them twice")
        _check_features(names, BOX_FEATURES + TILE_FEATURES, "features")
        unmoved = BoxModel(*[(0.0,) * len(names)] * 2, *[(0.0,) * (3 + len(names))] * 4)
        models: dict[int | str, BoxModel] = {}
        for key, given in _mapping(self.models, "models").items():
            label = class_key(key, "models")
            if label in models:
                raise InputError(f"models lists class {label} twice")
            models[label] = _box_model(given, unmoved, f"the model of class {label}")
        object.__setattr__(self, "features", tuple(names))
        models.setdefault("default", unmoved)
        object.__setattr__(self, "models", FrozenDict(models))

    @property
    def geometries(self) -> tuple[str, ...]:
        return BOXES_ONLY

    @property
    def reads(self) -> tuple[str, ...]:
        return self.features

    @property
    def version(self) -> int:
        return 2 if any(model.angle for model in self.models.values()) else super().version

    def to_dict(self) -> dict[str, Any]:
        entry = super().to_dict()
        for model in entry["models"].values():
            if not model["angle"]:
                del model["angle"]
        return entry

    def _lowered(self) -> tuple[list[PerClass], list[float]]:
        unturned = (0.0,) * max(len(model.angle) for model in self.models.values())
        flat = {
            label: sum(model._replace(angle=model.angle or unturned), ())
            for label, model in self.models.items()
        }
        settings: list[PerClass] = [
            {label: numbers[position] for label, numbers in flat.items()}
            for position in range(len(flat["default"]))
        ]
        return settings, [FEATURES.index(name) for name in self.features]


@dataclass(frozen=True)
class Rescore(FittedStage):
    """Give each box a new score from its own, its shape, its support and its rivals."""

    name: ClassVar[str] = "rescore"
    title: ClassVar[str] = "Rescoring"
    summary: ClassVar[str] = "scores each box anew from its neighbourhood."
    method: ClassVar[int] = Method.RESCORE

    bias: PerClassValue = number(0.0, "The log-odds before any curve is added.", _LIMITS)
    curves: Any = setting(None, "A curve for each feature that counts.", kind="model")

    def __post_init__(self) -> None:
        super().__post_init__()
        given = _mapping(self.curves, "curves")
        _check_features(given, SCORE_FEATURES + TILE_FEATURES, "curves")
        curves = {
            name: _curve(given[name], f"the curve of {name}")
            for name in SCORE_FEATURES + TILE_FEATURES
            if name in given
        }
        object.__setattr__(self, "curves", FrozenDict(curves))

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(self.curves)

    @property
    def version(self) -> int:
        is_new = any(FEATURES.index(name) > FEATURES.index("size") for name in self.curves)
        return 2 if is_new else super().version

    def _lowered(self) -> tuple[list[PerClass], list[float]]:
        numbers: list[float] = []
        for name, curve in self.curves.items():
            points = list(zip(*curve, strict=True))
            slopes = [(y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in pairwise(points)]
            numbers += [FEATURES.index(name), len(points)]
            for point, slope in zip(points, [*slopes, 0.0], strict=True):
                numbers += [*point, slope]
        return [self.bias], numbers


def describe(
    detections: ScoredBoxes, candidates: ScoredBoxes, threads: int | None = None
) -> dict[str, NDArray[np.float64]]:
    """Each feature of each detection, from the same code that applies the fitted stages."""
    sizes = np.array([(p.height or 0, p.width or 0) for p in candidates.pictures], np.float64)
    table = _core.describe_boxes(
        _core.GEOMETRIES.index(candidates.geometry),
        _plain_columns(detections),
        _plain_columns(candidates),
        sizes.reshape(-1, 2),
        thread_count(threads),
    )
    return dict(zip(FEATURES, table, strict=True))


def _plain_columns(found: ScoredBoxes) -> tuple[Any, ...]:
    shapes: Any = found.boxes if found.shapes is None else found.shapes
    tiles = found.columns.get("tile")
    return (
        shapes.arrays() if found.geometry == "mask" else plain(shapes, np.float64),
        plain(found.scores, np.float64),
        plain(found.labels, np.int64),
        None if tiles is None else plain(tiles, np.float64),
        found.offsets,
    )


def _check_features(given: Iterable[Any], known: tuple[str, ...], name: str) -> None:
    if unknown := [each for each in given if each not in known]:
        raise InputError(
            f"{name} has the unknown key {unknown[0]!r}; the features are {', '.join(known)}"
        )


def _numbers(given: Any, name: str) -> tuple[float, ...]:
    return Setting((), "", "numbers", limits=_LIMITS, name=name).checked(given)


def _range(given: Any, name: str) -> tuple[float, ...]:
    limits = _numbers(given, f"{name} in when")
    if len(limits) != 2 or limits[0] > limits[1]:
        raise InputError(f"{name} in when must be two numbers, the lower first")
    return limits


def _mapping(given: Any, name: str) -> Mapping[Any, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{name} must be an object with keys, as boxsieve tune writes it")
    return given or {}


def _record(kind: type[Record], given: Any, name: str) -> Record:
    """From the record itself, or from its JSON."""
    fields = given._asdict() if isinstance(given, kind) else given
    optional = set(kind._field_defaults)
    needed = [key for key in kind._fields if key not in optional]
    if not isinstance(fields, Mapping) or set(fields) - optional != set(needed):
        raise InputError(f"{name} must have exactly the keys {', '.join(needed)}")
    return kind(**{key: _numbers(fields[key], f"{key} in {name}") for key in fields})


def _box_model(given: Any, like: BoxModel, name: str) -> BoxModel:
    model = _record(BoxModel, given, name)
    like = like._replace(angle=like.x if model.angle else ())
    for key, numbers, usual in zip(BoxModel._fields, model, like, strict=True):
        if len(numbers) != len(usual):
            raise InputError(f"{key} in {name} must have {len(usual)} numbers, not {len(numbers)}")
    if any(low > high for low, high in zip(model.low, model.high, strict=True)):
        raise InputError(f"low is above high in {name}")
    return model


def _curve(given: Any, name: str) -> Curve:
    curve = _record(Curve, given, name)
    if not 1 <= len(curve.at) == len(curve.adds) <= _MOST_POINTS:
        raise InputError(f"at and adds in {name} must have one length, from 1 to {_MOST_POINTS}")
    if any(later - earlier < _LEAST_STEP for earlier, later in pairwise(curve.at)):
        raise InputError(f"at in {name} must rise")
    return curve
