"""Whether a search can work with these options and these pictures."""

import math
from typing import get_args

import numpy as np

from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.errors import InputError
from boxsieve.formats.wording import some
from boxsieve.recipe import HardNMS, Recipe
from boxsieve.tune.ranking import match
from boxsieve.tune.result import GoalName

LEAST_PICTURES = 10
MOST_TRIALS = 20_000
_LOOSEST_USUAL_NMS = 0.71  # detectors suppress at an IoU from 0.45 to 0.7
_FEW_TARGETS = 100
SUPPRESSED = (
    "The candidates look already suppressed: hardly any two overlap by more than IoU 0.7. "
    "No method can bring back the boxes that were dropped. Save the detector's output from before "
    "its NMS, or with its NMS threshold at 1, and tune on that."
)


def check_options(
    goal: str,
    min_recall: float | None,
    trials: int,
    seed: int,
    max_microseconds: float | None,
    max_candidates: int,
) -> None:
    if goal not in get_args(GoalName):
        raise InputError(f"goal must be one of {', '.join(get_args(GoalName))}, not {goal!r}")
    if (goal == "recall") != (min_recall is not None):
        raise InputError(
            "min_recall is a goal of its own, the fewest false boxes at that recall: "
            "give either it or another goal"
        )
    if min_recall is not None and not 0 < min_recall <= 1:
        raise InputError(
            f"min_recall must be above 0 and at most 1, such as 0.95, not {min_recall}"
        )
    if not 1 <= trials <= MOST_TRIALS:
        raise InputError(f"trials must be from 1 to {MOST_TRIALS:,}, not {trials}")
    if not 0 <= seed < 2**32:
        raise InputError(f"seed must be from 0 to {2**32 - 1}, not {seed}")
    if max_microseconds is not None and not 0 < max_microseconds < math.inf:
        raise InputError(f"max_microseconds must be above 0, not {max_microseconds}")
    if max_candidates < 1:
        raise InputError(f"max_candidates must be at least 1, not {max_candidates}")


def check_pictures(candidates: ScoredBoxes, truth: Truth) -> None:
    """Stop if there is too little to learn from, or nothing to test on."""
    ours, theirs = candidates.source.path or "candidates", truth.source.path or "truth"
    if [p.id for p in candidates.pictures] != [p.id for p in truth.pictures]:
        raise InputError(
            "the candidates and the truth must hold the same pictures in the same order: read "
            "them with boxsieve.formats.read_pair, or pass them through boxsieve.formats.align"
        )
    labelled = np.count_nonzero(np.diff(truth.select(~truth.ignore).offsets))
    if not labelled:
        raise InputError(
            f"{theirs}: the truth has no boxes to find, so there is nothing to tune for"
        )
    if labelled < LEAST_PICTURES:
        raise InputError(
            f"{theirs}: too few pictures to tune on: {labelled} with targets. Choosing a recipe "
            f"and testing it on others takes at least {LEAST_PICTURES}, and 50 or more is better"
        )
    if not len(candidates.scores):
        raise InputError(f"{ours}: there are no candidates to tune on")
    if (lowest := candidates.scores.min()) < 0:
        row = int(candidates.scores.argmin())
        raise InputError(
            f"{ours}: picture {candidates.pictures[candidates.picture_of_row()[row]]} has the "
            f"score {lowest:g}. Tuning needs scores of 0 or more: apply a sigmoid to logits"
        )


def check_overlap(candidates: ScoredBoxes, truth: Truth) -> None:
    if not match(candidates, truth).found.any():
        raise InputError(
            f"{candidates.source.path or 'candidates'}: no candidate overlaps a target of its "
            "class by IoU 0.5. Do both have the same pixels, box format and class ids?"
        )


def warnings_about(candidates: ScoredBoxes, truth: Truth) -> list[str]:
    """What limits the result, known before the search starts."""
    notes = []
    kept = Recipe([HardNMS(iou_threshold=_LOOSEST_USUAL_NMS)]).apply(candidates)[0]
    if len(kept.scores) > 0.995 * len(candidates.scores):
        notes.append(SUPPRESSED)
    if len(unlabelled := np.setdiff1d(candidates.labels, truth.labels[~truth.ignore])):
        notes.append(
            f"The truth has no targets of {some([*map(candidates.class_name, unlabelled)])}, so "
            "the recipe is untested on such boxes. AP leaves them out; F1 and a wanted recall "
            "count them all as false."
        )
    if (targets := int((~truth.ignore).sum())) < _FEW_TARGETS:
        notes.append(f"Only {targets} targets are labelled, so only a large gain can be proven.")
    return notes
