"""Exported files in ONNX Runtime, and the description that each carries."""

import ctypes
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import onnxruntime

from boxsieve.backends.options import chosen_threads
from boxsieve.errors import InputError
from boxsieve.heads import Port
from boxsieve.recipe import Recipe

if TYPE_CHECKING:
    import onnx

FORMAT_VERSION = 1
METADATA_KEY = "boxsieve"
CARD_KEY = "boxsieve_card"  # of a trained network that has a recipe appended

_SILENT = 4  # errors are raised, and needn't be logged as well
_GPU, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"

_live: WeakSet[Any] = WeakSet()


def _keep_inherited() -> None:
    """To free a session, a forked child would wait for ever for its parent's threads."""
    for session in _live:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_inherited)


class Session:
    """A model that is ready to run. The runtime's errors come as ``InputError``.

    Args:
        model: The model, or its file.
        name: What errors call it.
        device: ``"cpu"``, ``"cuda"``, or ``"auto"`` for a GPU where the runtime has one.
    """

    def __init__(
        self, model: "onnx.ModelProto | Path | bytes", name: object, device: str = "cpu"
    ) -> None:
        self._name = name
        has_gpu = _GPU in onnxruntime.get_available_providers()
        if device == "cuda" and not has_gpu:
            raise InputError("this ONNX Runtime can't use a CUDA GPU; use --device cpu")
        providers = [_GPU, _CPU] if has_gpu and device != "cpu" else [_CPU]
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _SILENT
        options.intra_op_num_threads = chosen_threads() or 0  # 0 leaves it to the runtime
        # Threads that spin between a recipe's many small nodes slow a busy machine down.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        model = model if isinstance(model, Path | bytes) else model.SerializeToString()
        self._arguments = model.absolute() if isinstance(model, Path) else model, name, device
        source = str(model) if isinstance(model, Path) else model
        try:
            self._session = onnxruntime.InferenceSession(source, options, providers=providers)
        except Exception as error:  # the runtime's errors share no other base
            raise InputError(f"{name}: ONNX Runtime can't load it: {_reason(error)}") from None
        _live.add(self._session)
        self.input_ports = list(map(_port, self._session.get_inputs()))
        self.output_ports = list(map(_port, self._session.get_outputs()))
        self.inputs = [each.name for each in self._session.get_inputs()]
        self._optional = [each.name for each in self._session.get_overridable_initializers()]
        self.outputs = [each.name for each in self._session.get_outputs()]

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process loads the model anew."""
        return Session, self._arguments

    def __call__(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """All outputs by name. Feeds that the model has no input for are left out."""
        wanted = {name: feeds[name] for name in self.inputs}
        wanted |= {name: feeds[name] for name in self._optional if name in feeds}
        try:
            return dict(zip(self.outputs, self._session.run(None, wanted), strict=True))
        except Exception as error:
            raise InputError(f"{self._name}: ONNX Runtime failed: {_reason(error)}") from None

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self._session.get_modelmeta().custom_metadata_map)


def describe(model: "onnx.ModelProto", kind: str, recipe: Recipe, /, **details: Any) -> None:
    """Record in the model what it is."""
    document = {"version": FORMAT_VERSION, "kind": kind, "recipe": recipe.to_dict(), **details}
    model.metadata_props.add(key=METADATA_KEY, value=json.dumps(document))


def description_of(session: Session, path: Path) -> dict[str, Any]:
    """What ``describe`` recorded, with the recipe as a ``Recipe``; empty if there is none."""
    if (text := session.metadata.get(METADATA_KEY)) is None:
        return {}
    try:
        document = json.loads(text)
        if document["version"] <= FORMAT_VERSION:
            return dict(document, recipe=Recipe.from_dict(document["recipe"]))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: its boxsieve metadata is damaged: {error}") from None
    raise InputError(f"{path}: format version {document['version']} needs a newer boxsieve")


def _port(argument: Any) -> Port:
    kind = argument.type.removeprefix("tensor(").removesuffix(")")
    dtype = "other" if "(" in kind else {"float": "float32", "double": "float64"}.get(kind, kind)
    return Port(argument.name, dtype, tuple("?" if n is None else n for n in argument.shape))


def _reason(error: Exception) -> str:
    return " ".join(str(error).split(" : ", 3)[-1].split())
