"""Pillow's bilinear filter, to the last bit.

The Resize operator comes within one grey level, which already moves a network's scores.
"""

import numpy as np

from boxsieve.export.functions import concat
from boxsieve.export.graph import Tensor

_ONE = 1 << 22  # Pillow's weights are fixed-point numbers


def resized(image: Tensor, size: Tensor) -> Tensor:
    """An ``(H, W, 3)`` picture of bytes at this height and width: across first, then down."""
    height, width = size.split(2, 0)
    by_column = image.reshape(0, -1).transposed().op("Reshape", _rows_of(image.count(1)))
    narrowed = _resampled(by_column, width).op("Reshape", _rows_of(width * 3)).transposed()
    return _resampled(narrowed, height).reshape(0, -1, 3)


def _rows_of(count: Tensor) -> Tensor:
    return concat([count, count.like([-1])])


def _resampled(rows: Tensor, count: Tensor) -> Tensor:
    """``count`` rows, each a mean of those under a triangle."""
    length = rows.count()
    scale = length.to(np.float64) / count.to(np.float64)
    support = scale.at_least(1)
    centres = (count.range().to(np.float64) + 0.5) * scale
    first = (centres - support + 0.5).at_least(0).to(np.int64)
    taps = ((centres + support + 0.5).to(np.int64).at_most(length) - first).max(0)
    sources = taps.range().with_axis(1) + first
    distances = ((sources.to(np.float64) - centres + 0.5) * (1 / support)).op("Abs")
    weights = (1 - distances).at_least(0).only(sources < length)
    weights = (weights / weights.sum(0) * _ONE + 0.5).to(np.int32).with_axis(2)
    sources = sources.at_most(length - 1)

    def add_tap(tap: Tensor, total: Tensor) -> list[Tensor]:
        return [total + rows[sources[tap]].to(np.int32) * weights[tap]]

    (total,) = rows.graph.loop(add_tap, [rows[sources[0]].to(np.int32) * 0 + _ONE // 2], times=taps)
    return (total // _ONE).at_most(255).to(np.uint8)
