"""Drawn scenes, and a template-matching detector that is really run on them."""

from boxsieve.demo.files import write_files
from boxsieve.demo.scenes import DemoSet, ring_set, roll_set

__all__ = ["DemoSet", "ring_set", "roll_set", "write_files"]
