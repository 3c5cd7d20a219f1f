"""Holding recipes to a time per picture."""

from dataclasses import replace

import numpy as np

from boxsieve.recipe import Recipe, ScoreFilter
from boxsieve.tune.space import rounded
from boxsieve.tune.strategies import RecipeMaker, Strategy

_SHARES_KEPT = (0.5, 0.25, 0.12, 0.06, 0.03)


def within_budget(strategy: Strategy, maker: RecipeMaker, microseconds: float) -> Strategy | None:
    """The strategy as it is, or behind the loosest score filter that makes it quick enough."""
    data = maker.data
    if data.microseconds(maker.make(strategy, ())) <= microseconds:
        return strategy
    if Recipe(strategy.base(())).needs_image:
        return None  # its time goes on the picture, not on the candidates
    for threshold in np.quantile(data.candidates.scores, 1 - np.array(_SHARES_KEPT)):
        trimmed = replace(
            strategy,
            name=f"{strategy.name}, after a score filter",
            complexity=max(strategy.complexity, 1),
            opening=(ScoreFilter(threshold=rounded(threshold, 2)),),
        )
        if data.microseconds(maker.make(trimmed, ())) <= microseconds:
            return trimmed
    return None
