"""Stages that look at each box alone."""

from dataclasses import dataclass
from typing import ClassVar

from boxsieve.backends.steps import Method, Step
from boxsieve.suppress.settings import number, setting
from boxsieve.suppress.stage import PerClassValue, Stage

_SHIFTS, _SCALES = (-10.0, 10.0), (0.01, 100.0)


@dataclass(frozen=True)
class ScoreFilter(Stage):
    """Keep the boxes whose score is above a threshold."""

    name: ClassVar[str] = "score_filter"

    threshold: PerClassValue = number(0.05, "A box stays if its score is above this.")

    def steps(self) -> tuple[Step, ...]:
        return (Step(Method.SCORE_FILTER, (self.threshold,)),)


@dataclass(frozen=True)
class TopK(Stage):
    """Keep a picture's best boxes, of all classes together."""

    name: ClassVar[str] = "top_k"

    count: int = setting(300, "How many boxes stay in each picture.", kind="integer")

    def steps(self) -> tuple[Step, ...]:
        return (Step(Method.TOP_K, limit=self.count),)


@dataclass(frozen=True)
class Calibrate(Stage):
    """Undo a detector's systematic error: move each box's centre, and scale it about that."""

    name: ClassVar[str] = "calibrate"

    shift_x: PerClassValue = number(0.0, "Move right by this share of the width.", _SHIFTS)
    shift_y: PerClassValue = number(0.0, "Move down by this share of the height.", _SHIFTS)
    scale_x: PerClassValue = number(1.0, "Multiply the width by this.", _SCALES)
    scale_y: PerClassValue = number(1.0, "Multiply the height by this.", _SCALES)

    def steps(self) -> tuple[Step, ...]:
        return (Step(Method.CALIBRATE, (self.shift_x, self.shift_y, self.scale_x, self.scale_y)),)
