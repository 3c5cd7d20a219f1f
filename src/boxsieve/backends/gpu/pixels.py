"""A batch's pictures, and the table of running sums from which they give boxes a direction."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from boxsieve.backends.gpu.tables import uploaded


class Pixels(NamedTuple):
    """Pictures on the device.

    Attributes:
        values: uint8 or float32. ``(B, C, H, W)``, or if the sizes differ, flat and end to end.
        shapes: Each picture's channels, height and width. The channels are the same for all.
    """

    values: Tensor
    shapes: Sequence[tuple[int, ...]]


def running_sums(pixels: Pixels, direction: str) -> tuple[Tensor, Tensor]:
    """Sums of grey values or of their gradient angles, and each picture's height and width.

    The sums are ``(B, H + 1, W + 1)`` float64, as large as the largest picture needs.
    """
    sizes = uploaded([shape[1:] for shape in pixels.shapes], torch.int64, pixels.values.device)
    colours = 3 if pixels.shapes[0][0] >= 3 else 1
    if pixels.values.ndim == 4:
        values = pixels.values[:, :colours].sum(1, dtype=torch.float64)
    else:
        values = _padded_grey(pixels, sizes, colours)
    if direction == "gradient":
        across, down = pad(values.diff(dim=2), (0, 1)), pad(values.diff(dim=1), (0, 0, 0, 1))
        values = torch.where(down == 0, 0, torch.atan(down / across))
    return pad(values, (1, 0, 1, 0)).cumsum_(2).cumsum_(1).contiguous(), sizes


def _padded_grey(pixels: Pixels, sizes: Tensor, colours: int) -> Tensor:
    """The padding repeats the edge, so that no gradient leads out of a picture."""
    device = sizes.device
    starts = accumulate((c * h * w for c, h, w in pixels.shapes[:-1]), initial=0)
    heights, widths = sizes[:, 0, None, None], sizes[:, 1, None, None]
    y = torch.arange(max(shape[1] for shape in pixels.shapes), device=device)[:, None]
    x = torch.arange(max(shape[2] for shape in pixels.shapes), device=device)
    first = uploaded(list(starts), torch.int64, device)[:, None, None]
    places = first + y.minimum(heights - 1) * widths + x.minimum(widths - 1)
    grey = pixels.values[places].double()
    for _ in range(1, colours):
        grey += pixels.values[places.add_(heights * widths)]
    return grey
