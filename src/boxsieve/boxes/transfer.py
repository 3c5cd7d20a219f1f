"""Tensors to the host and results back, in few and quick copies."""

import sys
from typing import Any

import numpy as np

from boxsieve.boxes.arrays import Array, is_tensor, to_numpy

# Page-locked memory crosses the bus several times as fast, but torch never gives it back.
_PINNED_BYTES = range(1 << 16, 1 << 27)


def fetched(tensor: Any) -> Any:
    """On the host, for the length of a call."""
    if not (tensor.is_cuda and tensor.layout == sys.modules["torch"].strided):
        return tensor
    if tensor.nbytes not in _PINNED_BYTES:
        return tensor.cpu()
    room = sys.modules["torch"].empty_like(tensor, device="cpu", pin_memory=True)
    return room.copy_(tensor.detach())


def numpy_views(boxes: Array, scores: Array, labels: Array) -> tuple[Any, Any, Any] | None:
    """The quick way for plain tensors, and None for anything else."""
    if not is_tensor(boxes) or sys.modules["torch"].jit.is_tracing():
        return None
    try:
        if boxes.is_cuda:
            boxes, scores = fetched(boxes), fetched(scores)
            labels = None if labels is None else fetched(labels)
        return boxes.numpy(), scores.numpy(), None if labels is None else labels.numpy()
    except (AttributeError, RuntimeError, TypeError):  # no tensor, a gradient, or bfloat16
        return None


def shared_device(values: Any) -> Any:
    """The device of a tensor, or of all tensors of a list. None for anything else."""
    parts = values if isinstance(values, list | tuple) else [values]
    if not parts or not all(map(is_tensor, parts)):
        return None
    return parts[0].device if len({part.device for part in parts}) == 1 else None


def fetched_entries(values: Any, name: str) -> Any:
    """A padded tensor or a list of tensors as arrays, in one copy if the tensors are alike."""
    if is_tensor(values):
        return to_numpy(fetched(values), name)
    if len({(part.dtype, part.shape[1:], part.ndim) for part in values}) > 1 or not values[0].ndim:
        return [to_numpy(part, name) for part in values]
    rows = to_numpy(fetched(sys.modules["torch"].cat(values)), name)
    ends = np.cumsum([part.shape[0] for part in values]).tolist()
    return [rows[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def to_device(result: Any, device: Any) -> Any:
    """An array, or a tuple of them, as tensors on ``device``; unchanged if that is None."""
    if device is None:
        return result
    if isinstance(result, tuple):
        return tuple(to_device(array, device) for array in result)
    tensor = sys.modules["torch"].from_numpy(result)
    if device.type == "cpu":
        return tensor
    # CUDA has read ordinary memory by the time that it returns; other devices may not have.
    return tensor.to(device, non_blocking=device.type == "cuda")


def results_on(device: Any, results: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """The pictures' columns as tensors, in one copy for each column where types allow."""
    if len(results) < 2 or len({result[0].dtype for result in results}) != 1:
        return [to_device(result, device) for result in results]
    counts = [len(result[0]) for result in results]
    columns = [_joined_on(device, parts, sum(counts)) for parts in zip(*results, strict=True)]
    return list(zip(*(column.split_with_sizes(counts) for column in columns), strict=True))


def _joined_on(device: Any, parts: tuple[Any, ...], rows: int) -> Any:
    if device.type != "cuda" or sum(part.nbytes for part in parts) not in _PINNED_BYTES:
        return to_device(np.concatenate(parts), device)
    torch = sys.modules["torch"]
    dtype = torch.from_numpy(parts[0]).dtype
    room = torch.empty((rows, *parts[0].shape[1:]), dtype=dtype, device="cpu", pin_memory=True)
    np.concatenate(parts, out=room.numpy())
    return room.to(device, non_blocking=True)
