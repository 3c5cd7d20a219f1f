"""Find the best recipe for a scene, and prove it on pictures that no choice saw."""

from boxsieve.tune.result import TuneResult
from boxsieve.tune.tuner import tune

__all__ = ["TuneResult", "tune"]
