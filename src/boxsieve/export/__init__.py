"""Recipes in ONNX files, alone or at the end of a model. This needs the ``onnx`` extra."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from boxsieve.errors import require_extra
from boxsieve.heads import Port

require_extra("onnx", "onnx", "onnxruntime")

if TYPE_CHECKING:
    from boxsieve.export.alone import export_recipe
    from boxsieve.export.append import append_recipe
    from boxsieve.export.check import Agreement, ExportError
    from boxsieve.export.writing import Exported

__all__ = ["Agreement", "ExportError", "Exported", "Port", "append_recipe", "export_recipe"]

# They load on first use, as running a model needs only `runtime`.
_HOME_OF = {"export_recipe": "alone", "append_recipe": "append", "Exported": "writing"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME_OF.get(name, 'check')}"), name)
