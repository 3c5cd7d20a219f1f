"""What unnamed columns of numbers mean, where the numbers themselves show it."""

from functools import reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxsieve.choices import BoxFormat, ScoreColumn
from boxsieve.errors import InputError
from boxsieve.formats.options import BOX_FORMAT_ADVICE
from boxsieve.formats.rows import LARGEST_FRACTION, Where, to_corners

_USUAL_FRACTION = 1.5
_MARGIN = 0.02
_SAMPLE = 20_000


def is_relative(values: NDArray[np.float64], where: Where) -> bool:
    """Whether the boxes are fractions of their pictures. A mix with pixels is refused."""
    largest = reduce(np.maximum, np.abs(values).T)  # several times as fast as max(axis=1)
    has_size = largest > 0
    if (largest[has_size] <= _USUAL_FRACTION).sum() * 2 <= has_size.sum():
        return False
    if np.array_equal(values, values.round()):  # boxes of one pixel
        return False
    in_pixels = np.isfinite(largest) & (largest > LARGEST_FRACTION)
    if in_pixels.any():
        raise InputError(
            f"{where(int(in_pixels.argmax()))}: this box is in pixels, "
            "but the others are fractions of their pictures"
        )
    return True


def split_scores(
    numbers: NDArray[np.float64], column: ScoreColumn
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The boxes and the scores of ``(N, 5)`` numbers that follow a class."""
    return (numbers[:, :4], numbers[:, 4]) if column == "last" else (numbers[:, 1:], numbers[:, 0])


def find_score_column(
    numbers: NDArray[np.float64], box_format: BoxFormat | None, path: Path
) -> ScoreColumn:
    """Where the score is, if only one reading makes sense."""
    if not len(numbers):
        return "last"
    sample = numbers[:: len(numbers) // _SAMPLE + 1]
    # The middle three are of the box either way. Among pixels, only the score is a fraction.
    if np.median(np.abs(sample[:, 1:4]).max(axis=1)) > _USUAL_FRACTION:
        could_be_score = (sample.min(axis=0) >= 0) & (sample.max(axis=0) <= 1)
        if could_be_score[0] != could_be_score[4]:
            return "second" if could_be_score[0] else "last"
    else:
        second, last = (
            _share_outside(split_scores(sample, column)[0], box_format or "cxcywh")
            for column in ("second", "last")
        )
        # The rarer layout needs more proof: low scores, misread as heights, fit in any picture.
        if last <= 0.02 and second > 5 * last:
            return "last"
        # Raw candidates aren't clipped. Scores misread as heights give boxes of every shape.
        has_steady_shapes = 1.5 * _shape_spread(sample[:, 2:4]) < _shape_spread(sample[:, 3:5])
        neither_fits = last <= 0.25 and second > 0.02
        if neither_fits and has_steady_shapes and len(sample) >= 50 and box_format != "xyxy":
            return "last"
        if second <= 0.02 and last >= 0.5 and len(sample) >= 8:
            return "second"
    raise InputError(
        f"{path}: the numbers don't show which column is the score; "
        "give --score-column last (class x y w h score) or second (class score x y w h)"
    )


def find_box_format(values: NDArray[np.float64], relative: bool, path: Path) -> BoxFormat:
    """YOLO's centre and size, unless the boxes are in pixels or clearly in another form."""
    if not values.any():
        return "cxcywh"
    if not relative:
        raise InputError(
            f"{path}: the boxes are in pixels and could be in any of three forms; "
            f"{BOX_FORMAT_ADVICE}"
        )
    sample = values[:: len(values) // _SAMPLE + 1]
    others: tuple[BoxFormat, ...] = ("xyxy", "xywh")
    if _share_outside(sample, "cxcywh") > 0.1 and any(
        _share_outside(sample, f) == 0 for f in others
    ):
        raise InputError(
            f"{path}: as centre and size many boxes leave their pictures, and in another form "
            f"none do; {BOX_FORMAT_ADVICE}"
        )
    return "cxcywh"


def _shape_spread(sizes: NDArray[np.float64]) -> float:
    """How far the logarithm of width over height lies from its median, on average."""
    sides = np.log(sizes.clip(1e-6, LARGEST_FRACTION))
    shapes = sides[:, 0] - sides[:, 1]
    return float(np.abs(shapes - np.median(shapes)).mean())


def _share_outside(values: NDArray[np.float64], box_format: BoxFormat) -> float:
    with np.errstate(invalid="ignore", over="ignore"):
        corners = to_corners(values.copy(), box_format)
    outside = (corners < -_MARGIN) | (corners > 1 + _MARGIN)
    return float((outside.any(axis=1) | (corners[:, 2:] < corners[:, :2]).any(axis=1)).mean())
