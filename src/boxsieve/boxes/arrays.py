"""Between the caller's arrays or tensors and the NumPy arrays that the core reads."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

# A NumPy array or a torch tensor; as an input, also nested lists.
Array = Any
Function = TypeVar("Function", bound=Callable[..., Any])


def is_tensor(value: object) -> bool:
    """Whether this is a torch tensor, without importing torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def uncompiled(function: Function) -> Function:
    """Keeps torch.compile out, which would take the NumPy code for its own, slowly or wrongly."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(function)(*arguments, **options)
        return function(*arguments, **options)

    return cast(Function, call)


def device_of(value: object) -> Any:
    """The device of a tensor, and None for anything else."""
    return value.device if is_tensor(value) else None  # type: ignore[attr-defined]


def to_numpy(value: Array, name: str) -> NDArray[Any]:
    """An array of real numbers, sharing memory with ``value`` where it can."""
    if is_tensor(value):
        if sys.modules["torch"].jit.is_tracing():
            raise ValueError(
                "a trace would hold this call's result as a constant. Only the NMS functions that "
                "return rows and scores can be traced; for ONNX, use boxsieve export"
            )
        if value.is_floating_point() and value.element_size() < 4:
            value = value.float()  # NumPy has no bfloat16
        value = value.numpy(force=True)
    elif isinstance(value, list | tuple) and value and is_tensor(value[0]):
        value = [to_numpy(row, name) for row in value]
    elif hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise ValueError(f"{name} has masked values; leave those rows out")
    try:
        array = np.asarray(value)
    except TypeError:  # numbers from a GPU, further into a list
        if not isinstance(value, list | tuple):
            raise
        return to_numpy([to_numpy(row, name) for row in value], name)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths{_first_odd_row(value)}") from None
    if array.dtype.kind not in "fiub":
        found = "None" if value is None else "text" if array.dtype.kind in "US" else array.dtype
        raise ValueError(f"{name} must be an array of numbers, not {found}")
    return array


def working_type(*arrays: NDArray[Any]) -> type[np.floating[Any]]:
    """float32 if all are floats that fit in it, and otherwise float64."""
    for array in arrays:
        if array.dtype.kind != "f" or array.itemsize > 4:
            return np.float64
    return np.float32


def plain(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """Contiguous, aligned and in this machine's byte order; a copy only if it has to be."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


def _first_odd_row(rows: Any) -> str:
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    odd = next((row for row, length in enumerate(lengths) if length != lengths[0]), None)
    return "" if odd is None else f": row 0 has {lengths[0]} and row {odd} has {lengths[odd]}"
