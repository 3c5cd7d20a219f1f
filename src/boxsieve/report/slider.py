"""What the threshold slider reads: the unseen counts at each of its stops."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.evaluate import match_boxes
from boxsieve.evaluate.summary import Counts, ScoreThreshold, class_thresholds
from boxsieve.tune.result import TuneResult

MAX_CLASSES = 50  # those with the most targets can be moved on their own
_EVEN_STOPS, _CROWDED_STOPS = 100, 50


def slider_data(result: TuneResult, thresholds: ScoreThreshold) -> dict[str, Any]:
    """The stops, and a scope for all classes together and then for single ones."""
    boxes, in_use = result.unseen_after, result.evaluation_after
    matches = match_boxes(boxes, result.truth)
    hit, false = matches.hit, matches.false
    stops = _stops(boxes.scores, boxes.scores[hit])
    is_table = isinstance(thresholds, Mapping)

    def scope(counts: Counts, rows: Any, **facts: Any) -> dict[str, Any]:
        return facts | {
            "targets": counts.targets,
            "own": [counts.found, counts.false_boxes],
            "found": _above(boxes.scores[hit & rows], stops),
            "false": _above(boxes.scores[false & rows], stops),
        }

    scopes = [scope(in_use, True, name="all classes", threshold=None if is_table else thresholds)]
    if len(classes := [each for each in in_use.classes if each.targets]) > 1:
        for each in sorted(classes, key=lambda each: -each.targets)[:MAX_CLASSES]:
            (own,) = class_thresholds(thresholds, np.array([each.label])).tolist()
            rows = boxes.labels == each.label
            # As text, since JavaScript would round a long id.
            scopes.append(scope(each, rows, name=each.name, label=str(each.label), threshold=own))
    elif classes:
        scopes[0]["threshold"] = class_thresholds(thresholds, np.array([classes[0].label]))[0]
    return {
        "stops": stops.tolist(),
        "pictures": in_use.pictures,
        "scopes": scopes,
        "rest": "**recipe.thresholds" if is_table else f'"default": {thresholds}',
        # The goals that count errors leave their thresholds in the recipe, as its last stage.
        "endsInCut": result.goal not in ("ap", "ap50"),
    }


def _stops(scores: NDArray[np.float64], hit_scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Short numbers: even steps over all scores, and more where the true boxes' scores crowd."""
    even = np.linspace(scores.min(initial=0), scores.max(initial=1), _EVEN_STOPS + 1)
    crowded = np.quantile(np.append(hit_scores, 1), np.linspace(0, 1, _CROWDED_STOPS))
    return np.unique([float(f"{stop:.3g}") for stop in (*even, *crowded)])


def _above(scores: NDArray[np.float64], stops: NDArray[np.float64]) -> list[int]:
    return (len(scores) - np.searchsorted(np.sort(scores), stops, side="right")).tolist()
