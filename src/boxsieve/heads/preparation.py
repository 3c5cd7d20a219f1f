"""How a picture becomes a network's input, so that it can be made and boxes can be taken back."""

import math
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from boxsieve import _core
from boxsieve.boxes.arrays import to_numpy
from boxsieve.errors import InputError

LONGEST_SIDE = 8192

Padding = Literal["centre", "corner", "stretch"]
Side = Annotated[int, msgspec.Meta(ge=1, le=LONGEST_SIDE)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e30)]
Finite = Annotated[float, msgspec.Meta(ge=-1e30, le=1e30)]


class Letterbox(NamedTuple):
    """Where a picture of ``height`` and ``width`` lies in the input. Unknown sizes are 0."""

    input_height: int = 0
    input_width: int = 0
    resized_height: int = 0
    resized_width: int = 0
    top: int = 0
    left: int = 0
    height: int = 0
    width: int = 0


class Preparation(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A picture is resized and padded, and each byte becomes ``(byte * scale - mean) / deviation``.

    Attributes:
        size: The input's height and width. With None the input follows the picture, which is
            resized as far as ``long_side``, ``short_side`` and the factor ``zoom`` allow, and
            padded to a ``multiple`` of some pixels.
        padding: The picture keeps its proportions and lies in the ``"centre"`` or in the top left
            ``"corner"``, or it fills the input with a ``"stretch"``.
        scale_up: Whether a small picture is enlarged.
        fill: The grey of the padding, from 0 to 255.
        antialias: Pillow's bilinear filter, which averages when it shrinks; or else OpenCV's.
        channels: Their order, which ``mean`` and ``deviation`` follow too.
        channels_last: The input is ``(B, H, W, 3)``, not ``(B, 3, H, W)``.
        dtype: The input's type.
    """

    size: tuple[Side, Side] | None = (640, 640)
    long_side: Side | None = None
    short_side: Side | None = None
    zoom: Positive | None = None
    multiple: Side = 1
    padding: Padding = "centre"
    scale_up: bool = True
    fill: Annotated[int, msgspec.Meta(ge=0, le=255)] = 114
    antialias: bool = False
    channels: Literal["rgb", "bgr", "grey"] = "rgb"
    scale: Positive = 1 / 255
    mean: tuple[Finite, Finite, Finite] = (0.0, 0.0, 0.0)
    deviation: tuple[Positive, Positive, Positive] = (1.0, 1.0, 1.0)
    channels_last: bool = False
    dtype: Literal["float32", "float16", "float64", "uint8", "int8"] = "float32"

    def letterbox(self, height: int, width: int) -> Letterbox:
        """Where a picture of this size lies in the input."""
        return Letterbox(*map(int, self._fitted(self.size or (0, 0), (height, width))))

    def letterboxes(self, pictures: int, input_size: Any, image_sizes: Any) -> list[Any]:
        """The fields of each picture's ``Letterbox``, from the arguments of ``postprocess``."""
        if input_size is None:
            inputs = [self.size or (0, 0)] * pictures
        else:
            inputs = _sizes(input_size, pictures, "input_size")
        if image_sizes is None:
            known = input_size is not None
            return [(*size, 0, 0, 0, 0, 0, 0) if known else Letterbox() for size in inputs]
        return list(map(self._fitted, inputs, _sizes(image_sizes, pictures, "image_sizes")))

    def _fitted(self, input_size: Any, image_size: Any) -> list[float]:
        limits = self.long_side or 0, self.short_side or 0, self.zoom or 0, self.multiple
        padding = _core.PADDINGS.index(self.padding)
        return _core.letterbox(*input_size, *limits, padding, self.scale_up, *image_size)

    def __str__(self) -> str:
        low, high = ((byte * self.scale - self.mean[0]) / self.deviation[0] for byte in (0, 255))
        values = f"from {low:.3g} to {high:.3g}"
        if len({*self.mean}) + len({*self.deviation}) > 2:
            values = f"from 0 to {255 * self.scale:.3g}, less {self.mean}, over {self.deviation}"
        size = "{} × {}".format(*self.size) if self.size else "a size that follows the picture's"
        fitting = {
            "centre": f"padded on all sides with {self.fill}",
            "corner": f"padded at the right and the bottom with {self.fill}",
            "stretch": "stretched",
        }
        return f"{self.channels.upper()} {values}, {fitting[self.padding]} to {size}"


def _sizes(given: Any, pictures: int, name: str) -> list[Any]:
    array = to_numpy(given, name)
    sides = array.ravel().tolist()
    if array.shape not in ((), (2,), (pictures, 2)) or not all(0 < s < math.inf for s in sides):
        raise InputError(
            f"{name} must be a positive (height, width), or one for each of the {pictures} "
            f"pictures, not {given!r}"
        )
    return array.tolist() if array.ndim == 2 else [(sides[0], sides[-1])] * pictures
