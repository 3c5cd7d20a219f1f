"""Recipes in ONNX files, alone or at the end of a model. This needs the ``onnx`` extra."""

from boxsieve.errors import require_extra

require_extra("onnx", "onnx", "onnxruntime")

from boxsieve.export.alone import export_recipe  # noqa: E402
from boxsieve.export.append import append_recipe  # noqa: E402
from boxsieve.export.check import Agreement, ExportError  # noqa: E402
from boxsieve.export.writing import Exported, Port  # noqa: E402

__all__ = ["Agreement", "ExportError", "Exported", "Port", "append_recipe", "export_recipe"]
