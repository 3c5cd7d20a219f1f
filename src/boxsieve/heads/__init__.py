"""From a network's raw output to detections."""

from boxsieve.heads.decode import layouts_that_fit, postprocess
from boxsieve.heads.layout import Layout
from boxsieve.heads.masks import masks_of
from boxsieve.heads.metadata import Port, layout_of_model
from boxsieve.heads.named import LAYOUTS, as_layout
from boxsieve.heads.preparation import Letterbox, Preparation

__all__ = [
    "LAYOUTS",
    "Layout",
    "Letterbox",
    "Port",
    "Preparation",
    "as_layout",
    "layout_of_model",
    "layouts_that_fit",
    "masks_of",
    "postprocess",
]
