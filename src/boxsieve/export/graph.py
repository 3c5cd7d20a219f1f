"""An ONNX graph and its tensors. Arithmetic on them adds nodes, as NumPy would compute."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from boxsieve.export.protos import Body, Dims, finished, model_of, output_dims

OPSET = 18
OLDEST_OPSET = 13
_ENDLESS = 2**31 - 1
_END = np.iinfo(np.int64).max
_MOST_ROWS = 2**29  # OpenVINO computes with 32 bits
# From these opsets on, a reduction takes its axes as an input.
_AXES_INPUT_SINCE = {"ReduceSum": 13, "ReduceMax": 18, "ReduceMin": 18, "ReduceProd": 18}

Axes = Sequence[int | str]
Branch = Callable[[], "Tensor"]


def _operator(kind: str, dtype: DTypeLike | None = None, *, reflected: bool = False) -> Any:
    def apply(self: "Tensor", other: Any) -> "Tensor":
        pair = self, self.like(other)
        return self.graph.op(kind, *(pair[::-1] if reflected else pair), dtype=dtype)

    return apply


class Tensor:
    """Numbers and arrays that meet it become constants of its type. Only those have a ``value``."""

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

    def size(self) -> "Tensor":
        """The number of elements, as a scalar."""
        return self.op("Size", dtype=np.int64)

    def positions(self) -> "Tensor":
        """0, 1, 2 and so on, for each row."""
        return (self.size() if self.dims == (None,) else self.count()).range()

    def range(self) -> "Tensor":
        return self.graph.op("Range", 0, self.reshape(), 1)

    def reshape(self, *shape: int) -> "Tensor":
        return self if self.dims == shape == () else self.op("Reshape", shape)

    def with_axis(self, axis: int) -> "Tensor":
        return self.op("Unsqueeze", [axis])

    def without_axis(self, axis: int) -> "Tensor":
        return self.op("Squeeze", [axis])

    def transposed(self, *order: int) -> "Tensor":
        return self.op("Transpose", perm=order or (1, 0))

    def repeated(self, count: "Tensor") -> "Tensor":
        return self.op("Expand", count)

    def then(self, rows: Any) -> "Tensor":
        return self.op("Concat", self.like(rows), axis=0)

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

    def rows(self, count: int) -> list["Tensor"]:
        return [self[row] for row in range(count)]

    def columns(self, count: int) -> list["Tensor"]:
        return self.transposed().rows(count)  # ONNX Runtime is slow to gather a column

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
        before = values[:1].then(values[:-1])
        changes = values < before if falling else values > before
        runs = changes.to(np.float32).op("CumSum", 0).to(np.int64)
        span = ties.then([0]).max(0) + 1
        return places[(runs * span + ties[places]).sorted()[1]]

    def leading(self, count: int, *, falling: bool, ties: "Tensor") -> "Tensor":
        """The first ``count`` positions of ``order``, in any order."""
        last = self.sorted(falling=falling, count=count)[0][-1:]
        behind, ahead = (self < last, self > last) if falling else (self > last, self < last)
        tiers = behind.to(np.int64) - ahead.to(np.int64)
        return (tiers * _MOST_ROWS + ties).sorted(count=count)[1]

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


class Graph:
    """A graph under construction.

    Args:
        opset: The version of the standard operators, from ``OLDEST_OPSET`` on.
        taken: Names to avoid, because another graph that this one will join has them.
        static: For a graph of constant shapes and without float64, how many candidates take part.

    Attributes:
        faults: In a static graph, which can't stop a run, a count for each of its checks.
    """

    def __init__(
        self, opset: int = OPSET, taken: Iterable[str] = (), static: int | None = None
    ) -> None:
        self.opset, self.static = opset, static
        self.faults: list[Tensor] = []
        self._taken = set(taken)
        self._numbers = count()
        self._bodies = [Body()]
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def free_name(self, wanted: str) -> str:
        name, suffixes = wanted, count(2)
        while name in self._taken:
            name = f"{wanted}_{next(suffixes)}"
        self._taken.add(name)
        return name

    def input(self, name: str, dtype: DTypeLike, shape: Axes, default: Any = None) -> Tensor:
        dims = tuple(None if isinstance(axis, str) else axis for axis in shape)
        tensor = Tensor(self, self.free_name(name), dtype, dims)
        self._inputs.append(_declared(tensor, shape))
        if default is not None:
            value = numpy_helper.from_array(np.asarray(default, dtype), tensor.name)
            self._bodies[0].constants[(tensor.name,)] = value
        return tensor

    def output(self, name: str, tensor: Tensor, shape: Axes) -> None:
        named = Tensor(self, self.free_name(name), tensor.dtype)
        self.include([helper.make_node("Identity", [tensor.name], [named.name])])
        self._outputs.append(_declared(named, shape))

    def include(self, nodes: Iterable[onnx.NodeProto]) -> None:
        self._bodies[-1].nodes.extend(nodes)

    def held_as(self, dtype: DTypeLike) -> DTypeLike:
        return np.float32 if self.static and dtype == np.float64 else dtype

    def constant(self, value: Any, dtype: DTypeLike = np.int64) -> Tensor:
        dtype = self.held_as(dtype)
        with np.errstate(over="ignore"):  # a threshold beyond float32 is infinite, as in the core
            array = np.asarray(value, dtype)
        known = self._bodies[-1].constants
        key = array.dtype, array.shape, array.tobytes()
        if key not in known:
            known[key] = numpy_helper.from_array(array, self._new(dtype).name)
        return Tensor(self, known[key].name, dtype, array.shape, array)

    def nothing(self, dtype: DTypeLike, *widths: int) -> Tensor:
        """A tensor without rows, to append to. OpenVINO misreads an empty constant."""
        return self.constant(np.zeros((1, *widths)), dtype)[:0]

    def node(
        self, kind: str, inputs: Sequence[Any], types: Sequence[DTypeLike], **attributes: Any
    ) -> list[Tensor]:
        """Add a node with an output of each type. Plain inputs are integers; None omits one."""
        given = [
            each if isinstance(each, Tensor | None) else self.constant(each) for each in inputs
        ]
        outputs = [self._new(dtype) for dtype in types]
        # ONNX Runtime 1.18 fails when it fuses nodes that have no names.
        attributes.setdefault("name", outputs[0].name)
        names = ["" if each is None else each.name for each in given]
        node = helper.make_node(kind, names, [each.name for each in outputs], **attributes)
        known = [each for each in given if each is not None]
        constants = {each.name: each.value for each in known if each.value is not None}
        if kind not in ("Loop", "If"):
            found = output_dims(node, self.opset, list(map(_declared, known)), constants)
            for output, dims in zip(outputs, found, strict=True):
                output.dims = dims
        is_list = all(each.dims is not None and len(each.dims) < 2 for each in outputs)
        if self.static and is_list and all(each.name in constants for each in known):
            values = ReferenceEvaluator(node, opsets={"": self.opset}).run(None, constants)
            return list(map(self.constant, values, types))
        self.include([node])
        return outputs

    def op(
        self, kind: str, *inputs: Any, dtype: DTypeLike | None = None, **attributes: Any
    ) -> Tensor:
        """Add a node with one output, by default of the first tensor's type."""
        if dtype is None:
            dtype = next(each.dtype for each in inputs if isinstance(each, Tensor))
        return self.node(kind, inputs, [dtype], **attributes)[0]

    def checked(self, value: Tensor, sound: Tensor, complaint: str) -> Tensor:
        """``value``, but the run fails unless every flag in ``sound`` is true.

        ONNX has no assertion. An index out of range stops the run, and the error names the node.
        """
        faults = (~sound).to(np.float32).op("ReduceSum", keepdims=0).to(np.int64)
        if self.static:
            self.faults.append(faults)
            return value
        return value + self.op("Gather", value.like([0]), faults, name=self.free_name(complaint))

    def either(self, flag: Tensor, then: Branch, otherwise: Branch) -> Tensor:
        """The list of whole numbers that one of two branches makes. Only that branch runs."""
        branches = {}
        for name, make in ("then_branch", then), ("else_branch", otherwise):
            self._bodies.append(Body())
            outputs = [_declared(make(), ["rows"])]
            branches[name] = finished(self._bodies.pop(), name, [], outputs)
        chosen = self.op("If", flag, dtype=np.int64, **branches)
        chosen.dims = (None,)
        return chosen

    def loop(
        self,
        body: Callable[..., Sequence[Tensor]],
        state: Sequence[Tensor],
        *,
        times: Tensor | None = None,
        while_first: bool = False,
    ) -> list[Tensor]:
        """Repeat ``state = body(turn, *state)``, at most ``times`` times.

        With ``while_first``, the first of the state is a flag, and the loop ends when it is false.
        A loop that may take no turn must read its state, or OpenVINO gives an earlier run's result.
        """
        running, *carried = state if while_first else (self.constant(True, bool), *state)
        dims = [self._between_turns(each.dims) for each in carried]
        self._bodies.append(Body())
        turn, flag = self._new(np.int64, ()), self._new(bool, ())
        before = [self._new(each.dtype, shape) for each, shape in zip(carried, dims, strict=True)]
        after = body(turn, *before) if while_first else (turn > -1, *body(turn, *before))
        results: list[Tensor] = []
        made = {name for node in self._bodies[-1].nodes for name in node.output}
        for each, shape in zip(after, [(), *dims], strict=True):
            name = each.name if each.name in made else self._copy(each)
            made.discard(name)
            results.append(Tensor(self, name, each.dtype, shape))
        inputs = list(map(_declared, (turn, flag, *before)))
        graph = finished(self._bodies.pop(), "body", inputs, list(map(_declared, results)))
        limits = [_ENDLESS if times is None else times.reshape(), running]
        outputs = self.node("Loop", limits + carried, [each.dtype for each in carried], body=graph)
        for output, shape in zip(outputs, dims, strict=True):
            output.dims = shape
        self._bodies[-1].declared += map(_declared, outputs)
        return outputs

    def gather_turns(
        self, times: Tensor, body: Callable[[Tensor], Sequence[Tensor]], empty: Sequence[Tensor]
    ) -> list[Tensor]:
        """The rows that ``body(turn)`` gives in all turns, appended to ``empty``."""
        if times.value is not None and (self.static or times.value == 1):
            turns = [body(self.constant(turn)) for turn in range(times.value.item())]
            return [self.op("Concat", *parts, axis=0) for parts in zip(*turns, strict=True)]

        def append(turn: Tensor, *so_far: Tensor) -> list[Tensor]:
            return [old.then(new) for old, new in zip(so_far, body(turn), strict=True)]

        return self.loop(append, empty, times=times)

    def model(self) -> onnx.ModelProto:
        graph = finished(self._bodies[0], "boxsieve", self._inputs, self._outputs)
        return model_of(graph, self.opset)

    def _new(self, dtype: DTypeLike, dims: Dims = None) -> Tensor:
        name = self.free_name(f"boxsieve_{next(self._numbers)}")
        return Tensor(self, name, self.held_as(dtype), dims)

    def _copy(self, tensor: Tensor) -> str:
        name = self._new(tensor.dtype).name
        self.include([helper.make_node("Identity", [tensor.name], [name], name)])
        return name

    def _between_turns(self, dims: Dims) -> Dims:
        """A loop's state may change its number of rows."""
        return dims if self.static or not dims else (None, *dims[1:])


def _declared(tensor: Tensor, shape: Axes | None = None) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_value_info(
        tensor.name, element, tensor.dims if shape is None else shape
    )
