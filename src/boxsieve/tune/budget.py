"""Holding recipes to a time per picture."""

from dataclasses import replace

import numpy as np

from boxsieve.recipe import ScoreFilter
from boxsieve.tune.plans import Plan, Planner
from boxsieve.tune.space import rounded

_SHARES_KEPT = (0.5, 0.25, 0.12, 0.06, 0.03)


def within_budget(plan: Plan, planner: Planner, microseconds: float) -> Plan | None:
    """The plan as it is, or behind the loosest score filter that makes it quick enough."""
    scene = planner.scene
    if scene.microseconds(planner.make(plan, ())) <= microseconds:
        return plan
    if scene.recipe(plan.base(())).needs_image:
        return None  # its time goes on the picture, not on the candidates
    for threshold in np.quantile(scene.candidates.scores, 1 - np.array(_SHARES_KEPT)):
        trimmed = replace(
            plan,
            name=f"{plan.name}, after a score filter",
            complexity=max(plan.complexity, 1),
            opening=(ScoreFilter(threshold=rounded(threshold, 2)),),
        )
        if scene.microseconds(planner.make(trimmed, ())) <= microseconds:
            return trimmed
    return None
