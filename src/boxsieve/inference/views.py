"""The views of a picture that a detector is shown: tiles, the whole, and their mirror images."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.affine import mapped, pasted_masks
from boxsieve.boxes.detections import Detections
from boxsieve.errors import InputError
from boxsieve.output import PathLike, whole_file

VIEWS_FILE = "views.json"
SMALLEST_TILE = 16
MOST_TILES = 100_000


class View(NamedTuple):
    """One pass of the detector: a part of the picture, perhaps mirrored."""

    x1: int
    y1: int
    x2: int
    y2: int
    mirrored: bool = False

    def crop(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """A tile is a copy, as a detector may change it in place."""
        part = pixels[self.y1 : self.y2, self.x1 : self.x2]
        if self.mirrored:
            return part[:, ::-1].copy()
        return np.ascontiguousarray(part) if part.shape == pixels.shape else part.copy()

    def place(self, found: Detections, size: tuple[int, int]) -> Detections:
        """What was found in this view, in the picture of that height and width."""
        if self.mirrored and "keypoints" in found.columns:
            raise InputError("a mirror image swaps left and right keypoints; do without mirroring")
        along_x = [-1, 0, self.x2] if self.mirrored else [1, 0, self.x1]
        fields = mapped(found, np.array([along_x, [0, 1, self.y1]], np.float64))
        if found.geometry == "mask" and len(found):
            shown = [self.y2 - self.y1, self.x2 - self.x1]
            if (found.shapes.sizes != shown).any():
                raise InputError(
                    f"the detector gave masks of the height and width "
                    f"{found.shapes.sizes[0].tolist()} for a tile of {shown}"
                )
            fields["shapes"] = pasted_masks(
                found.shapes, self.x1, self.y1, size, mirror=self.mirrored
            )
        return replace(found, **fields)


class Views(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How a detector looks at each picture. By default, once and at all of it.

    Attributes:
        tile: The side of square tiles in the picture's pixels, or their height and width.
        overlap: The least that neighbouring tiles share: a fraction of a tile, or else pixels.
        whole: With tiles, also look at the whole picture, which finds objects larger than a tile.
        mirror: Also look at the mirror image of every view.
        tuned_sides: The least and the most of the long sides that the tile was chosen for. On
            other pictures it is scaled with them, so that the detector sees objects as it did.
    """

    tile: int | tuple[int, int] | None = None
    overlap: float = 0.2
    whole: bool = True
    mirror: bool = False
    tuned_sides: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if self.tile is None:
            return
        sides = np.asarray(self.tile)
        if sides.dtype.kind != "i" or sides.shape not in ((), (2,)) or sides.min() < SMALLEST_TILE:
            raise InputError(
                f"a tile's side is a whole number of pixels from {SMALLEST_TILE}, not {self.tile}"
            )
        if self.tuned_sides and not 0 < self.tuned_sides[0] <= self.tuned_sides[1]:
            raise InputError(f"tuned_sides are the least and the most, not {self.tuned_sides}")
        if not 0 <= self.overlap < sides.min():
            raise InputError(
                f"the overlap is a fraction of a tile or fewer pixels than it, not {self.overlap}"
            )

    @property
    def is_single(self) -> bool:
        return self.tile is None and not self.mirror

    def scale_for(self, height: int, width: int) -> float:
        """By how much the tile is scaled on a picture of this size."""
        side = max(height, width)
        least, most = self.tuned_sides or (side, side)
        return side / min(max(side, least), most)

    def of(self, height: int, width: int) -> list[View]:
        """The passes for a picture of this size: its tiles by rows, then the whole."""
        parts = [(0, 0, width, height)]
        if self.tile is not None:
            scale = self.scale_for(height, width)
            tall, wide = (math.ceil(side * scale) for side in np.broadcast_to(self.tile, 2))
            rows, columns = self._spans(height, tall, scale), self._spans(width, wide, scale)
            if len(rows) * len(columns) > MOST_TILES:
                raise InputError(
                    f"a picture of {width} × {height} would take over {MOST_TILES:,} tiles; give "
                    "larger tiles or less overlap"
                )
            tiles = [(x1, y1, x2, y2) for y1, y2 in rows for x1, x2 in columns]
            parts = tiles + parts * (self.whole and len(tiles) > 1)
        return [
            View(*part, mirrored) for part in parts for mirrored in (False, True)[: 1 + self.mirror]
        ]

    def _spans(self, length: int, side: int, scale: float) -> list[tuple[int, int]]:
        """The fewest whole tiles that cover the length, evenly spread, so that none is a sliver."""
        if length <= side:
            return [(0, length)]
        shared = min(round(self.overlap * (side if self.overlap < 1 else scale)), side - 1)
        steps = math.ceil((length - side) / (side - shared))
        starts = (step * (length - side) // steps for step in range(steps + 1))
        return [(start, start + side) for start in starts]

    def save(self, path: PathLike) -> None:
        with whole_file(path) as temporary:
            temporary.write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")

    @classmethod
    def load(cls, path: PathLike) -> Self:
        try:
            return msgspec.json.decode(
                Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf"), type=cls
            )
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InputError(f"{path}: {error}") from None

    def __str__(self) -> str:
        seen = "the whole picture"
        if self.tile is not None:
            sides = " × ".join(map(str, np.atleast_1d(self.tile)[::-1]))
            seen = f"tiles of {sides} pixels" + f" and {seen}" * self.whole
        return seen + ", also mirrored" * self.mirror
