"""Reads and writes ONNX's own records of graphs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx
from onnx import defs, helper, numpy_helper, shape_inference

# A tensor's shape, with None for what only a run will tell.
Dims = tuple[int | None, ...] | None


@dataclass
class Body:
    """What a graph, or the body of a loop, holds so far."""

    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: dict[tuple[Any, ...], onnx.TensorProto] = field(default_factory=dict)
    declared: list[onnx.ValueInfoProto] = field(default_factory=list)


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


def finished(
    body: Body,
    name: str,
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[onnx.ValueInfoProto],
) -> onnx.GraphProto:
    """The graph, without the nodes that no output depends on."""
    needed, nodes = {output.name for output in outputs}, []
    for node in reversed(body.nodes):
        if needed.intersection(node.output):
            nodes.append(node)
            inner = [each for graph in _graphs_in(node) for each in graph.node]
            needed.update(name for each in (node, *inner) for name in each.input if name)
    constants = [each for each in body.constants.values() if each.name in needed]
    inside = {name for node in nodes for name in node.output} - {each.name for each in outputs}
    declared = [each for each in body.declared if each.name in inside]
    return helper.make_graph(nodes[::-1], name, inputs, outputs, constants, value_info=declared)


def model_of(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", opset)]
    oldest_format = helper.find_min_ir_version_for(opsets)
    return helper.make_model(
        graph, opset_imports=opsets, ir_version=oldest_format, producer_name="boxsieve"
    )


def output_dims(
    node: onnx.NodeProto,
    opset: int,
    inputs: Sequence[onnx.ValueInfoProto],
    constants: Mapping[str, Any],
) -> list[Dims]:
    found = shape_inference.infer_node_outputs(
        defs.get_schema(node.op_type, opset),
        node,
        {each.name: each.type for each in inputs},
        {name: numpy_helper.from_array(value) for name, value in constants.items()},
        opset_imports=[helper.make_opsetid("", opset)],
    )
    types = [found.get(name, onnx.TypeProto()).tensor_type for name in node.output]
    return [
        tuple(axis.dim_value if axis.HasField("dim_value") else None for axis in each.shape.dim)
        if each.HasField("shape")
        else None
        for each in types
    ]
