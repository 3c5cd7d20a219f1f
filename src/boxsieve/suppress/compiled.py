"""The NMS functions as torch operators, for torch.compile, torch.export and TorchScript.

An operator has its function's name and arguments. Thresholds travel as tensors, so that one that
changes needs no new graph.
"""

import inspect
import linecache
import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from boxsieve.suppress.anisotropic import anisotropic_nms
from boxsieve.suppress.diou import diou_nms
from boxsieve.suppress.hard import batched_nms, nms
from boxsieve.suppress.hybrid import hybrid_nms
from boxsieve.suppress.matrix import matrix_nms
from boxsieve.suppress.settings import ClassGroupsLike, PerClassLike
from boxsieve.suppress.soft import soft_nms
from boxsieve.suppress.tracing import TRACED

_LIBRARY = torch.library.Library("boxsieve", "FRAGMENT")


def _number(value: float) -> Tensor:
    """A product, because torch.compile would fix the value if it made a tensor of it."""
    return torch.ones([], dtype=torch.float64, device="cpu") * value


def _optional_number(value: float | None) -> Tensor | None:
    return None if value is None else _number(value)


def _packed_setting(setting: Any) -> Tensor | None:
    """A mapping becomes rows of class id and number, with NaN for "default"."""
    if isinstance(setting, (int, float)):
        return _number(setting)
    if isinstance(setting, Mapping):
        setting = [[math.nan if key == "default" else int(key), setting[key]] for key in setting]
    return None if setting is None else torch.as_tensor(setting, dtype=torch.float64, device="cpu")


def _unpacked_setting(setting: Tensor) -> Any:
    if setting.ndim < 2:
        return setting.tolist()
    return {"default" if math.isnan(key) else int(key): value for key, value in setting.tolist()}


def _packed_array(values: Any) -> Tensor | None:
    """Through NumPy, which keeps a list's numbers in float64 as the functions do."""
    is_packed = values is None or isinstance(values, Tensor)
    return values if is_packed else torch.as_tensor(np.asarray(values))


def _packed_count(count: Any) -> Any:
    return int(count) if isinstance(count, (np.ndarray, np.integer)) else count


def _packed_groups(groups: list[list[int]] | None) -> str | None:
    if groups is None:
        return None
    return ";".join([" ".join([str(label) for label in group]) for group in groups])


def _unpacked_groups(groups: str) -> list[list[int]]:
    return [[int(label) for label in group.split()] for group in groups.split(";") if group]


class _Kind(NamedTuple):
    """How one kind of argument gets into an operator, from Python and TorchScript, and out."""

    schema: str
    script_type: str
    script_packer: str = ""
    pack: Callable[[Any], Any] = lambda value: value
    unpack: Callable[[Any], Any] = lambda value: value


_SETTING = _packed_setting, _unpacked_setting
_KINDS: dict[Any, _Kind] = {
    PerClassLike: _Kind("Tensor", "float", "_number", *_SETTING),
    PerClassLike | None: _Kind("Tensor?", "float | None", "_optional_number", *_SETTING),
    ClassGroupsLike: _Kind(
        "str?", "list[list[int]] | None", "_packed_groups", _packed_groups, _unpacked_groups
    ),
    int | None: _Kind("int?", "int | None", pack=_packed_count),
    bool: _Kind("bool", "bool"),
}


def _kind_of(parameter: inspect.Parameter) -> _Kind:
    if isinstance(parameter.default, str):
        return _Kind("str", "str")
    array = ("Tensor?", "Tensor | None") if parameter.default is None else ("Tensor", "Tensor")
    return _KINDS.get(parameter.annotation, _Kind(*array, pack=_packed_array))


class Operator:
    """Defines one function's operator, and the ways into it."""

    def __init__(self, function: Callable[..., Any], *, gives_scores: bool = False) -> None:
        self.function, self.name, self.gives_scores = function, function.__name__, gives_scores
        self.parameters = dict(inspect.signature(function).parameters)
        self.kinds = {name: _kind_of(each) for name, each in self.parameters.items()}
        self._define()

    def _define(self) -> None:
        arguments = ", ".join(f"{kind.schema} {name}" for name, kind in self.kinds.items())
        results = "(Tensor, Tensor)" if self.gives_scores else "Tensor"
        _LIBRARY.define(f"{self.name}({arguments}) -> {results}")
        _LIBRARY.impl(self.name, self._run, "CompositeExplicitAutograd")
        _LIBRARY.impl(self.name, torch.library.fallthrough_kernel, "Autograd")
        torch.library.register_fake(f"boxsieve::{self.name}", self._fake, lib=_LIBRARY)
        operator = getattr(torch.ops.boxsieve, self.name)
        packers = [kind.pack for kind in self.kinds.values()]

        def traced(*given: Any) -> Any:
            return operator(*[pack(value) for pack, value in zip(packers, given, strict=True)])

        TRACED[self.name] = traced
        vars(self.function)["__prepare_scriptable__"] = cache(self._scriptable)

    @torch._disable_dynamo  # after a graph break, it would follow the function back to the operator
    def _run(self, *values: Any) -> Any:
        pairs = zip(self.kinds.items(), values, strict=True)
        found = self.function(
            **{name: None if value is None else kind.unpack(value) for (name, kind), value in pairs}
        )
        # Copies, because compiled code expects the alignment of torch's own memory.
        return tuple(each.clone() for each in found) if self.gives_scores else found.clone()

    def _fake(self, boxes: Tensor, scores: Tensor, *_: Any) -> Any:
        count = torch.library.get_ctx().new_dynamic_size()
        rows = boxes.new_empty(count, dtype=torch.int64)
        numbers = (scores,) if boxes.ndim == 3 else (boxes, scores)  # masks don't count
        narrow = all(each.is_floating_point() and each.itemsize <= 4 for each in numbers)
        dtype = torch.float32 if narrow else torch.float64
        return (rows, boxes.new_empty(count, dtype=dtype)) if self.gives_scores else rows

    def _scriptable(self) -> Callable[..., Any]:
        """TorchScript compiles source text, which must have its types and no keyword-only part."""
        declared = [
            f"{name}: {self.kinds[name].script_type}"
            + ("" if each.default is each.empty else f" = {each.default!r}")
            for name, each in self.parameters.items()
        ]
        passed = [f"{kind.script_packer}({name})" for name, kind in self.kinds.items()]
        lines = [
            f"def {self.name}({', '.join(declared)}):\n",
            f"    return torch.ops.boxsieve.{self.name}({', '.join(passed)})\n",
        ]
        path = f"<boxsieve.{self.name} for TorchScript>"
        linecache.cache[path] = (0, None, lines, path)
        names = dict(globals())
        exec(compile("".join(lines), path, "exec"), names)
        return names[self.name]


def _batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    return nms(boxes, scores, iou_threshold, labels=idxs)


HARD_NMS = Operator(nms)
Operator(diou_nms)
Operator(anisotropic_nms)
Operator(soft_nms, gives_scores=True)
Operator(hybrid_nms, gives_scores=True)
Operator(matrix_nms, gives_scores=True)
vars(batched_nms)["__prepare_scriptable__"] = lambda: _batched_nms
