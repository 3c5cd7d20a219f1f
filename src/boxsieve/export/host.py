"""A user's ONNX model: reading it, trying it, and joining a graph to its end."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, external_data_helper, helper, version_converter

from boxsieve.errors import InputError
from boxsieve.export.graph import OLDEST_OPSET, OPSET, names_in, nested_graphs
from boxsieve.export.head import Tail
from boxsieve.export.runtime import METADATA_KEY
from boxsieve.export.writing import Port, fed_ports

LARGEST_MODEL = 2**31 - 2**24  # what one ONNX file can hold, less room for the recipe

_STANDARD = ("", "ai.onnx")
_USUAL_SIDE = 640


class Host:
    """A model that a recipe is to be appended to.

    Attributes:
        files: The model's file, and those that hold its weights.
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

    def class_names(self) -> dict[int, str]:
        """From the metadata ``names``, which YOLO exporters write as a Python literal."""
        for entry in self.model.metadata_props:
            if entry.key == "names":
                with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                    names = ast.literal_eval(entry.value)
                    pairs = enumerate(names) if isinstance(names, list) else dict(names).items()
                    return {int(label): str(name) for label, name in pairs}
        return {}

    def picture_input(self) -> tuple[Port, tuple[int, int]]:
        """The input that takes the pictures, and its axes of height and width."""
        for port in self.inputs:
            if len(port.shape) in (3, 4):
                last = len(port.shape) - 1
                channels_last = port.shape[-1] in (1, 3, 4) and port.shape[-3] not in (1, 3, 4)
                return port, (last - 2, last - 1) if channels_last else (last - 1, last)
        raise InputError(f"{self.path}: none of its inputs is a picture: {listed(self.inputs)}")

    def sample_feeds(self, size: Sequence[int] | None) -> dict[str, Any]:
        """A dim, noisy picture, and ones for any other input."""
        picture, axes = self.picture_input()
        free = dict(zip(axes, size or (_USUAL_SIDE,) * 2, strict=True))
        free[len(picture.shape) - 3 if axes[1] == len(picture.shape) - 1 else axes[1] + 1] = 3
        feeds = {}
        for port in self.inputs:
            if port.dtype in ("other", "object"):
                raise InputError(f"{self.path}: its input {port.name} is not a tensor of numbers")
            lengths = free if port is picture else {}
            shape = [
                n if isinstance(n, int) else lengths.get(i, 1) for i, n in enumerate(port.shape)
            ]
            feeds[port.name] = np.ones(shape, port.dtype)
        noise = np.random.default_rng(0).random(feeds[picture.name].shape)
        brightest = 1 if picture.dtype.startswith("float") else 127
        return feeds | {picture.name: (noise * brightest).astype(picture.dtype)}

    def modern(self) -> tuple[onnx.ModelProto, int]:
        """A copy whose opset has what a recipe needs, and that opset."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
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
        for source, name in zip(raw_outputs, tail.raw, strict=True):
            graph.node.append(helper.make_node("Cast", [source], [name], to=TensorProto.FLOAT))
        if size := tail.input_size:
            picture, axes = self.picture_input()
            shape, wanted = f"{size}_shape", f"{size}_axes"
            graph.initializer.append(helper.make_tensor(wanted, TensorProto.INT64, [2], axes))
            graph.node.append(helper.make_node("Shape", [picture.name], [shape]))
            graph.node.append(helper.make_node("Gather", [shape, wanted], [size]))
        graph.node.extend(after.node)
        graph.initializer.extend(after.initializer)
        graph.input.extend(each for each in after.input if each.name not in (*tail.raw, size))
        _keep(
            graph.output, [*after.output, *(o for o in graph.output if o.name not in raw_outputs)]
        )

    def names(self) -> set[str]:
        return names_in(self.model.graph)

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


def listed(ports: Sequence[Port]) -> str:
    return ", ".join(f"{port.name} ({', '.join(map(str, port.shape))})" for port in ports) or "none"


def _keep(field: Any, items: Sequence[onnx.ValueInfoProto]) -> None:
    copies = [onnx.ValueInfoProto.FromString(each.SerializeToString()) for each in items]
    del field[:]
    field.extend(copies)
