"""Functions of several tensors, as NumPy has them."""

from typing import Any

from boxsieve.export.graph import Tensor


def where(mask: Tensor, chosen: Any, otherwise: Any) -> Tensor:
    typed = chosen if isinstance(chosen, Tensor) else otherwise
    return mask.op("Where", typed.like(chosen), typed.like(otherwise), dtype=typed.dtype)


def concat(parts: list[Tensor], axis: int = 0) -> Tensor:
    return parts[0].op("Concat", *parts[1:], axis=axis)


def as_columns(lists: list[Tensor]) -> Tensor:
    return as_rows(lists).transposed()


def as_rows(lists: list[Tensor]) -> Tensor:
    return concat(lists).reshape(len(lists), -1)


def square(values: Tensor) -> Tensor:
    return values * values
