"""Whether a search can work with these options and these pictures."""

import math
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any, get_args

import numpy as np

from boxsieve.backends.steps import PerClass
from boxsieve.boxes.class_names import pair_by_name
from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.errors import InputError
from boxsieve.evaluate.matching import check_pair, match
from boxsieve.formats.pairing.classes import used_labels
from boxsieve.formats.wording import some
from boxsieve.recipe import HardNMS, Recipe
from boxsieve.recipe.provenance import looks_suppressed
from boxsieve.tune.result import GoalName
from boxsieve.tune.tuning_set import Stages, kept_for_others

LEAST_PICTURES = 10
MOST_TRIALS = 20_000
_FEW_TARGETS = 100
SUPPRESSED = (
    "The candidates look already suppressed: hardly any two overlap by more than IoU 0.7. "
    "No method can bring back the boxes that were dropped. Save the detector's output from before "
    "its NMS, or with its NMS threshold at 1, and tune on that."
)


def check_goal(goal: str, min_recall: object, miss_cost: float | None) -> None:
    if goal not in get_args(GoalName):
        raise InputError(f"goal must be one of {', '.join(get_args(GoalName))}, not {goal!r}")
    if (goal == "recall") != (min_recall is not None):
        raise InputError(
            "min_recall is a goal of its own, the fewest false boxes at that recall: "
            "give either it or another goal"
        )
    if (goal == "cost") != (miss_cost is not None):
        raise InputError(
            "the goal cost and miss_cost go together: say how many false boxes one miss is worth, "
            "and give no other goal"
        )
    if miss_cost is not None and not 1e-6 <= miss_cost <= 1e6:
        raise InputError(f"miss_cost must be from 1e-6 to 1e6, such as 10, not {miss_cost}")


def wanted_recalls(given: float | Mapping[Any, float], truth: Truth) -> PerClass:
    """One recall for all classes together, or one for each class, by id or by name."""
    for value in given.values() if isinstance(given, Mapping) else [given]:
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 < value <= 1:
            raise InputError(f"min_recall must be above 0 and at most 1, such as 0.95, not {value}")
    if not isinstance(given, Mapping):
        return given
    labels = np.unique(truth.labels[~truth.ignore]).tolist()
    known: dict[str, int | str] = {str(label): label for label in labels}
    known |= {truth.class_name(label): label for label in labels} | {"default": "default"}
    known |= {name: label for name, label in truth.source.aliases if label in labels}
    titles = {label: truth.class_name(label) for label in labels}
    spelled = {place: str(key) for place, key in enumerate(given) if str(key) not in known}
    known |= {spelled[place]: label for place, label in pair_by_name(spelled, titles).items()}
    if unknown := [str(key) for key in given if str(key) not in known]:
        raise InputError(f"min_recall names {some(unknown)}, of which the truth has no targets")
    wanted = {known[str(key)]: float(value) for key, value in given.items()}
    if "default" not in wanted and (left := [k for k in labels if k not in wanted]):
        names = some([*map(truth.class_name, left)])
        raise InputError(f'min_recall has no recall for {names}: add them, or a "default"')
    return wanted


def baseline_for(
    baseline: float | str | Recipe, candidates: ScoredBoxes, truth: Truth
) -> tuple[Stages, Stages]:
    """What runs today on the classes that have targets, and on the others, without any cut."""
    check_baseline(baseline)
    if not isinstance(baseline, Recipe):
        stages: Stages = () if isinstance(baseline, str) else (HardNMS(float(baseline)),)
        return stages, stages
    baseline._plan(truth.geometry, True)  # refuses another geometry
    present = used_labels(candidates)
    if any(len({*group}.intersection(present)) > 1 for group in baseline.merged_classes):
        raise InputError("the baseline was tuned on merged classes; give the same --class-map")
    recipe, labelled = baseline.uncut(), np.unique(truth.labels[~truth.ignore])
    if recipe.classes is None:
        return recipe.stages, recipe.stages
    new = np.setdiff1d(labelled, recipe.classes)
    if 0 < len(new) < len(labelled):
        raise InputError(
            f"the baseline's stages are for only some of the classes that have targets, and not "
            f"for {some([*map(truth.class_name, new)])}; give an IoU threshold as the baseline"
        )
    return recipe.baseline if len(new) else recipe.stages, recipe.baseline


def check_baseline(baseline: float | str | Recipe) -> None:
    if isinstance(baseline, Recipe) or (isinstance(baseline, str) and baseline.lower() == "none"):
        return
    if isinstance(baseline, bool) or not isinstance(baseline, Real) or not 0 <= baseline <= 1:
        raise InputError(
            f'baseline must be an IoU threshold from 0 to 1, a recipe or "none", not {baseline!r}'
        )


def check_options(
    trials: int, seed: int, max_microseconds: float | None, max_candidates: int
) -> None:
    if not 1 <= trials <= MOST_TRIALS:
        raise InputError(f"trials must be from 1 to {MOST_TRIALS:,}, not {trials}")
    if not 0 <= seed < 2**32:
        raise InputError(f"seed must be from 0 to {2**32 - 1}, not {seed}")
    if max_microseconds is not None and not 0 < max_microseconds < math.inf:
        raise InputError(f"max_microseconds must be above 0, not {max_microseconds}")
    if max_candidates < 1:
        raise InputError(f"max_candidates must be at least 1, not {max_candidates}")


def check_truth(truth: Truth) -> None:
    """Stop if there is too little to learn from, or nothing to test on."""
    theirs = truth.source.path or "truth"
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


def check_groups(groups: Sequence[Hashable] | None, truth: Truth) -> None:
    if groups is not None and len(groups) != (count := len(truth.pictures)):
        raise InputError(f"groups has {len(groups)} entries, and the truth has {count} pictures")


def check_pictures(candidates: ScoredBoxes, truth: Truth) -> None:
    ours = candidates.source.path or "candidates"
    check_pair(candidates, truth)
    check_truth(truth)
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


def warnings_about(
    candidates: ScoredBoxes, truth: Truth, baseline: Stages, others: Stages
) -> list[str]:
    """What limits the result, known before the search starts."""
    notes = []
    if baseline and looks_suppressed(candidates):
        notes.append(SUPPRESSED)
    if len(unlabelled := np.setdiff1d(candidates.labels, truth.labels[~truth.ignore])):
        kind = "the baseline" if kept_for_others(others) == others else "plain NMS"
        notes.append(
            f"The truth has no targets of {some([*map(candidates.class_name, unlabelled)])}, so "
            f"a new recipe leaves those classes as {kind} does."
        )
    if (targets := int((~truth.ignore).sum())) < _FEW_TARGETS:
        notes.append(f"Only {targets} targets are labelled, so only a large gain can be proven.")
    return notes
