"""How a picture is resized for the network."""

import msgspec

from boxsieve.errors import InputError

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
