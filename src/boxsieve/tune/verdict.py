"""The outcome in words: what to use, how sure that is, and how to use it."""

from collections.abc import Sequence

import numpy as np

from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.formats.wording import class_ids, count, some
from boxsieve.recipe import Recipe
from boxsieve.recipe.merges import merging_notes
from boxsieve.suppress.rescore import FittedStage, Rescore
from boxsieve.tune.groups import FOLDS
from boxsieve.tune.recall import FewestFalseBoxes
from boxsieve.tune.recall_evidence import mean_over
from boxsieve.tune.result import GoalName, Interval, figure
from boxsieve.tune.validation import CrossValidation, Finalist

_MEASURES = {"cost": "the cost of a picture's errors", "count": "the counting error a picture"}


def verdict(
    validation: CrossValidation, finalists: Sequence[Finalist], chosen: Finalist, name: str
) -> str:
    goal, baseline = validation.goal, validation.baseline
    today = in_sentence(baseline.strategy.name)
    if chosen is baseline:
        return _no_gain(validation, finalists, today)
    measure, verb = _MEASURES.get(goal.name, goal.name.upper()), "raises"
    if isinstance(goal, FewestFalseBoxes):
        measure = f"false boxes a picture (the {mean_over(goal)})"
    before, after = (validation.score(each) for each in (baseline, chosen))
    if after <= before:
        verb = "cuts" if validation.gain(chosen).value > 0 else "takes"
    elif validation.gain(chosen).value <= 0:
        verb = "takes"
    change = (
        f"it {verb} {measure} from {figure(goal.name, before)} to {figure(goal.name, after)} on "
        f"unseen pictures, a gain over {today} of {_gain(goal.name, validation.gain(chosen))}"
    )
    shortfalls = [
        goal.shortfall(f.unseen, validation.data.weights())[0] for f in (baseline, chosen)
    ]
    if baseline not in finalists:
        return f"{baseline.strategy.name} is over the time budget, so use {name}: {change}."
    if shortfalls[0] > shortfalls[1]:
        return f"{baseline.strategy.name} finds too few targets, so use {name}: {change}."
    return f"Use {name}: {change}."


def certainty(gain: Interval, scenes: int) -> str:
    if scenes < FOLDS:
        shown = "one scene" if scenes == 1 else f"only about {scenes} scenes"
        return (
            f"The pictures show {shown} many times over. That is too few independent scenes to "
            "tell what others would gain, and the interval holds for these alone."
        )
    if gain.low > 0:
        return f"The gain is beyond the noise of these {scenes} independent groups of pictures."
    if gain.value > 0:
        return (
            "A gain is likely but not proven, as the interval reaches below zero. More labelled "
            "pictures would tell."
        )
    return "No gain is expected."


def uncounted_notes(recipe: Recipe, others: ScoredBoxes, truth: Truth) -> list[str]:
    """In use, classes without targets give boxes too, and a pass/fail test rejects for those."""
    passed, _ = Recipe(recipe.baseline, thresholds=recipe.thresholds).cut().apply(others)
    if not len(passed.scores):
        return []
    has_box, is_good = (
        np.diff(passed.offsets) > 0,
        np.diff(truth.select(~truth.ignore).offsets) == 0,
    )
    names = some([*map(passed.class_name, np.unique(passed.labels).tolist())])
    good = f", {(has_box & is_good).sum()} of them good ones" if is_good.any() else ""
    return [
        f"The counts leave out {count(len(passed.scores), 'box')} of classes without targets "
        f"({names}), which pass the recipe on {count(int(has_box.sum()), 'picture')}{good}. "
        "Drop those classes in use, or expect these false positives too."
    ]


def usage_notes(recipe: Recipe) -> list[str]:
    notes = merging_notes(recipe.merged_classes, recipe.class_names)
    if any(isinstance(stage, FittedStage) for stage in recipe.stages):
        notes.append(
            "For its full gain, give the recipe candidates as they were here, down to a score of "
            f"{recipe.tuned_on['lowest_score']:.2g}. For another detector or another kind of "
            "scene, tune again."
        )
    if recipe.uses_size:
        notes.append(
            "The recipe reads the picture's size, so in Python give it image_size=(height, width). "
            "Without that it gains less."
        )
    notes.append(
        "In Python, the recipe takes labels with these ids: "
        f"{class_ids(recipe.classes or (), recipe.class_names)}. For a detector that numbers them "
        "another way, use recipe.for_classes(names)."
    )
    if any(isinstance(stage, Rescore) for stage in recipe.stages):
        notes.append(
            "Its scores are probabilities of a true detection, so an earlier score threshold "
            "doesn't carry over."
        )
    return notes


def _no_gain(validation: CrossValidation, finalists: Sequence[Finalist], today: str) -> str:
    best = max(finalists, key=lambda each: each.merit)
    if validation.best(finalists) is not validation.baseline:  # by choice, or to be safe
        return f"The recipe is {today}, though a row of the table gains more."
    tried = ""
    if (gain := validation.gain(best)).value > 0:
        tried = f" (the best row's gain is {_gain(validation.goal.name, gain)})"
    return (
        f"No gain: nothing is expected to beat {today} on new pictures{tried}, so keep {today}, "
        "at the recipe's score thresholds."
    )


def in_sentence(name: str) -> str:
    return name[0].lower() + name[1:]


def _gain(goal: GoalName, gain: Interval) -> str:
    value, low, high = (figure(goal, number, "+") for number in (gain.value, gain.low, gain.high))
    return f"{value}, with a 95% interval of {low} to {high}"
