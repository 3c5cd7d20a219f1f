"""Recipes: stages in order, their files, and their explanations."""

from boxsieve import suppress
from boxsieve.recipe.explanation import FATES, Explanation
from boxsieve.recipe.recipe import PRESETS, Recipe
from boxsieve.suppress import *  # noqa: F403
from boxsieve.suppress import STAGES
from boxsieve.suppress.settings import Setting, settings_of
from boxsieve.suppress.stage import Stage

__all__ = ["FATES", "PRESETS", "STAGES", "Explanation", "Recipe", "Setting", "Stage", "settings_of"]
__all__ += suppress.__all__
