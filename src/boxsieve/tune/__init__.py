"""Find the best recipe for a scene, and prove it on pictures that no choice saw."""

from boxsieve.tune.result import TuneResult

__all__ = ["TuneResult"]
