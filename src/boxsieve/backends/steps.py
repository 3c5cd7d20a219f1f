"""What a backend is asked to do: a list of steps, with their settings as plain numbers."""

import math
from collections.abc import Iterable, Mapping
from enum import IntEnum, IntFlag
from typing import NamedTuple

from boxsieve import _core

NO_LIMIT = 2**32 - 1

# The core numbers these in the same order, in csrc/core.hpp.
OVERLAPS = ("iou", "giou", "diou", "ciou", "ios")
DECAYS = ("gaussian", "linear")
ESTIMATORS = ("tensor", "gradient")
DIRECTIONS = (*ESTIMATORS, "box", "fixed")


class Method(IntEnum):
    SCORE_FILTER = 0
    TOP_K = 1
    CALIBRATE = 2
    HARD = 3
    WEIGHTED = 4
    SOFT = 5
    ELLIPSE = 6
    CLUSTER = 7
    MATRIX = 8
    FUSE = 9
    REFINE = 10
    RESCORE = 11


class ClusterForm(IntFlag):
    SCORE_PENALTY = 1
    DISTANCE = 2
    WEIGHTED = 4


# What a run returns: indices; with scores; boxes, scores, labels and indices; those and the trace.
INDICES, SCORES, DETECTIONS, EXPLANATION = range(4)

# One number, or one for each class id with an optional "default".
PerClass = float | Mapping[int | str, float]


class Step(NamedTuple):
    """One kernel's work. Its file in csrc/kernels says what its settings, option and numbers are.

    Attributes:
        limit: Top-k's count. A greedy method may stop a class after this many boxes.
        score_range: The input scores that the step can work with.
        needs_image: It can't run without a picture or angles.
        stage: The position of the stage that it belongs to.
    """

    method: Method
    settings: tuple[PerClass, ...] = ()
    option: int = 0
    across_classes: bool = False
    limit: int = NO_LIMIT
    numbers: tuple[float, ...] = ()
    score_range: tuple[float, float] = (-math.inf, math.inf)
    needs_image: bool = False
    stage: int = 0

    @property
    def uses_image(self) -> bool:
        """Whether it looks at the picture if it gets one."""
        return self.method == Method.ELLIPSE and DIRECTIONS[self.option] in ESTIMATORS


NOT_NEGATIVE = (0.0, math.inf)


class Plan:
    """Steps in order, with the core's own copy of them."""

    __slots__ = ("highest_score", "lowest_score", "needs_image", "needs_models", "program", "steps")

    def __init__(self, steps: Iterable[Step]) -> None:
        self.steps = tuple(steps)
        self.needs_image = any(step.needs_image for step in self.steps)
        self.needs_models = any(
            step.method == Method.FUSE and len(step.numbers) > 1 for step in self.steps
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
                )
                for step in self.steps
            ],
            self.lowest_score,
            self.highest_score,
        )


def class_table(setting: PerClass) -> tuple[float, list[int], list[float]]:
    """The default (NaN if there is none), the listed class ids in order, and their values."""
    if not isinstance(setting, Mapping):
        return setting, [], []
    labels = sorted(label for label in setting if isinstance(label, int))
    return setting.get("default", math.nan), labels, [setting[label] for label in labels]
