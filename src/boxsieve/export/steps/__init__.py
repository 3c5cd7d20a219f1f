"""A recipe as ONNX nodes. Each step repeats the kernel of the same name in csrc/kernels."""

from boxsieve.export.steps.pipeline import check_exportable, run_recipe
from boxsieve.export.steps.scene import Scene, passing

__all__ = ["Scene", "check_exportable", "passing", "run_recipe"]
