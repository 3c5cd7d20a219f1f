"""Exact, fast non-maximum suppression, tuned to your scene.

Importing this loads NumPy and the core. Everything else loads on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from boxsieve import suppress
from boxsieve.backends.options import (
    get_gpu_backend,
    get_instruction_set,
    get_threads,
    instruction_sets,
    set_gpu_backend,
    set_instruction_set,
    set_threads,
)
from boxsieve.boxes.convert import box_convert
from boxsieve.boxes.detections import Detections
from boxsieve.suppress import *  # noqa: F403
from boxsieve.telemetry import turn_off_telemetry as _turn_off_telemetry

if TYPE_CHECKING:
    from boxsieve.heads import postprocess
    from boxsieve.inference import Slicer
    from boxsieve.interop import collect_candidates, from_supervision, to_supervision, use_recipe
    from boxsieve.model_tuning import tune_model
    from boxsieve.models import load_predictor
    from boxsieve.recipe import Explanation, Recipe

_turn_off_telemetry()

__all__ = [
    "Detections",
    "Explanation",
    "Recipe",
    "Slicer",
    "box_convert",
    "collect_candidates",
    "from_supervision",
    "get_gpu_backend",
    "get_instruction_set",
    "get_threads",
    "instruction_sets",
    "load_predictor",
    "postprocess",
    "set_gpu_backend",
    "set_instruction_set",
    "set_threads",
    "to_supervision",
    "tune_model",
    "use_recipe",
]
__all__ += suppress.__all__

_HOME_OF = {
    "Explanation": "recipe",
    "Recipe": "recipe",
    "Slicer": "inference",
    "collect_candidates": "interop",
    "from_supervision": "interop",
    "load_predictor": "models",
    "postprocess": "heads",
    "to_supervision": "interop",
    "tune_model": "model_tuning",
    "use_recipe": "interop",
}
_SUBPACKAGES = (
    *("evaluate", "export", "formats", "inference", "losses", "models", "pictures", "recipe"),
    *("report", "tune"),
)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"boxsieve.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("boxsieve")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'boxsieve' has no attribute {name!r}")
    value = getattr(import_module(f"boxsieve.{_HOME_OF[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBPACKAGES])
