"""A tuned recipe gets candidates like those that it was tuned on, unless told otherwise."""

from boxsieve.errors import InputError
from boxsieve.heads.layout import Layout
from boxsieve.recipe import Recipe

USUAL_THRESHOLD = 0.001


def candidate_threshold(option: float | None, recipe: Recipe) -> float:
    if option is None:
        lowest = recipe.tuned_on.get("lowest_score")
        return lowest if isinstance(lowest, float) and 0 < lowest < 1 else USUAL_THRESHOLD
    if not 0 <= option <= 1:
        raise InputError(f"score_threshold must be a number from 0 to 1, not {option!r}")
    return float(option)


def is_multi_label(option: bool | None, recipe: Recipe, layout: Layout) -> bool:
    chosen = recipe.tuned_on.get("multi_label") if option is None else option
    return layout.multi_label if chosen is None else bool(chosen)
