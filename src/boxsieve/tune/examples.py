"""What the fitted stages learn from: detections, their neighbourhoods and their matches."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import ScoredBoxes
from boxsieve.evaluate.matching import Outcomes, match
from boxsieve.suppress.rescore import describe
from boxsieve.tune.tuning_set import Hidden, Stages, TuningSet

LEAST_EXAMPLES = 12


@dataclass(frozen=True, eq=False)
class Examples:
    """The detections of some stages on every picture. A fit uses only its visible rows."""

    data: TuningSet
    detections: ScoredBoxes
    matches: Outcomes
    features: dict[str, NDArray[np.float64]]

    @classmethod
    def of(cls, data: TuningSet, stages: Stages, thresholds: int) -> "Examples":
        detections = data.run(stages)
        matches = match(detections, data.truth, thresholds)
        return cls(data, detections, matches, describe(detections, data.candidates, data.threads))

    def visible(self, hidden: Hidden) -> NDArray[np.bool_]:
        return self.data.visible(self.detections, hidden)

    def found(self, hidden: Hidden) -> NDArray[np.int64]:
        """The visible rows that found a target."""
        return np.flatnonzero(self.matches.found & self.visible(hidden))
