"""Recipes: stages in order, their files, and their explanations."""

from boxsieve.recipe.explanation import FATES, Explanation
from boxsieve.recipe.recipe import Recipe
from boxsieve.recipe.stages import PRESETS, STAGES
from boxsieve.suppress.anisotropic import AnisotropicNMS
from boxsieve.suppress.cluster import ClusterNMS
from boxsieve.suppress.diou import DiouNMS
from boxsieve.suppress.fuse import FuseBoxes
from boxsieve.suppress.hard import HardNMS
from boxsieve.suppress.hybrid import HybridNMS
from boxsieve.suppress.matrix import MatrixNMS
from boxsieve.suppress.rescore import Refine, Rescore
from boxsieve.suppress.rowwise import Calibrate, ScoreFilter, TopK
from boxsieve.suppress.settings import Setting, settings_of
from boxsieve.suppress.soft import SoftNMS
from boxsieve.suppress.stage import Stage
from boxsieve.suppress.stitch import Stitch
from boxsieve.suppress.weighted import WeightedNMS

__all__ = [
    "FATES",
    "PRESETS",
    "STAGES",
    "AnisotropicNMS",
    "Calibrate",
    "ClusterNMS",
    "DiouNMS",
    "Explanation",
    "FuseBoxes",
    "HardNMS",
    "HybridNMS",
    "MatrixNMS",
    "Recipe",
    "Refine",
    "Rescore",
    "ScoreFilter",
    "Setting",
    "SoftNMS",
    "Stage",
    "Stitch",
    "TopK",
    "WeightedNMS",
    "settings_of",
]
