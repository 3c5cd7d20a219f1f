"""Collects nodes into an ONNX graph, with loops written as Python functions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from boxsieve.export.tensor import Tensor, concat

OPSET = 18
OLDEST_OPSET = 13

Shape = Sequence[int | str]


@dataclass
class _Scope:
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: dict[tuple[Any, ...], onnx.TensorProto] = field(default_factory=dict)


class Graph:
    """A graph under construction.

    Args:
        opset: The version of the standard operators, from ``OLDEST_OPSET`` on.
        taken: Names to avoid, because another graph that this one will join has them.
    """

    def __init__(self, opset: int = OPSET, taken: Iterable[str] = ()) -> None:
        self.opset = opset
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

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> Tensor:
        tensor = Tensor(self, self.free_name(name), dtype)
        self._inputs.append(_declared(tensor, shape))
        return tensor

    def output(self, name: str, tensor: Tensor, shape: Shape) -> None:
        named = Tensor(self, self.free_name(name), tensor.dtype)
        self.include([helper.make_node("Identity", [tensor.name], [named.name])])
        self._outputs.append(_declared(named, shape))

    def include(self, nodes: Iterable[onnx.NodeProto]) -> None:
        self._scopes[-1].nodes.extend(nodes)

    def constant(self, value: Any, dtype: DTypeLike = np.int64) -> Tensor:
        with np.errstate(over="ignore"):  # a threshold beyond float32 is infinite, as in the core
            array = np.asarray(value, dtype)
        known = self._scopes[-1].constants
        key = array.dtype, array.shape, array.tobytes()
        if key not in known:
            known[key] = numpy_helper.from_array(array, self._new(dtype).name)
        return Tensor(self, known[key].name, dtype)

    def nothing(self, dtype: DTypeLike, *widths: int) -> Tensor:
        """A tensor without rows, to append to."""
        return self.constant(np.zeros((0, *widths)), dtype)

    def node(
        self, kind: str, inputs: Sequence[Any], types: Sequence[DTypeLike], **attributes: Any
    ) -> list[Tensor]:
        """Add a node with an output of each type. Plain inputs are integers; None omits one."""
        names = [
            "" if each is None else (each if isinstance(each, Tensor) else self.constant(each)).name
            for each in inputs
        ]
        outputs = [self._new(dtype) for dtype in types]
        # ONNX Runtime 1.18 fails when it fuses nodes that have no names.
        attributes.setdefault("name", outputs[0].name)
        self.include([helper.make_node(kind, names, [each.name for each in outputs], **attributes)])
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
        faults = (~sound).reshape(-1).nonzero().count().reshape()
        zero = self.op("Gather", value.like([0]), faults, name=self.free_name(complaint))
        return value + zero

    def loop(
        self,
        body: Callable[..., Sequence[Tensor]],
        state: Sequence[Tensor],
        *,
        times: Tensor | None = None,
        as_long_as: Callable[..., Tensor] | None = None,
    ) -> list[Tensor]:
        """Repeat ``state = body(turn, *state)``, ``times`` times or ``as_long_as(*state)``."""
        starts = as_long_as(*state).reshape() if as_long_as else self.constant(True, bool)
        self._scopes.append(_Scope())
        turn, running = self._new(np.int64), self._new(bool)
        before = [self._new(each.dtype) for each in state]
        after = body(turn, *before)
        goes_on = as_long_as(*after).reshape() if as_long_as else running
        results = [each.op("Identity") for each in (goes_on, *after)]
        graph = _finished(
            self._scopes.pop(),
            "body",
            [_declared(turn, ()), _declared(running, ()), *map(_declared, before)],
            [_declared(results[0], ()), *map(_declared, results[1:])],
        )
        inputs = [None if times is None else times.reshape(), starts, *state]
        return self.node("Loop", inputs, [each.dtype for each in state], body=graph)

    def gather_turns(
        self, times: Tensor, body: Callable[[Tensor], Sequence[Tensor]], empty: Sequence[Tensor]
    ) -> list[Tensor]:
        """The rows that ``body(turn)`` gives in all turns, appended to ``empty``."""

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

    def _new(self, dtype: DTypeLike) -> Tensor:
        return Tensor(self, self.free_name(f"boxsieve_{next(self._numbers)}"), dtype)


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
    return helper.make_tensor_value_info(tensor.name, element, shape)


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
    return helper.make_graph(nodes[::-1], name, inputs, outputs, constants)
