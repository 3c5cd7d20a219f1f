"""Collects nodes into an ONNX graph, with loops written as Python functions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import defs, helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from boxsieve.export.tensor import Dims, Tensor, concat

OPSET = 18
OLDEST_OPSET = 13
_ENDLESS = 2**31 - 1

Shape = Sequence[int | str]


@dataclass
class _Scope:
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: dict[tuple[Any, ...], onnx.TensorProto] = field(default_factory=dict)
    declared: list[onnx.ValueInfoProto] = field(default_factory=list)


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
        self._scopes = [_Scope()]
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def free_name(self, wanted: str) -> str:
        name, suffixes = wanted, count(2)
        while name in self._taken:
            name = f"{wanted}_{next(suffixes)}"
        self._taken.add(name)
        return name

    def input(self, name: str, dtype: DTypeLike, shape: Shape, default: Any = None) -> Tensor:
        dims = tuple(None if isinstance(axis, str) else axis for axis in shape)
        tensor = Tensor(self, self.free_name(name), dtype, dims)
        self._inputs.append(_declared(tensor, shape))
        if default is not None:
            value = numpy_helper.from_array(np.asarray(default, dtype), tensor.name)
            self._scopes[0].constants[(tensor.name,)] = value
        return tensor

    def output(self, name: str, tensor: Tensor, shape: Shape) -> None:
        named = Tensor(self, self.free_name(name), tensor.dtype)
        self.include([helper.make_node("Identity", [tensor.name], [named.name])])
        self._outputs.append(_declared(named, shape))

    def include(self, nodes: Iterable[onnx.NodeProto]) -> None:
        self._scopes[-1].nodes.extend(nodes)

    def held_as(self, dtype: DTypeLike) -> DTypeLike:
        return np.float32 if self.static and dtype == np.float64 else dtype

    def constant(self, value: Any, dtype: DTypeLike = np.int64) -> Tensor:
        dtype = self.held_as(dtype)
        with np.errstate(over="ignore"):  # a threshold beyond float32 is infinite, as in the core
            array = np.asarray(value, dtype)
        known = self._scopes[-1].constants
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
        if kind != "Loop":
            for output, dims in zip(outputs, self._inferred(node, known), strict=True):
                output.dims = dims
        is_list = all(each.dims is not None and len(each.dims) < 2 for each in outputs)
        if self.static and is_list and all(each.value is not None for each in known):
            evaluator = ReferenceEvaluator(node, opsets={"": self.opset})
            values = evaluator.run(None, {each.name: each.value for each in known})
            return [self.constant(value, dtype) for value, dtype in zip(values, types, strict=True)]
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
        """
        running, *carried = state if while_first else (self.constant(True, bool), *state)
        dims = [self._between_turns(each.dims) for each in carried]
        self._scopes.append(_Scope())
        turn, flag = self._new(np.int64, ()), self._new(bool, ())
        before = [self._new(each.dtype, shape) for each, shape in zip(carried, dims, strict=True)]
        after = body(turn, *before) if while_first else (turn > -1, *body(turn, *before))
        results: list[Tensor] = []
        made = {name for node in self._scopes[-1].nodes for name in node.output}
        for each, shape in zip(after, [(), *dims], strict=True):
            name = each.name if each.name in made else self._copy(each)
            made.discard(name)
            results.append(Tensor(self, name, each.dtype, shape))
        inputs = list(map(_declared, (turn, flag, *before)))
        graph = _finished(self._scopes.pop(), "body", inputs, list(map(_declared, results)))
        limits = [_ENDLESS if times is None else times.reshape(), running]
        outputs = self.node("Loop", limits + carried, [each.dtype for each in carried], body=graph)
        for output, shape in zip(outputs, dims, strict=True):
            output.dims = shape
        self._scopes[-1].declared += map(_declared, outputs)
        return outputs

    def gather_turns(
        self, times: Tensor, body: Callable[[Tensor], Sequence[Tensor]], empty: Sequence[Tensor]
    ) -> list[Tensor]:
        """The rows that ``body(turn)`` gives in all turns, appended to ``empty``."""
        if times.value is not None and (self.static or times.value == 1):
            turns = [body(self.constant(turn)) for turn in range(times.value.item())]
            return [concat(list(parts)) for parts in zip(*turns, strict=True)]

        def append(turn: Tensor, *so_far: Tensor) -> list[Tensor]:
            return [concat([old, new]) for old, new in zip(so_far, body(turn), strict=True)]

        return self.loop(append, empty, times=times)

    def model(self) -> onnx.ModelProto:
        graph = _finished(self._scopes[0], "boxsieve", self._inputs, self._outputs)
        opsets = [helper.make_opsetid("", self.opset)]
        oldest_format = helper.find_min_ir_version_for(opsets)
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=oldest_format, producer_name="boxsieve"
        )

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

    def _inferred(self, node: onnx.NodeProto, inputs: Sequence[Tensor]) -> list[Dims]:
        found = shape_inference.infer_node_outputs(
            defs.get_schema(node.op_type, self.opset),
            node,
            {each.name: _declared(each).type for each in inputs},
            {t.name: numpy_helper.from_array(t.value) for t in inputs if t.value is not None},
            opset_imports=[helper.make_opsetid("", self.opset)],
        )
        types = [found.get(name, onnx.TypeProto()).tensor_type for name in node.output]
        return [
            tuple(axis.dim_value if axis.HasField("dim_value") else None for axis in each.shape.dim)
            if each.HasField("shape")
            else None
            for each in types
        ]


def nested_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """A graph, and the bodies and branches inside it."""
    yield graph
    for node in graph.node:
        yield from _graphs_in(node)


def names_in(graph: onnx.GraphProto) -> set[str]:
    """The names of all its tensors and nodes."""
    names: set[str] = set()
    for each in nested_graphs(graph):
        names.update(item.name for item in (*each.input, *each.initializer, *each.node))
        names.update(sparse.values.name for sparse in each.sparse_initializer)
        names.update(name for node in each.node for name in node.output)
    return names


def _graphs_in(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield from nested_graphs(attribute.g)


def _declared(tensor: Tensor, shape: Shape | None = None) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_value_info(
        tensor.name, element, tensor.dims if shape is None else shape
    )


def _finished(
    scope: _Scope,
    name: str,
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[onnx.ValueInfoProto],
) -> onnx.GraphProto:
    """The graph, without the nodes that no output depends on."""
    needed, nodes = {output.name for output in outputs}, []
    for node in reversed(scope.nodes):
        if needed.intersection(node.output):
            nodes.append(node)
            inner = [each for graph in _graphs_in(node) for each in graph.node]
            needed.update(name for each in (node, *inner) for name in each.input if name)
    constants = [each for each in scope.constants.values() if each.name in needed]
    inside = {name for node in nodes for name in node.output} - {each.name for each in outputs}
    declared = [each for each in scope.declared if each.name in inside]
    return helper.make_graph(nodes[::-1], name, inputs, outputs, constants, value_info=declared)
