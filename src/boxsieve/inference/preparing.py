"""A picture as a network's input."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxsieve.errors import InputError, require_extra
from boxsieve.heads.preparation import LONGEST_SIDE, Preparation
from boxsieve.inference.runner import Pixels

_PLAIN = {"mean": (0.0, 0.0, 0.0), "deviation": (1.0, 1.0, 1.0)}
# The usual ways to turn bytes into a network's numbers, as fields of a Preparation.
PIXEL_VALUES: dict[str, dict[str, Any]] = {
    "0-1": {"scale": 1 / 255, **_PLAIN},
    "0-255": {"scale": 1.0, **_PLAIN},
    "imagenet": {
        "scale": 1 / 255,
        "mean": (0.485, 0.456, 0.406),
        "deviation": (0.229, 0.224, 0.225),
    },
}


def pixel_values_of(preparation: Preparation) -> str:
    """Its key in ``PIXEL_VALUES``, if it has one."""
    for name, fields in PIXEL_VALUES.items():
        if all(np.allclose(getattr(preparation, key), value) for key, value in fields.items()):
            return name
    return ""


def network_input(pixels: Pixels, preparation: Preparation) -> NDArray[Any]:
    """Resize, pad and scale an RGB or grey picture. The result has no batch axis."""
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((), (3,)):
        raise InputError(
            f"a model takes RGB bytes of (height, width, 3), not {pixels.dtype} of {pixels.shape}"
        )
    box = preparation.letterbox(*pixels.shape[:2])
    if box.input_height * box.input_width > LONGEST_SIDE**2:
        raise InputError(
            f"a picture of {box.width} × {box.height} would make an input over the limit of "
            f"{LONGEST_SIDE**2:,} pixels; give --tile, or a smaller --scale or --size"
        )
    resized = _resized(pixels, (box.resized_width, box.resized_height), preparation.antialias)
    if preparation.channels == "grey":
        resized = np.asarray(Image.fromarray(resized).convert("L"))
    planes = np.atleast_3d(resized).transpose(2, 0, 1)
    depth = 1 if preparation.channels == "grey" else 3
    padded = np.full((depth, box.input_height, box.input_width), preparation.fill, np.uint8)
    padded[:, box.top :, box.left :][:, : box.resized_height, : box.resized_width] = (
        planes[::-1] if preparation.channels == "bgr" else planes
    )
    deviation = np.reshape(preparation.deviation, (-1, 1, 1))[:depth]
    offset = np.reshape(preparation.mean, (-1, 1, 1))[:depth] / deviation
    values = padded.astype(np.float32)
    values *= np.float32(preparation.scale / deviation)
    if offset.any():
        values -= np.float32(offset)
    if "int" in (dtype := str(preparation.dtype)):
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.ascontiguousarray(
        values.transpose(1, 2, 0) if preparation.channels_last else values, dtype
    )


def _resized(pixels: Pixels, size: tuple[int, int], antialias: bool) -> Pixels:
    """With the filter that the model's own code has, as small objects look different in another."""
    if size == pixels.shape[1::-1]:
        return pixels
    if antialias:
        return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR))
    return _opencv().resize(pixels, size)


@cache
def _opencv() -> Any:
    require_extra("onnx", "cv2")
    return import_module("cv2")
