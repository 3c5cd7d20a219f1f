"""The core's exponential, to the last bit. Runtimes' own differ, and that would break ties."""

from typing import Any

import numpy as np

from boxsieve.export.graph import Tensor

_LOWEST = -87
_TOO_LOW = _LOWEST - 2**-17  # the next float32
_ROUNDER = 3 * 2**22 + 127  # adding this rounds a float32 to a whole number
_LOG2_HIGH, _LOG2_LOW = 0.693359375, -2.12194440e-4
_SPLITTER = 2**16 + 1


def gaussian_rate(sigma: Any) -> Any:
    """What turns a squared overlap into the exponent of a Gaussian decay."""
    return -np.minimum(1 / sigma, np.finfo(np.float32).max)


def exp_of_negative(x: Tensor, least: float = -np.inf) -> Tensor:
    """Of float32 values from ``least`` to 0, with the sums and products of csrc/kernels/exp.hpp."""
    if least < _LOWEST:
        return exp_of_negative(x.at_least(_LOWEST), _LOWEST).only(x > _TOO_LOW)
    whole = (x * np.log2(np.e) + _ROUNDER).at_least(0) - _ROUNDER  # or OpenVINO cancels the two
    r = (x - whole * _LOG2_HIGH) - whole * _LOG2_LOW
    r2 = r * r
    high = r * (1 / 5040) + 1 / 720
    low = r + r2 * (r * (1 / 6) + 0.5)
    rest = (r2 * r2) * ((r * (1 / 120) + 1 / 24) + r2 * high)
    # A rough power of 2 becomes exact when it is rounded to a few bits, as in Veltkamp's split.
    rough = (whole * np.log(2)).op("Exp")
    spread = rough * _SPLITTER
    power = spread - (spread - rough)
    return ((low + rest) + 1) * power
