"""How a picture is resized and padded for the network."""

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxsieve.errors import InputError

GREY = 114
MAX_INPUT_PIXELS = 8192 * 8192
_MULTIPLE = 32


class Sizing(msgspec.Struct, frozen=True, omit_defaults=True):
    """Either every picture is resized by ``scale``, or each so that its long side is ``long_side``.

    A fixed scale suits cut-outs, which say how large a target is but not how large a picture is.
    """

    scale: float | None = None
    long_side: int | None = None

    def __post_init__(self) -> None:
        if (self.scale is None) == (self.long_side is None):
            raise InputError("give either a scale or a size, not both")
        if self.scale is not None and not 0 < self.scale <= 8:
            raise InputError(f"the scale must be above 0 and at most 8, not {self.scale}")
        if self.long_side is not None and not _MULTIPLE <= self.long_side <= 8192:
            raise InputError(f"the size must be from 32 to 8192 pixels, not {self.long_side}")

    def factor(self, width: int, height: int) -> float:
        return self.long_side / max(width, height) if self.long_side else self.scale or 1.0

    def __str__(self) -> str:
        return f"to {self.long_side} pixels" if self.long_side else f"by {self.scale:g}"


def padded_length(length: float) -> int:
    return max(-(-round(length) // _MULTIPLE), 1) * _MULTIPLE


def letterbox(
    pixels: NDArray[np.uint8], sizing: Sizing
) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
    """Resize, then pad the right and the bottom to a multiple of 32.

    Returns:
        The network's input, and the four factors that take a box from the picture to it.
    """
    height, width = pixels.shape[:2]
    factor = sizing.factor(width, height)
    new_width, new_height = max(round(width * factor), 1), max(round(height * factor), 1)
    shape = (padded_length(new_height), padded_length(new_width))
    if shape[0] * shape[1] > MAX_INPUT_PIXELS:
        raise InputError(
            f"resized {sizing}, a picture of {width} × {height} is over the network's limit of "
            f"{MAX_INPUT_PIXELS:,} pixels; give a smaller --scale or --size"
        )
    padded = np.full((*shape, 3), GREY, np.uint8)
    resized = Image.fromarray(pixels).resize((new_width, new_height), Image.Resampling.BILINEAR)
    padded[:new_height, :new_width] = np.asarray(resized)
    return padded, np.array([new_width / width, new_height / height] * 2)
