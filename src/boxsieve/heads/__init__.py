"""From a network's raw output to detections."""

from boxsieve.heads.postprocess import postprocess

__all__ = ["postprocess"]
