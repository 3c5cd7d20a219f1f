"""Writes a checked model, and says what it takes and gives."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import helper

from boxsieve.export.check import Agreement
from boxsieve.heads import Port
from boxsieve.output import PathLike, whole_file


@dataclass(frozen=True)
class Exported:
    """A file that was written.

    Attributes:
        path: Where it is.
        inputs: What it takes.
        outputs: What it gives.
        agreement: How it compared with the native result before it was written.
    """

    path: Path
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    agreement: Agreement


def write_model(
    model: onnx.ModelProto, path: PathLike, agreement: Agreement, inputs: Iterable[PathLike | None]
) -> Exported:
    with whole_file(path, inputs) as temporary:
        temporary.write_bytes(model.SerializeToString())
    outputs = tuple(map(port_of, model.graph.output))
    return Exported(Path(path), tuple(fed_ports(model.graph)), outputs, agreement)


def fed_ports(graph: onnx.GraphProto) -> list[Port]:
    """The inputs, without the weights that old exporters list among them."""
    weights = {each.name for each in graph.initializer}
    return [port_of(each) for each in graph.input if each.name not in weights]


def port_of(value: onnx.ValueInfoProto) -> Port:
    tensor = value.type.tensor_type
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type).name if tensor.elem_type else "other"
    axes = tensor.shape.dim
    shape = tuple(axis.dim_value if axis.dim_value > 0 else axis.dim_param or "?" for axis in axes)
    return Port(value.name, dtype, shape)
