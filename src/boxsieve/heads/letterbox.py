"""How a picture was fitted into a network's input, so that boxes can be taken back."""

from typing import Any, NamedTuple

import numpy as np

from boxsieve.boxes.arrays import to_numpy
from boxsieve.suppress.settings import checked_choice

PADDINGS = ("centre", "corner", "stretch")


class Frame(NamedTuple):
    """picture = (input - pad) / scale. A width of 0 means that boxes aren't clipped."""

    pad_x: float = 0.0
    pad_y: float = 0.0
    scale_x: float = 1.0
    scale_y: float = 1.0
    width: float = 0.0
    height: float = 0.0


def frames_of(pictures: int, input_size: Any, image_sizes: Any, padding: str) -> list[Frame]:
    """One frame for each picture. Sizes are height and width."""
    padding = checked_choice("centre" if padding == "center" else padding, PADDINGS, "padding")
    if input_size is None and image_sizes is None:
        return [Frame()] * pictures
    if input_size is None or image_sizes is None:
        raise ValueError("to undo the letterboxing, give both input_size and image_sizes")
    inputs = _sizes(input_size, pictures, "input_size")
    images = _sizes(image_sizes, pictures, "image_sizes")
    return [_frame(padding, *a, *b) for a, b in zip(inputs, images, strict=True)]


def _sizes(given: Any, pictures: int, name: str) -> list[list[float]]:
    sizes = to_numpy(given, name).astype(np.float64)
    if sizes.shape not in ((), (2,), (pictures, 2)) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise ValueError(
            f"{name} must be a positive (height, width), or one for each of the {pictures} "
            f"pictures, not {given!r}"
        )
    return list(np.broadcast_to(sizes, (pictures, 2)).tolist())


def _frame(padding: str, rows: float, columns: float, height: float, width: float) -> Frame:
    if padding == "stretch":
        return Frame(0, 0, columns / width, rows / height, width, height)
    scale = min(rows / height, columns / width)
    # The resized picture has whole pixels, and an odd pixel of padding goes after it.
    new_width, new_height = max(round(width * scale), 1), max(round(height * scale), 1)
    pad_x, pad_y = (columns - new_width) // 2, (rows - new_height) // 2
    if padding == "corner":
        pad_x = pad_y = 0
    return Frame(pad_x, pad_y, new_width / width, new_height / height, width, height)
