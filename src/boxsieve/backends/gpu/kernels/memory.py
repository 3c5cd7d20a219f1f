"""The work arrays that all kernels share. Every picture has ``width`` rows in each.

records   ``(pictures, width, RECORD)`` floats by input row: the box, then the fields below.
ids       ``(pictures, width, 2)`` int64 by input row: the label and its row in ``settings``.
          None where classes don't matter.
settings  ``(listed classes + 1, SETTINGS)`` floats for one step; the last row is the default.
ranking   ``(pictures, width)`` int64: the input rows still there, best first. A step reads one and
          writes the next.
tallies   ``(stages, pictures + 1)`` int64, all zero at first. The low half of a picture's word is
          the length of its ranking after that stage. The spare word of stage 0 says that the input
          was refused; later ones hand out tickets.
"""

from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

RECORD = tl.constexpr(8)
SCORE, COS, SIN, ASPECT = (tl.constexpr(field) for field in range(4, 8))
SETTINGS = tl.constexpr(8)

# Triton would otherwise compile anew whenever one of these becomes 1 or a multiple of 16.
_SIZES = ("stage", "pictures", "width", "most")


def kernel(*sizes: str) -> Callable[[Any], Any]:
    """``triton.jit`` for a kernel that is launched. ``sizes`` are further arguments that vary."""
    return triton.jit(do_not_specialize=[*_SIZES, *sizes])


@triton.jit
def tally(tallies: tl.tensor, stage: tl.tensor, pictures: tl.tensor) -> tl.tensor:
    return tallies + stage * (pictures + 1)


@triton.jit
def length(word: tl.tensor, most: tl.tensor) -> tl.tensor:
    """A ranking's length. Top-k is no more than this cap."""
    return tl.minimum(word.to(tl.int32), most)


@triton.jit
def ranked_tile(
    ranking: tl.tensor, count: tl.tensor, first: tl.tensor, tile: tl.constexpr
) -> tl.tuple:
    """The rows from a place in a ranking on, and which are real. The others are row 0."""
    places = first + tl.arange(0, tile)
    real = places < count
    return tl.load(ranking + places, real, 0).to(tl.int32), real


@triton.jit
def corners(record: tl.tensor) -> tl.tuple:
    return tl.load(record), tl.load(record + 1), tl.load(record + 2), tl.load(record + 3)


@triton.jit
def label_of(ids: tl.tensor, at: tl.tensor) -> tl.tensor:
    return tl.load(ids + 2 * at) if ids is not None else tl.zeros_like(at)


@triton.jit
def settings_of(settings: tl.tensor, ids: tl.tensor, at: tl.tensor) -> tl.tensor:
    if ids is not None:
        settings += tl.load(ids + 2 * at + 1) * SETTINGS
    return settings
