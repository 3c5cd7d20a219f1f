"""Stages that look at each box alone."""

from dataclasses import dataclass

from boxsieve.backends.steps import Method, Step
from boxsieve.suppress.settings import number, setting
from boxsieve.suppress.stage import BOXES_ONLY, PerClassValue, Stage

_SHIFTS, _SCALES = (-10.0, 10.0), (0.01, 100.0)


@dataclass(frozen=True)
class ScoreFilter(Stage):
    """Keep the boxes whose score is above a threshold."""

    name = "score_filter"
    title = "Score filter"
    summary = "drops low scores."

    threshold: PerClassValue = number(0.05, "A box stays if its score is above this.")

    @property
    def uses_areas_only(self) -> bool:
        return True

    def steps(self) -> tuple[Step, ...]:
        return (Step(Method.SCORE_FILTER, (self.threshold,)),)


@dataclass(frozen=True)
class TopK(Stage):
    """Keep a picture's best boxes, of all classes together."""

    name = "top_k"
    title = "Top-k"
    summary = "keeps only the best scores."

    count: int = setting(300, "How many boxes stay in each picture.", kind="integer")

    @property
    def uses_areas_only(self) -> bool:
        return True

    def steps(self) -> tuple[Step, ...]:
        return (Step(Method.TOP_K, limit=self.count),)


@dataclass(frozen=True)
class Calibrate(Stage):
    """Undo a detector's systematic error: move each box's centre, and scale it about that."""

    name = "calibrate"
    title = "Calibration"
    summary = "undoes the detector’s steady shift and scale."

    shift_x: PerClassValue = number(0.0, "Move right by this share of the width.", _SHIFTS)
    shift_y: PerClassValue = number(0.0, "Move down by this share of the height.", _SHIFTS)
    scale_x: PerClassValue = number(1.0, "Multiply the width by this.", _SCALES)
    scale_y: PerClassValue = number(1.0, "Multiply the height by this.", _SCALES)

    @property
    def geometries(self) -> tuple[str, ...]:
        return BOXES_ONLY

    def steps(self) -> tuple[Step, ...]:
        return (Step(Method.CALIBRATE, (self.shift_x, self.shift_y, self.scale_x, self.scale_y)),)
