"""The score below which fitted stages ignore a box, so that a cut recipe skips most of its work."""

from dataclasses import replace

import numpy as np

from boxsieve.backends.steps import class_table
from boxsieve.recipe import Recipe
from boxsieve.suppress.rescore import FittedStage
from boxsieve.tune.goals import Values
from boxsieve.tune.validation import CrossValidation

_TRIED = (0.25, 0.2, 0.15, 0.1, 0.05)


def with_faint_score(validation: CrossValidation, recipe: Recipe) -> Recipe:
    """At the highest that costs next to nothing, in the goal and at the recipe's thresholds."""
    if not any(isinstance(stage, FittedStage) for stage in recipe.stages):
        return recipe
    data, goal, counting = validation.data, validation.goal, validation.counting

    def merits(tried: Recipe) -> Values:
        cut = counting.rank(data.run(tried.cut().stages))
        cut = replace(cut, passed=np.ones(len(cut.scores), bool))
        whole = cut if goal is counting else goal.rank(data.run(tried.stages))
        return np.append(goal.merit(whole, data.weights()), counting.merit(cut, data.weights()))

    least = merits(recipe) - [goal.least_gain / 2, counting.least_gain]
    default, _, thresholds = class_table(recipe.thresholds or 0)
    for faint in (each for each in _TRIED if each <= min(default, *thresholds)):
        stages = [
            replace(s, faint=faint) if isinstance(s, FittedStage) else s for s in recipe.stages
        ]
        if (merits(tried := recipe.replace(stages=stages)) >= least).all():
            return tried
    return recipe
