"""YOLO text: one file for each picture, one line for each box."""

from boxsieve.formats.yolo.read import read_yolo
from boxsieve.formats.yolo.write import write_yolo

__all__ = ["read_yolo", "write_yolo"]
