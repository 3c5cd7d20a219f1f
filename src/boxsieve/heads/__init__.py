"""From a network's raw output to detections."""

from boxsieve.heads.decode import postprocess

__all__ = ["postprocess"]
