"""Raw output as arrays that the core reads in place. A device sends only its candidates."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve import _core
from boxsieve.boxes.arrays import is_tensor, to_numpy
from boxsieve.boxes.transfer import fetched, to_device
from boxsieve.errors import InputError
from boxsieve.heads.layout import Layout, Span
from boxsieve.heads.outputs import chosen_outputs

_READ_IN_PLACE = frozenset(map(np.dtype, _core.NUMBERS))
_MARGIN = 0.999  # the core decides; a device's rounding must not


def layout_outputs(output: Any, layout: Layout) -> list[Any]:
    """The arrays or tensors that the layout reads, in its order."""
    if type(output) is np.ndarray and chosen_outputs(layout, {0: output.shape}):
        return [output]
    if isinstance(output, Mapping):
        given = {name: each for name, each in output.items() if hasattr(each, "ndim")}
    # Models return tuples, and nested lists are one array.
    elif isinstance(output, list | tuple) and (
        len(layout.outputs) > 1 or any(getattr(each, "ndim", 0) >= 3 for each in output)
    ):
        if len(output) > len(layout.outputs) == 1:
            raise InputError(
                f"the layout {layout.name!r} is {layout.shapes}; pass the first of the outputs"
            )
        given = dict(enumerate(output))
    else:
        given = {0: output}
    given = {key: each if is_tensor(each) else on_host(each) for key, each in given.items()}
    return [given[key] for key in chosen_outputs(layout, {k: v.shape for k, v in given.items()})]


def on_host(value: Any) -> NDArray[Any]:
    """In its own type and with its own strides, if the core reads that type."""
    if type(value) is np.ndarray and value.dtype in _READ_IN_PLACE:
        return value
    if is_tensor(value):
        value, torch = fetched(value), sys.modules["torch"]
        if value.dtype == torch.float16:
            return to_numpy(value.detach().view(torch.int16), "output").view(np.float16)
    array = to_numpy(value, "output")
    if array.dtype in _READ_IN_PLACE:
        return array
    return array.astype(np.float32 if array.dtype.kind == "f" and array.itemsize < 8 else float)


def is_on_device(value: Any) -> bool:
    return is_tensor(value) and not value.is_cpu


def likely_anchors(
    tables: Sequence[Any], layout: Layout, spans: Mapping[str, Span], threshold: float
) -> tuple[list[Any], NDArray[np.int64]]:
    """The tensors cut down to the anchors that the core must see, and those anchors' numbers.

    A picture with fewer than the others is padded with one that is no candidate.
    """
    rows = [
        each.detach()[..., None] if each.ndim == 2 else _turned(each.detach(), layout)
        for each in tables
    ]
    span = spans.get("objectness") or spans["classes"]
    scores = rows[span.output][..., span.start : span.stop]
    low, high = (each.float() for each in scores.aminmax(dim=2))
    if layout.quantization and not scores.is_floating_point():
        scale, zero_point = layout.quantization[span.output]
        low, high = (low - zero_point) * scale, (high - zero_point) * scale
    if layout.activation != "none":
        low, high = low.sigmoid(), high.sigmoid()
    quiet = fetched((low >= 0) & (high < min(threshold, 1) * _MARGIN)).numpy(force=True)
    quiet[:, -1] = False  # the last anchor shows whether boxes span the input
    loud = [picture.nonzero()[0] for picture in ~quiet]
    anchors = quiet.argmax(1)[:, None].repeat(max(map(len, loud)), 1)
    for padded, own in zip(anchors, loud, strict=True):
        padded[-len(own) :] = own
    places = to_device(anchors[..., None], low.device)
    cut = [each.gather(1, places.expand(-1, -1, each.shape[2])) for each in rows]
    return [_turned(each, layout) for each in cut], anchors


def _turned(table: Any, layout: Layout) -> Any:
    return table.transpose(1, 2) if layout.anchors_last else table
