"""The core's exponential, to the last bit. Runtimes' own differ, and that would break ties."""

from typing import Any

import numpy as np

from boxsieve.export.tensor import Tensor

_LOWEST = -87
_ROUNDER = 3 * 2**22 + 127  # adding this rounds a float32 to a whole number
_LOG2_HIGH, _LOG2_LOW = 0.693359375, -2.12194440e-4
_POWERS_OF_2 = np.ldexp(1.0, np.arange(-127, 1))


def gaussian_rate(sigma: Any) -> Any:
    """What turns a squared overlap into the exponent of a Gaussian decay."""
    return -np.minimum(1 / sigma, np.finfo(np.float32).max)


def exp_of_negative(exponents: Tensor) -> Tensor:
    """Of float32 values up to 0, with the sums and products of csrc/kernels/exp.hpp."""
    x = exponents.at_least(_LOWEST)
    # In whole numbers, as OpenVINO would cancel the two constants.
    place = (x * np.log2(np.e) + _ROUNDER).to(np.int32) - (_ROUNDER - 127)
    whole = place.to(np.float32) - 127
    r = (x - whole * _LOG2_HIGH) - whole * _LOG2_LOW
    r2 = r * r
    high = r * (1 / 5040) + 1 / 720
    low = r + r2 * (r * (1 / 6) + 0.5)
    rest = (r2 * r2) * ((r * (1 / 120) + 1 / 24) + r2 * high)
    power = x.like(_POWERS_OF_2)[place]
    return (((low + rest) + 1) * power).only(exponents >= _LOWEST)
