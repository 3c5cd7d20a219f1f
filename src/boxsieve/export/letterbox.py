"""Where a picture lies in the network's input: ``letterbox`` of csrc/head.hpp as a graph."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from boxsieve.export.functions import where
from boxsieve.export.graph import Tensor
from boxsieve.heads import Preparation


@dataclass(frozen=True)
class Letterbox:
    """Each is a float64 height and width. Without a picture, there is only the input."""

    input_size: Tensor | None
    size: Tensor | None = None
    resized: Tensor | None = None
    pads: Tensor | None = None

    def in_picture(self, points: Tensor, fractions: bool, *, sides: bool = False) -> Tensor:
        """From the network's units. The last axis is x and y; ``sides`` are only scaled."""
        if fractions and self.input_size is not None:
            points = points * _as_xy(self.input_size)
        if self.pads is not None and not sides:
            points = points - _as_xy(self.pads)
        if self.resized is None or self.size is None:
            return points
        return points / _as_xy(self.resized / self.size)

    @property
    def corner(self) -> Tensor | None:
        """The picture's bottom right one."""
        return None if self.size is None else _as_xy(self.size)

    def clipped(self, points: Tensor) -> Tensor:
        return points if (corner := self.corner) is None else points.clip(0, corner)


def letterbox(preparation: Preparation, size: Tensor, input_size: Tensor | None) -> Letterbox:
    """``input_size`` is needed if the preparation has a size, and takes its place."""
    size = size.to(np.float64)
    if preparation.size is None:
        resized = _resized_freely(preparation, size)
        if input_size is None:
            input_size = (resized / preparation.multiple).op("Ceil") * preparation.multiple
    else:
        assert input_size is not None
        resized = _scaled(preparation, size, (input_size / size).min(0))
    if preparation.padding == "stretch":
        return Letterbox(input_size, size, input_size)
    is_centred = preparation.padding == "centre"
    pads = ((input_size - resized) * 0.5).op("Floor") if is_centred else None
    return Letterbox(input_size, size, resized, pads)


def _resized_freely(preparation: Preparation, size: Tensor) -> Tensor:
    long_side, short_side, zoom = preparation.long_side, preparation.short_side, preparation.zoom
    # Reduced last, as OpenVINO swaps a constant and a scalar that it is divided by.
    limits = [
        *([(short_side / size).max(0)] if short_side else []),
        *([(long_side / size).min(0)] if long_side else []),
        *([size.like(zoom)] if zoom else []),
    ]
    factor = reduce(Tensor.at_most, limits) if limits else size.like(1)
    resized = _scaled(preparation, size, factor)
    if not short_side:
        return resized
    whole = size.to(np.int64)
    rounded_down = (whole * short_side // whole.min(0)).at_least(1).to(np.float64)
    by_short_side = (factor if preparation.scale_up else factor.at_most(1)).equals(limits[0])
    return where(by_short_side, rounded_down, resized)


def _scaled(preparation: Preparation, size: Tensor, factor: Tensor) -> Tensor:
    return (size * (factor if preparation.scale_up else factor.at_most(1))).op("Round").at_least(1)


def _as_xy(size: Tensor) -> Tensor:
    return size[[1, 0]].to(np.float32)
