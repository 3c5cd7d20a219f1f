"""What the fitted stages learn from: detections, their neighbourhoods and their matches."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from boxsieve import _core
from boxsieve.backends.options import thread_count
from boxsieve.boxes.sets import ScoredBoxes
from boxsieve.suppress.rescore import FEATURES
from boxsieve.tune.ranking import Matches, match
from boxsieve.tune.scene import Hidden, Scene, Stages


@dataclass(frozen=True, eq=False)
class Examples:
    """The detections of some stages on every picture. A fit uses only its visible rows."""

    scene: Scene
    detections: ScoredBoxes
    matches: Matches
    features: dict[str, NDArray[np.float64]]

    @classmethod
    def of(cls, scene: Scene, stages: Stages, thresholds: int) -> "Examples":
        detections = scene.run(stages)
        matches = match(detections, scene.truth, thresholds)
        return cls(
            scene, detections, matches, describe(detections, scene.candidates, scene.threads)
        )

    def visible(self, hidden: Hidden) -> NDArray[np.bool_]:
        return self.scene.visible(self.detections, hidden)

    def found(self, hidden: Hidden) -> NDArray[np.int64]:
        """The visible rows that found a target."""
        return np.flatnonzero(self.matches.found & self.visible(hidden))


def describe(
    detections: ScoredBoxes, candidates: ScoredBoxes, threads: int | None = None
) -> dict[str, NDArray[np.float64]]:
    """Each feature of each detection, from the same code that applies the fitted stages."""
    columns = [
        column
        for boxes in (detections, candidates)
        for column in (boxes.boxes, boxes.scores, boxes.labels, boxes.offsets)
    ]
    table = _core.describe_boxes(*columns, thread_count(threads))
    return dict(zip(FEATURES, table.T, strict=True))
