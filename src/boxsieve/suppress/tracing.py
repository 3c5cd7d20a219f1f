"""Hands calls to torch's compilers and exporters, without ever being the one to import torch."""

import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# By a function's name, what stands in for it in a graph. Filled by compiled.py.
# It takes all arguments in their order, as torch.compile 2.11 can't follow locals().
TRACED: dict[str, Callable[..., Any]] = {}

# After a module's import: the module of ours to import, and its function to call, if any.
_AFTER_IMPORT = {
    "torch": ("compiled", ""),
    "torch.onnx": ("compiled_onnx", "teach_torchscript_exporter"),
    "onnxscript.function_libs.torch_lib.registration": ("compiled_onnx", "teach_dynamo_exporter"),
}


def is_traced() -> bool:
    """Whether torch is recording a graph. Its ``is_compiling`` would answer for all threads."""
    torch = sys.modules.get("torch")
    return torch is not None and (
        torch.compiler.is_dynamo_compiling()
        or torch.jit.is_tracing()
        or torch._C._len_torch_dispatch_stack() > 0  # torch.export and make_fx
    )


def register_with_torch() -> None:
    """A saved program names its operators, so they must be there before any call of ours."""
    sys.meta_path.insert(0, _ImportWatcher())
    for name in [name for name in _AFTER_IMPORT if sys.modules.get(name)]:
        _register(name)


class _ImportWatcher:
    """Lets the other finders find a module, and registers with it once it has run."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _AFTER_IMPORT:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:  # a frozen program has one loader for all modules
                _register(name)

        spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


def _register(name: str) -> None:
    module, function = _AFTER_IMPORT[name]
    try:
        ours = import_module(f"boxsieve.suppress.{module}")
        if function:
            getattr(ours, function)()
    except Exception as error:  # a version that we don't know must still import
        warnings.warn(f"boxsieve can't add its operators to {name}: {error}", stacklevel=1)
