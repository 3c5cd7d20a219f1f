"""Masks from prototypes and coefficients."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from boxsieve import _core
from boxsieve.boxes.arrays import plain, to_numpy
from boxsieve.boxes.masks import Masks
from boxsieve.errors import InputError
from boxsieve.heads.arrays import on_host


def masks_of(
    prototypes: Any,
    coefficients: Any,
    boxes: Any,
    letterbox: Sequence[float],
    form: Literal["dense", "rle"] = "dense",
    quantization: tuple[float, float] = (1, 0),
) -> Any:
    """One picture's masks. Only the pixels inside each box are computed.

    A pixel is inside where the weighted sum of the prototypes, interpolated to its centre, is
    above 0.

    Args:
        prototypes: ``(M, H, W)`` or ``(H, W, M)``, spanning the network's input.
        coefficients: ``(K, M)``.
        boxes: ``(K, 4)``, in the picture's pixels.
        letterbox: Where the picture lies in the input, from ``Preparation.letterbox``. If it has
            no picture's size, the masks are in the input's pixels.
        form: ``"dense"`` gives ``(K, height, width)`` flags, and ``"rle"`` gives ``Masks``.
        quantization: The scale and the zero point of integer prototypes.
    """
    planes = on_host(prototypes)
    weights = plain(to_numpy(coefficients, "coefficients"), np.float32)
    boxes = plain(to_numpy(boxes, "boxes"), np.float32)
    if planes.ndim == 3 and weights.shape[1:] != planes.shape[:1]:
        planes = planes.transpose(2, 0, 1)
    if planes.ndim != 3 or boxes.shape[1:] != (4,) or weights.shape != (len(boxes), len(planes)):
        raise InputError(
            "masks need prototypes (M, H, W), coefficients (K, M) and boxes (K, 4), not "
            f"{tuple(prototypes.shape)}, {weights.shape} and {boxes.shape}"
        )
    if not letterbox[-1]:
        letterbox = (*letterbox[:2], *letterbox[:2], 0, 0, *letterbox[:2])
    if letterbox[-2] * letterbox[-1] >= 2**32:
        raise InputError(f"a mask has under 2^32 pixels, not {letterbox[-2]:g} × {letterbox[-1]:g}")
    pixels = np.zeros((len(boxes), *map(int, letterbox[-2:])), bool) if form == "dense" else None
    try:
        painted = _core.paint_masks(planes[None], quantization, weights, boxes, letterbox, pixels)
    except ValueError as error:
        raise InputError(str(error)) from None
    return painted if form == "dense" else Masks(*painted)
