"""Settings of the whole process. None of them changes a result."""

import os
from importlib import import_module
from importlib.util import find_spec
from numbers import Integral

from boxsieve import _core

MOST_THREADS = 1024
GPU_BACKENDS = ("auto", "core", "triton")

_threads: int | None = None
_gpu_backend = "auto"


def instruction_sets() -> list[str]:
    """The builds of the kernels that this processor can run, fastest first."""
    return list(_core.instruction_sets())


def get_instruction_set() -> str:
    """The build of the kernels in use: ``"avx512"``, ``"avx2"`` or ``"baseline"``."""
    return str(_core.instruction_set())


def set_instruction_set(name: str) -> None:
    """Force one of ``instruction_sets()``. ``BOXSIEVE_INSTRUCTION_SET`` does this at import."""
    if name not in instruction_sets():
        raise ValueError(
            f"the instruction set must be one that this processor has "
            f"({', '.join(instruction_sets())}), not {name!r}"
        )
    _core.use_instruction_set(name)


def chosen_threads() -> int | None:
    """The count that the user set, if any."""
    if _threads is None and (given := os.environ.get("BOXSIEVE_THREADS", "").strip()):
        return _checked(int(given) if given.isdecimal() else given, "BOXSIEVE_THREADS")
    return _threads


def get_threads() -> int:
    """How many threads a batch may use: as set, else ``BOXSIEVE_THREADS``, else one a core."""
    if chosen := chosen_threads():
        return chosen
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def set_threads(count: int | None) -> None:
    """Limit the threads of batches, and of ONNX models loaded later. None restores the default."""
    global _threads
    _threads = None if count is None else _checked(count, "threads")


def thread_count(threads: int | None) -> int:
    """The threads for one call."""
    return get_threads() if threads is None else _checked(threads, "threads")


def get_gpu_backend() -> str:
    """What runs CUDA tensors: ``"auto"``, ``"core"`` or ``"triton"``."""
    return _gpu_backend


def set_gpu_backend(name: str) -> None:
    """Choose what runs CUDA tensors. ``BOXSIEVE_GPU_BACKEND`` does this at import.

    Args:
        name: ``"core"`` copies them to the CPU core and the result back. ``"triton"`` keeps hard,
            DIoU, Soft and anisotropic NMS on the device. ``"auto"``, the default, takes the
            kernels for large batches.
    """
    global _gpu_backend
    if name not in GPU_BACKENDS:
        raise ValueError(f'the GPU backend must be "auto", "core" or "triton", not {name!r}')
    if name == "triton" and (lacking := lacking_for_kernels()):
        raise ImportError(f'the GPU backend "triton" needs {lacking}')
    _gpu_backend = name


def lacking_for_kernels() -> str | None:
    if not (find_spec("torch") and find_spec("triton")):
        return "torch and Triton, which comes with the CUDA builds of torch for Linux"
    installed = import_module("triton").__version__
    is_old = tuple(map(int, installed.split(".")[:2])) < (3, 6)
    return f"Triton 3.6 or newer, not {installed}" if is_old else None


def _checked(count: object, name: str) -> int:
    if not isinstance(count, Integral) or not 1 <= int(count) <= MOST_THREADS:
        raise ValueError(f"{name} must be a whole number from 1 to {MOST_THREADS}, not {count!r}")
    return int(count)


if _forced := os.environ.get("BOXSIEVE_INSTRUCTION_SET", "").strip().lower():
    set_instruction_set(_forced)
if _forced := os.environ.get("BOXSIEVE_GPU_BACKEND", "").strip().lower():
    set_gpu_backend(_forced)
