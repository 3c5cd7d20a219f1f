"""Find the best recipe for a scene, and measure its gain on pictures that no choice saw."""

from boxsieve.tune.result import TuneResult
from boxsieve.tune.tuner import tune

__all__ = ["TuneResult", "tune"]
