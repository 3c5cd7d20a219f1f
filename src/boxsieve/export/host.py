"""A user's ONNX model: reading it, trying it, joining a graph to its end, and taking that off."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, external_data_helper, helper, version_converter

from boxsieve.errors import InputError
from boxsieve.export.graph import OLDEST_OPSET, OPSET
from boxsieve.export.protos import nested_graphs
from boxsieve.export.runtime import METADATA_KEY, Session
from boxsieve.export.tail import Tail
from boxsieve.export.writing import fed_ports, port_of
from boxsieve.heads import Layout, Port, layout_of_model
from boxsieve.heads.metadata import listed, picture_input

NETWORK_INPUT = "network_input"  # of our own detector, inside its export
LARGEST_MODEL = 2**31 - 2**24  # what one ONNX file can hold, less room for the recipe

_STANDARD = ("", "ai.onnx")
_USUAL_SIDE = 640


class Host:
    """A model that a recipe is to be appended to.

    Attributes:
        files: The model's file, and those that hold its weights.
        batch: The number of pictures that it takes, or the name of that axis.
        sides: Likewise, their height and width.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._check_size([path])
        try:
            self.model = onnx.load(path, format="protobuf", load_external_data=False)
        except DecodeError:
            self.model = onnx.ModelProto()
        if not self.model.graph.output:
            raise InputError(f"{path}: this is damaged, or not an ONNX model")
        if any(entry.key == METADATA_KEY for entry in self.model.metadata_props):
            raise InputError(f"{path}: it has a recipe already; start from the model without one")
        self.files = [path, *self._weight_files()]
        self._check_size(self.files)
        try:
            onnx.load_external_data_for_model(self.model, str(path.parent))
        except (onnx.checker.ValidationError, ValueError) as error:
            raise InputError(f"{path}: its external weights can't be read: {error}") from None
        self.inputs = fed_ports(self.model.graph)
        try:
            self._picture, self._axes = picture_input(self.inputs)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        self.batch = self._picture.shape[0] if len(self._picture.shape) == 4 else 1
        self.sides = [self._picture.shape[axis] for axis in self._axes]

    def layout(self, layout: Any, names: Any, **overrides: Any) -> Layout:
        """The arguments are those of ``layout_of_model``."""
        metadata = {entry.key: entry.value for entry in self.model.metadata_props}
        outputs = [*map(port_of, self.model.graph.output)]
        try:
            return layout_of_model(metadata, self.inputs, outputs, layout, names, **overrides)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None

    def tried(self, size: Sequence[int] | None) -> tuple[dict[str, Any], tuple[int, int], Any]:
        """Run it once. Gives the inputs, their height and width, and the outputs."""
        feeds, session = self._sample_feeds(size), Session(self.model, self.path)
        height, width = (feeds[self._picture.name].shape[axis] for axis in self._axes)
        try:
            return feeds, (height, width), session(feeds)
        except InputError as error:
            given = listed([Port(name, "", each.shape) for name, each in feeds.items()])
            raise InputError(
                f"{error}. It was given {given}; does it need another input size?"
            ) from None

    def _sample_feeds(self, size: Sequence[int] | None) -> dict[str, Any]:
        """A dim, noisy picture, and ones for any other input."""
        picture, axes = self._picture, self._axes
        free = dict(zip(axes, size or (_USUAL_SIDE,) * 2, strict=True))
        free[len(picture.shape) - 3 if axes[1] == len(picture.shape) - 1 else axes[1] + 1] = 3
        feeds = {}
        for port in self.inputs:
            if port.dtype in ("other", "object"):
                raise InputError(f"{self.path}: its input {port.name} is not a tensor of numbers")
            is_mask = len(port.shape) == 3  # of the picture's pixels, as DETR takes
            lengths = (
                free if port is picture else {1: free[axes[0]], 2: free[axes[1]]} if is_mask else {}
            )
            shape = [
                n if isinstance(n, int) else lengths.get(i, 1) for i, n in enumerate(port.shape)
            ]
            feeds[port.name] = np.ones(shape, port.dtype)
        noise = np.random.default_rng(0).random(feeds[picture.name].shape)
        brightest = 1 if picture.dtype.startswith("float") else 127
        return feeds | {picture.name: (noise * brightest).astype(picture.dtype)}

    def modern(self, feeds: Mapping[str, Any] | None = None) -> tuple[onnx.ModelProto, int]:
        """A copy whose opset has what a recipe needs, and that opset. ``feeds`` fix its shapes."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for each in model.graph.input:
            shape = feeds[each.name].shape if feeds and each.name in feeds else ()
            for axis, length in zip(each.type.tensor_type.shape.dim, shape, strict=False):
                axis.dim_value = length
        versions = [each.version for each in model.opset_import if each.domain in _STANDARD]
        if not versions:
            model.opset_import.append(helper.make_opsetid("", OPSET))
        opset = max(versions, default=OPSET)
        if opset < OLDEST_OPSET:
            try:
                model, opset = version_converter.convert_version(model, OLDEST_OPSET), OLDEST_OPSET
            except (
                RuntimeError,
                version_converter.ConvertError,
                onnx.shape_inference.InferenceError,
            ) as error:
                raise InputError(
                    f"{self.path}: its opset {opset} can't be converted to {OLDEST_OPSET}, which a "
                    f"recipe needs; export the model again with that or a later one ({error})"
                ) from None
        if model.ir_version < 4:  # until then, weights had to be inputs as well
            fed = {port.name for port in self.inputs}
            _keep(model.graph.input, [each for each in model.graph.input if each.name in fed])
        oldest_format = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
        model.ir_version = max(model.ir_version, oldest_format)
        return model, opset

    def join(self, model: onnx.ModelProto, tail: Tail, raw_outputs: Sequence[str]) -> None:
        """Put the tail in place of these outputs of ``model``, which is ``modern()``'s copy."""
        graph, after = model.graph, tail.model.graph
        types = {each.name: each.type.tensor_type.elem_type for each in after.input}
        for source, name in zip(raw_outputs, tail.raw, strict=True):
            graph.node.append(helper.make_node("Cast", [source], [name], to=types[name]))
        if size := tail.input_size:
            shape, wanted = f"{size}_shape", f"{size}_axes"
            graph.initializer.append(helper.make_tensor(wanted, TensorProto.INT64, [2], self._axes))
            graph.node.append(helper.make_node("Shape", [self._picture.name], [shape]))
            graph.node.append(helper.make_node("Gather", [shape, wanted], [size]))
        graph.value_info.extend(after.value_info)
        graph.node.extend(after.node)
        graph.initializer.extend(after.initializer)
        graph.input.extend(each for each in after.input if each.name not in (*tail.raw, size))
        _keep(
            graph.output, [*after.output, *(o for o in graph.output if o.name not in raw_outputs)]
        )

    def _weight_files(self) -> list[Path]:
        tensors = []
        for graph in nested_graphs(self.model.graph):
            tensors += [*graph.initializer, *(a.t for node in graph.node for a in node.attribute)]
        external = filter(external_data_helper.uses_external_data, tensors)
        entries = (entry for tensor in external for entry in tensor.external_data)
        files = sorted({self.path.parent / e.value for e in entries if e.key == "location"})
        for file in files:
            if not file.is_file():
                raise InputError(f"{self.path}: its weights are in {file}, which is missing")
        return files

    def _check_size(self, files: Sequence[Path]) -> None:
        if (size := sum(file.stat().st_size for file in files)) > LARGEST_MODEL:
            raise InputError(
                f"{self.path}: at {size / 2**30:.1f} GiB it doesn't fit one ONNX file; "
                "export the recipe alone, and run it after the model"
            )


def bare_network(path: Path, output_names: Sequence[str]) -> onnx.ModelProto:
    """The part of an export that makes these tensors of a prepared picture."""
    model = onnx.load(path, format="protobuf", load_external_data=False)
    graph, needed, nodes = model.graph, set(output_names), []
    inner = [each for each in graph.value_info if each.name == NETWORK_INPUT]
    for node in reversed(graph.node):
        if needed.intersection(node.output) and not (inner and NETWORK_INPUT in node.output):
            nodes.append(node)
            bodies = [each for attribute in node.attribute for each in nested_graphs(attribute.g)]
            users = [node, *(each for body in bodies for each in body.node)]
            needed.update(name for each in users for name in each.input if name)
    _keep(graph.node, nodes[::-1])
    _keep(graph.input, [each for each in (*inner, *graph.input) if each.name in needed])
    _keep(graph.initializer, [each for each in graph.initializer if each.name in needed])
    _keep(graph.output, [*map(helper.make_empty_tensor_value_info, output_names)])
    del graph.value_info[:]
    return model


def _keep(field: Any, items: Sequence[Any]) -> None:
    copies = [type(each).FromString(each.SerializeToString()) for each in items]
    del field[:]
    field.extend(copies)
