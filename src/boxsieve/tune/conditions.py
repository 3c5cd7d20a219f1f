"""The input that fitted stages hold for: pictures like those that they were fitted to."""

import numpy as np

from boxsieve.recipe.provenance import RAW_OVERLAP
from boxsieve.suppress.rescore import UNLIMITED
from boxsieve.tune.examples import Examples
from boxsieve.tune.tuning_set import Hidden

_SURELY_RAW = 0.96
_OVERLAP_MARGIN, _SCORE_MARGIN = 0.05, 0.05
_SCENE_MARGINS = {"usual_aspect": 0.15, "size_variety": 0.15}
_SIZED_MARGINS = {"usual_size_in_picture": 0.25, "picture_aspect": 0.15}


def conditions(examples: Examples, hidden: Hidden, sized: bool) -> dict[str, tuple[float, float]]:
    """The ranges for a fitted stage's ``when``. They leave out a few odd pictures."""
    detections = examples.detections
    # Pictures without a found target would widen the ranges to take in nearly anything.
    rows = detections.offsets[np.unique(detections.picture_of_row()[examples.found(hidden)])]

    def quantiles(name: str, *shares: float) -> list[float]:
        return np.quantile(examples.features[name][rows], shares).tolist()

    low, usual, high = quantiles("closest_pair", 0.05, 0.25, 0.98)
    is_raw = usual > RAW_OVERLAP
    lowest, highest = quantiles("lowest_score", 0, 0.98)
    ranges = {
        "closest_pair": (min(max(low - 0.01, RAW_OVERLAP), _SURELY_RAW), UNLIMITED)
        if is_raw
        else (low - _OVERLAP_MARGIN, high + _OVERLAP_MARGIN),
        "lowest_score": (lowest - _SCORE_MARGIN, max(1.25 * highest, lowest + _SCORE_MARGIN)),
    }
    for name, margin in (_SCENE_MARGINS | (_SIZED_MARGINS if sized else {})).items():
        low, high = quantiles(name, 0.02, 0.98)
        ranges[name] = low - margin, high + margin
    return {name: (round(low, 3), round(high, 3)) for name, (low, high) in ranges.items()}
