"""Masks as run lengths, so that a set of them never holds whole pictures."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxsieve import _core
from boxsieve.boxes.arrays import is_tensor, to_numpy
from boxsieve.boxes.ragged import offsets_of, rows_of_groups
from boxsieve.errors import InputError

_HALF_ONE = np.float16(1).view(np.uint16)


@dataclass(frozen=True, eq=False)
class Masks:
    """Binary masks as COCO's run lengths. Index it like an array of rows.

    Attributes:
        runs: All masks' run lengths, end to end. Each mask's go down the columns of its picture,
            from the left, and start with a run of background, which may be 0 long.
        offsets: Mask ``i`` owns ``runs[offsets[i]:offsets[i + 1]]``.
        sizes: ``(N, 2)``, the height and the width of each mask's picture.
    """

    runs: NDArray[np.uint32]
    offsets: NDArray[np.int64]
    sizes: NDArray[np.int64]

    @classmethod
    def from_runs(cls, runs: Sequence[ArrayLike], sizes: ArrayLike) -> Self:
        """From each mask's run lengths, and one ``(height, width)`` or one for each."""
        parts = [np.asarray(each, np.uint32) for each in runs]
        sizes = np.broadcast_to(np.asarray(sizes, np.int64).reshape(-1, 2), (len(parts), 2))
        joined = np.concatenate([np.zeros(0, np.uint32), *parts])
        return cls(joined, offsets_of([len(each) for each in parts]), sizes.copy())

    @classmethod
    def from_rle(cls, records: Iterable[dict[str, Any]]) -> Self:
        """From COCO's ``{"size": [height, width], "counts": ...}``, compressed or not."""
        return cls(*_checked(_core.masks_from_rle, tuple(records)))

    @classmethod
    def from_dense(cls, pixels: ArrayLike) -> Self:
        """From ``(N, H, W)`` flags or whole numbers, where all but 0 are inside."""
        return cls(*_checked(_core.masks_from_dense, plain_pixels(pixels)))

    @classmethod
    def from_polygons(cls, polygons: Iterable[Sequence[ArrayLike]], sizes: ArrayLike) -> Self:
        """Fill polygons with the pixels that pycocotools chooses.

        Args:
            polygons: For each mask, its parts as ``[x, y, x, y, ...]``. The mask is their union.
            sizes: One ``(height, width)``, or one for each mask.
        """
        rows = tuple(polygons)
        each = np.broadcast_to(np.reshape(sizes, (-1, 2)), (len(rows), 2)).tolist()
        return cls(*_checked(_core.masks_from_polygons, rows, each))

    @classmethod
    def concat(cls, parts: Sequence["Masks"]) -> Self:
        """The masks of all parts, in order."""
        return cls(
            np.concatenate([part.runs for part in parts]),
            offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
            np.concatenate([part.sizes for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: Any) -> Self:
        if isinstance(rows, slice) and rows.step is None:  # a picture's masks share the memory
            start, stop, _ = rows.indices(len(self))
            offsets = self.offsets[start : max(start, stop) + 1]
            runs = self.runs[offsets[0] : offsets[-1]]
            return type(self)(runs, offsets - offsets[0], self.sizes[rows])
        rows = rows.numpy(force=True) if is_tensor(rows) else rows
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        places, counts = rows_of_groups(self.offsets, chosen)
        return type(self)(self.runs[places], offsets_of(counts), self.sizes[chosen])

    def runs_of(self, row: int) -> NDArray[np.uint32]:
        """One mask's run lengths."""
        return self.runs[self.offsets[row] : self.offsets[row + 1]]

    def dense(self, row: int) -> NDArray[np.bool_]:
        """One mask as ``(H, W)`` flags."""
        runs, (height, width) = self.runs_of(row), self.sizes[row]
        return (np.arange(len(runs)) % 2 == 1).repeat(runs).reshape(width, height).T

    def to_dense(self) -> NDArray[np.bool_]:
        """All masks as ``(N, H, W)`` flags. They must have one size."""
        if not len(self):
            return np.zeros((0, 0, 0), bool)
        if (self.sizes != self.sizes[0]).any():
            raise InputError("masks of different sizes don't fit one array; use dense(row)")
        height, width = self.sizes[0]
        places = np.arange(len(self.runs)) - self.offsets[:-1].repeat(np.diff(self.offsets))
        return (places % 2 == 1).repeat(self.runs).reshape(len(self), width, height).swapaxes(1, 2)

    def to_rle(self) -> list[dict[str, Any]]:
        """As COCO's compressed RLE, ready for JSON."""
        texts = _checked(_core.compress_masks, self.arrays())
        sizes = self.sizes.tolist()
        return [{"size": size, "counts": text} for size, text in zip(sizes, texts, strict=True)]

    def bounds(self) -> NDArray[np.float64]:
        """``(N, 4)``, the box around each mask's pixels; all 0 for an empty one."""
        bounds: NDArray[np.float64] = _checked(_core.measure_masks, self.arrays())[0]
        return bounds

    def areas(self) -> NDArray[np.int64]:
        """Each mask's number of pixels."""
        areas: NDArray[np.int64] = _checked(_core.measure_masks, self.arrays())[1]
        return areas

    def arrays(self) -> tuple[NDArray[np.uint32], NDArray[np.int64], NDArray[np.int64]]:
        """The runs, offsets and sizes, as the core takes them."""
        return (
            np.ascontiguousarray(self.runs, np.uint32),
            np.ascontiguousarray(self.offsets, np.int64),
            np.ascontiguousarray(self.sizes, np.int64),
        )


def core_masks(masks: Any) -> Any:
    """Dense masks, COCO's RLE records or ``Masks``, as the core takes them."""
    if isinstance(masks, Masks):
        return masks.arrays()
    if isinstance(masks, list | tuple) and masks and isinstance(masks[0], dict):
        return Masks.from_rle(masks).arrays()
    return plain_pixels(masks)


def core_mask_pair(a: Any, b: Any) -> tuple[Any, Any]:
    """Two lists of masks, in forms that the core can compare with each other."""
    pair = core_masks(a), core_masks(b)
    first, second = (isinstance(each, tuple) or not _by_rows(each) for each in pair)
    if first == second:
        return pair
    if first:
        return pair[0], Masks.from_dense(pair[1]).arrays()
    return Masks.from_dense(pair[0]).arrays(), pair[1]


def _by_rows(pixels: NDArray[Any]) -> bool:
    return pixels.strides[2] == 1 or pixels.shape[2] <= 1 or not pixels.size


def plain_pixels(masks: Any) -> NDArray[Any]:
    """Dense masks as the core takes them: a byte a pixel, with contiguous rows or columns."""
    if isinstance(masks, list | tuple) and masks and all(map(is_tensor, masks)):
        masks = [to_numpy(mask, "masks") for mask in masks]
    elif is_tensor(masks):
        torch = sys.modules["torch"]
        if masks.is_floating_point() and masks.dtype not in (torch.half, torch.double):
            masks = masks.float()  # NumPy has no bfloat16
        masks = masks.numpy(force=True)
    pixels = np.asarray(masks)
    if pixels.shape == (0,):
        return np.zeros((0, 0, 0), bool)
    if pixels.ndim != 3 or pixels.dtype.kind not in "biuf":
        raise InputError(
            f"masks must be numbers of shape (N, H, W), not {pixels.dtype} of shape {pixels.shape}"
        )
    if pixels.dtype in (np.bool_, np.uint8) and 1 in pixels.strides[1:]:
        return pixels
    by_columns = abs(pixels.strides[1]) == pixels.itemsize
    source = pixels.swapaxes(1, 2) if by_columns else pixels
    inside = np.empty(source.shape, bool)
    is_half = pixels.dtype == np.float16  # whose bits NumPy compares far faster than its values
    # In slices that stay in the cache: whole masks, or their lines if the masks lie interleaved.
    axis = int(abs(source.strides[0]) < abs(source.strides[1]))
    for part, flags in zip(source.swapaxes(0, axis), inside.swapaxes(0, axis), strict=True):
        values, one = (part.view(np.uint16), _HALF_ONE) if is_half else (part, 1)
        flags[...] = (values << 1 if is_half else values) != 0  # the shift drops the sign of -0
        if pixels.dtype.kind == "f" and np.count_nonzero(values == one) < np.count_nonzero(flags):
            row = next(row for row, mask in enumerate(pixels) if not np.isin(mask, (0, 1)).all())
            raise InputError(
                f"mask {row}: it has values other than 0 and 1; "
                "threshold probabilities or logits first, as in masks > 0.5"
            )
    return inside.swapaxes(1, 2) if by_columns else inside


def _checked(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except ValueError as error:
        raise InputError(str(error)) from None
