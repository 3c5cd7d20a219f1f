"""A tensor in a graph that is being built. Arithmetic on it adds nodes, as NumPy would compute."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import helper

if TYPE_CHECKING:
    from boxsieve.export.graph import Graph

Dims = tuple[int | None, ...] | None

_END = np.iinfo(np.int64).max
_MOST_ROWS = 2**29  # OpenVINO computes with 32 bits
# From these opsets on, a reduction takes its axes as an input.
_AXES_INPUT_SINCE = {"ReduceSum": 13, "ReduceMax": 18, "ReduceMin": 18, "ReduceProd": 18}


def _operator(kind: str, dtype: DTypeLike | None = None, *, reflected: bool = False) -> Any:
    def apply(self: "Tensor", other: Any) -> "Tensor":
        pair = self, self.like(other)
        return self.graph.op(kind, *(pair[::-1] if reflected else pair), dtype=dtype)

    return apply


class Tensor:
    """Plain numbers and arrays that meet it become constants of its type.

    Attributes:
        dims: Its shape, with None for what only a run will tell.
        value: Its content, if it is a constant.
    """

    __array_ufunc__ = None  # so that NumPy leaves `array * tensor` to the methods below

    def __init__(
        self, graph: "Graph", name: str, dtype: DTypeLike, dims: Dims = None, value: Any = None
    ) -> None:
        self.graph, self.name, self.dims, self.value = graph, name, dims, value
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __floordiv__ = _operator("Div")  # of integers that aren't negative
    __pow__ = _operator("Pow")
    __gt__, __lt__ = _operator("Greater", bool), _operator("Less", bool)
    __and__, __or__ = _operator("And"), _operator("Or")
    equals = _operator("Equal", bool)
    at_least, at_most = _operator("Max"), _operator("Min")

    # The operators of these two have no shape inference in onnx 1.16.
    def __ge__(self, other: Any) -> "Tensor":
        return (self > other) | self.equals(other)

    def __le__(self, other: Any) -> "Tensor":
        return (self < other) | self.equals(other)

    def __invert__(self) -> "Tensor":
        return self.op("Not")

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value until its graph runs")

    def __getitem__(self, index: Any) -> "Tensor":
        """Rows, by position or by a slice."""
        if isinstance(index, slice):
            return self.cut(index.start, index.stop)
        return self.take(index)

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.op(kind, self, *others, **attributes)

    def like(self, value: Any) -> "Tensor":
        return value if isinstance(value, Tensor) else self.graph.constant(value, self.dtype)

    def to(self, dtype: DTypeLike) -> "Tensor":
        dtype = self.graph.held_as(dtype)
        if self.dtype == dtype:
            return self
        return self.op("Cast", dtype=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def clip(self, low: Any, high: Any) -> "Tensor":
        return self.at_least(low).at_most(high)

    def only(self, mask: "Tensor") -> "Tensor":
        """Zero where the mask is false. Quicker than ``where``, but only for finite values."""
        return self * mask.to(self.dtype)

    def shape(self) -> "Tensor":
        if self.dims is not None and None not in self.dims:
            return self.graph.constant(self.dims)
        return self.op("Shape", dtype=np.int64)

    def count(self, axis: int = 0) -> "Tensor":
        """The length of an axis, as a list of one number, which is what most operators take."""
        if self.dims and self.dims[axis] is not None:
            return self.graph.constant([self.dims[axis]])
        return self.shape() if self.dims == (None,) else self.shape().take([axis])

    def positions(self) -> "Tensor":
        """0, 1, 2 and so on, for each row."""
        return self.count().range()

    def range(self) -> "Tensor":
        return self.graph.op("Range", 0, self.reshape(), 1)

    def reshape(self, *shape: int) -> "Tensor":
        return self.op("Reshape", shape)

    def with_axis(self, axis: int) -> "Tensor":
        return self.op("Unsqueeze", [axis])

    def without_axis(self, axis: int) -> "Tensor":
        return self.op("Squeeze", [axis])

    def transposed(self, *order: int) -> "Tensor":
        return self.op("Transpose", perm=order or (1, 0))

    def repeated(self, count: "Tensor") -> "Tensor":
        return self.op("Expand", count)

    def take(self, positions: Any, axis: int = 0) -> "Tensor":
        is_quicker = self._are_lists(positions) and positions.value is None
        return self.op("GatherElements" if is_quicker else "Gather", positions, axis=axis)

    def put(self, positions: "Tensor", values: "Tensor") -> "Tensor":
        """A copy with these rows replaced."""
        if self._are_lists(positions):
            return self.op("ScatterElements", positions, values)
        return self.op("ScatterND", positions.with_axis(1), values)

    def cut(self, start: Any, stop: Any, axis: int = 0) -> "Tensor":
        bounds = 0 if start is None else start, _END if stop is None else stop, axis
        return self.op("Slice", *(each if isinstance(each, Tensor) else [each] for each in bounds))

    def split(self, parts: int, axis: int) -> list["Tensor"]:
        """Pieces that are one long on this axis."""
        return self.graph.node("Split", [self, [1] * parts], [self.dtype] * parts, axis=axis)

    def columns(self, count: int) -> list["Tensor"]:
        rows = self.transposed()  # ONNX Runtime is slow to gather a column
        return [rows[column] for column in range(count)]

    def abs(self) -> "Tensor":
        return self.op("Abs")

    def any(self, axis: int) -> "Tensor":
        return self.to(np.float32).sum(axis) > 0

    def sum(self, axis: int) -> "Tensor":
        return self._reduced("ReduceSum", axis)

    def product(self, axis: int) -> "Tensor":
        return self._reduced("ReduceProd", axis)

    def max(self, axis: int) -> "Tensor":
        return self._reduced("ReduceMax", axis)

    def min(self, axis: int) -> "Tensor":
        return self._reduced("ReduceMin", axis)

    def argmax(self, axis: int) -> "Tensor":
        """The first of equal values wins."""
        return self.op("ArgMax", dtype=np.int64, axis=axis, keepdims=0)

    def nonzero(self) -> "Tensor":
        """Where a list of flags is true."""
        return self.op("NonZero", dtype=np.int64).without_axis(0)

    def order(
        self, *, falling: bool = False, count: int | None = None, ties: "Tensor | None" = None
    ) -> "Tensor":
        """The positions that sort a list, or the first ``count`` of them.

        Equal values go by ``ties``, distinct whole numbers from 0, and by default by position.
        OpenVINO and TensorRT don't keep them in order by themselves.
        """
        ties = self.positions() if ties is None else ties
        if count is not None:
            chosen = self.leading(count, falling=falling, ties=ties)
            return chosen[self[chosen].order(falling=falling, ties=ties[chosen])]
        values, places = self.sorted(falling=falling)
        changes = ~values.equals(concat([values[:1], values[:-1]]))
        runs = changes.to(np.float32).op("CumSum", 0).to(np.int64)
        span = concat([ties, ties.like([0])]).max(0) + 1
        return places[(runs * span + ties[places]).sorted()[1]]

    def leading(self, count: int, *, falling: bool, ties: "Tensor") -> "Tensor":
        """The first ``count`` positions of ``order``, in any order."""
        if count == 0:
            return self.graph.nothing(np.int64)
        last = self.sorted(falling=falling, count=count)[0][-1:]
        behind = (self < last, self <= last) if falling else (self > last, self >= last)
        return ((behind[0].to(np.int64) + behind[1].to(np.int64)) * _MOST_ROWS + ties).sorted(
            count=count
        )[1]

    def sorted(self, *, falling: bool = False, count: int | None = None) -> list["Tensor"]:
        """The values in order and their positions, with equal ones in any order."""
        wanted = self.count() if count is None else self.count().at_most(min(count, _MOST_ROWS))
        types = self.dtype, np.int64
        return self.graph.node("TopK", [self, wanted], types, axis=0, largest=int(falling))

    def _are_lists(self, other: Any) -> bool:
        return all(len(getattr(each, "dims", None) or ()) == 1 for each in (self, other))

    def _reduced(self, kind: str, axis: int) -> "Tensor":
        if self.graph.opset >= _AXES_INPUT_SINCE[kind]:
            return self.op(kind, [axis], keepdims=0)
        return self.op(kind, axes=[axis], keepdims=0)


def where(mask: Tensor, chosen: Any, otherwise: Any) -> Tensor:
    typed = chosen if isinstance(chosen, Tensor) else otherwise
    return mask.op("Where", typed.like(chosen), typed.like(otherwise), dtype=typed.dtype)


def concat(parts: list[Tensor], axis: int = 0) -> Tensor:
    return parts[0].op("Concat", *parts[1:], axis=axis)


def as_columns(lists: list[Tensor]) -> Tensor:
    return as_rows(lists).transposed()


def as_rows(lists: list[Tensor]) -> Tensor:
    return concat([each.with_axis(0) for each in lists])


def square(values: Tensor) -> Tensor:
    return values * values
