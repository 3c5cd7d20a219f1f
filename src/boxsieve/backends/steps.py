"""What a backend is asked to do: a list of steps, with their settings as plain numbers."""

import math
from collections.abc import Iterable, Mapping
from enum import IntEnum, IntFlag
from typing import Any, NamedTuple

from boxsieve import _core

NO_LIMIT = 2**32 - 1

OVERLAPS, DECAYS, DIRECTIONS = _core.OVERLAPS, _core.DECAYS, _core.DIRECTIONS
ESTIMATORS = ("tensor", "gradient")  # the directions that come from the picture


def _numbered(title: str, names: tuple[str, ...]) -> Any:
    return IntEnum(title, [name.upper() for name in names], start=0, module=__name__)


Method, Scope = _numbered("Method", _core.METHODS), _numbered("Scope", _core.SCOPES)


class ClusterForm(IntFlag):
    SCORE_PENALTY = 1
    DISTANCE = 2
    WEIGHTED = 4


# What a run returns: indices; with scores; boxes, scores, labels and indices; those and the trace.
INDICES, SCORES, DETECTIONS, EXPLANATION = range(4)

# One number, or one for each class id with an optional "default".
PerClass = float | Mapping[int | str, float]
ClassGroups = tuple[tuple[int, ...], ...]


class Step(NamedTuple):
    """One kernel's work. Its file in csrc/kernels says what its settings, option and numbers are.

    Attributes:
        limit: Top-k's count. A greedy method may stop a class after this many boxes.
        score_range: The input scores that the step can work with.
        needs_image: It can't run without a picture or angles.
        needs_tiles: It can't run without each box's tile.
        uses_size: It reads the picture's size if it gets one.
        stage: The position of the stage that it belongs to.
        scope: The boxes that it sees: all, those of the plan's ``classes``, or the others.
    """

    method: int
    settings: tuple[PerClass, ...] = ()
    option: int = 0
    across_classes: bool = False
    limit: int = NO_LIMIT
    numbers: tuple[float, ...] = ()
    score_range: tuple[float, float] = (-math.inf, math.inf)
    needs_image: bool = False
    needs_tiles: bool = False
    uses_size: bool = False
    stage: int = 0
    scope: int = Scope.ALL
    class_groups: ClassGroups = ()

    @property
    def uses_image(self) -> bool:
        """Whether it looks at the picture if it gets one."""
        return bool(self.method == Method.ELLIPSE) and DIRECTIONS[self.option] in ESTIMATORS


NOT_NEGATIVE = (0.0, math.inf)


class Plan:
    """Steps in order, with the core's own copy of them.

    Args:
        classes: The ascending labels that the steps' scopes refer to.
        as_class_0: Boxes without labels take the settings of class 0, where they would be refused.
    """

    def __init__(
        self,
        steps: Iterable[Step],
        geometry: str = "upright",
        classes: tuple[int, ...] = (),
        *,
        as_class_0: bool = False,
    ) -> None:
        self.steps, self.geometry, self.classes = tuple(steps), geometry, classes
        self.needs_image = any(step.needs_image for step in self.steps)
        self.needs_models = any(
            step.method == Method.FUSE and len(step.numbers) > 1 for step in self.steps
        )
        self.needs_tiles = any(step.needs_tiles for step in self.steps)
        # Whether the caller's arrays may go to the core unseen.
        self.takes_arrays = not (self.needs_image or self.needs_models or geometry == "mask")
        self.needs_labels = not as_class_0 and any(
            step.scope != Scope.ALL or any(class_table(each)[1] for each in step.settings)
            for step in self.steps
        )
        self.lowest_score = max((step.score_range[0] for step in self.steps), default=-math.inf)
        self.highest_score = min((step.score_range[1] for step in self.steps), default=math.inf)
        self.program = _core.Program(
            [
                (
                    int(step.method),
                    step.stage,
                    int(step.option),
                    step.across_classes,
                    min(step.limit, NO_LIMIT),
                    [class_table(setting) for setting in step.settings],
                    step.numbers,
                    int(step.scope),
                    *group_table(step.class_groups),
                )
                for step in self.steps
            ],
            self.lowest_score,
            self.highest_score,
            _core.GEOMETRIES.index(geometry),
            classes,
            self.needs_labels,
        )


def group_table(groups: ClassGroups) -> tuple[list[int], list[int]]:
    """The grouped class ids in order, and for each the one that stands for its group."""
    leaders = {label: group[0] for group in groups for label in group}
    return sorted(leaders), [leaders[label] for label in sorted(leaders)]


def class_value(setting: PerClass, label: int | str) -> float:
    """NaN if the setting has none for this class."""
    if isinstance(setting, Mapping):
        return setting.get(label, setting.get("default", math.nan))
    return setting


def class_table(setting: PerClass) -> tuple[float, list[int], list[float]]:
    """The default (NaN if there is none), the listed class ids in order, and their values."""
    if not isinstance(setting, Mapping):
        return setting, [], []
    labels = sorted(label for label in setting if isinstance(label, int))
    return setting.get("default", math.nan), labels, [setting[label] for label in labels]
