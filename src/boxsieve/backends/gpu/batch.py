"""The caller's tensors as the first kernel reads them, judged by shape and type alone."""

from collections.abc import Sequence
from itertools import accumulate
from numbers import Real
from typing import Any, NamedTuple

import torch
from torch import Tensor

from boxsieve.backends.gpu.pixels import Pixels
from boxsieve.backends.gpu.tables import uploaded
from boxsieve.boxes.checks import id_column

# Soft-NMS holds a picture's chunks in registers, and the kernels address rows in 32 bits.
MOST_IN_PICTURE = 2**20
MOST_IN_BATCH = 2**27
MOST_PICTURES = 2**14  # each takes at least a whole chunk
# Work arrays are padded to the largest picture. Past this size they may be this much too large.
_FREE_PADDING, _MOST_PADDING = 2**22, 8

_NARROW = (torch.float32, torch.float16, torch.bfloat16)
_WHOLE = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
_READABLE = frozenset((*_NARROW, torch.float64, *_WHOLE))


class DeclinedError(Exception):
    """The kernels don't take this input. The core does, or says what is wrong with it."""


class Column(NamedTuple):
    """A tensor, its stride from picture to picture, and its stride from row to row."""

    values: Tensor | None
    page: int = 0
    step: int = 0


class Batch(NamedTuple):
    """One call's inputs.

    Attributes:
        width: No picture has more rows.
        starts: Each picture's first row, where the pictures lie end to end.
        counts: How many rows of each picture are real; None for all.
    """

    device: torch.device
    dtype: torch.dtype
    pictures: int
    width: int
    boxes: Column
    corner_step: int
    scores: Column
    labels: Column
    angles: Column
    images: Pixels | None
    starts: Tensor | None = None
    counts: Tensor | None = None


def require(condition: object) -> None:
    if not condition:
        raise DeclinedError


def one_picture(boxes: Tensor, scores: Any, labels: Any, image: Any, angles: Any) -> Batch:
    require(boxes.ndim == 2)
    images = None if image is None else _images([image], 1, boxes.device)
    return _batch(1, len(boxes), boxes, scores, labels, angles, images)


def many_pictures(
    boxes: Any, scores: Any, labels: Any, images: Any, angles: Any, counts: Any
) -> Batch:
    """From padded tensors, or from lists of tensors."""
    if isinstance(boxes, Tensor):
        require(boxes.ndim == 3)
        pictures, device = len(boxes), boxes.device
        images = _images(images, pictures, device)
        batch = _batch(pictures, boxes.shape[1], boxes, scores, labels, None, images)
        room = [batch.width] * pictures
        if isinstance(angles, Tensor) and angles.ndim == 2:
            batch = batch._replace(angles=_column(angles, boxes.shape[:2], device))
            angles = None
    else:
        require(all(isinstance(each, Tensor) and each.ndim == 2 for each in boxes))
        room = [len(each) for each in boxes]
        pictures, device = len(room), boxes[0].device
        batch = _ragged(room, boxes, scores, labels, _images(images, pictures, device))
        if isinstance(angles, list | tuple) and angles and getattr(angles[0], "ndim", 0) == 1:
            batch = batch._replace(angles=Column(_joined(angles, room, (), device), 0, 1))
            angles = None
    if angles is not None:
        batch = batch._replace(angles=_angle_of_each_picture(angles, pictures, device))
    if counts is not None:
        batch = batch._replace(counts=_counts(counts, room, device))
    return batch


def _batch(
    pictures: int,
    width: int,
    boxes: Tensor,
    scores: Any,
    labels: Any,
    angles: Any,
    images: Pixels | None,
) -> Batch:
    device, shape = boxes.device, boxes.shape[:-1]
    require(width <= MOST_IN_PICTURE and pictures <= MOST_PICTURES)
    require(0 < pictures * width <= MOST_IN_BATCH)
    _check(boxes, (*shape, 4), device)
    require(scores is not None)
    if isinstance(angles, Real):
        angles = uploaded(float(angles), torch.float64, device)
    if isinstance(angles, Tensor) and angles.ndim == 0:
        angles = angles.expand(shape)
    page, step, corner_step = (0, *boxes.stride())[-3:]
    score_column = _column(scores, shape, device)
    return Batch(
        device,
        torch.float32 if boxes.dtype in _NARROW and scores.dtype in _NARROW else torch.float64,
        pictures,
        width,
        Column(boxes, page, step),
        corner_step,
        score_column,
        _column(labels, shape, device),
        _column(angles, shape, device),
        images,
    )


def _ragged(room: list[int], boxes: Any, scores: Any, labels: Any, images: Pixels | None) -> Batch:
    device, width = boxes[0].device, max(room)
    require(len(room) * width <= max(_FREE_PADDING, _MOST_PADDING * sum(room)))
    boxes, scores = _joined(boxes, room, (4,), device), _joined(scores, room, (), device)
    labels = None if labels is None else _joined(labels, room, (), device)
    return _batch(len(room), width, boxes, scores, labels, None, images)._replace(
        starts=uploaded(list(accumulate(room[:-1], initial=0)), torch.int64, device),
        counts=uploaded(room, torch.int64, device),
    )


def _check(values: Any, shape: tuple[int, ...], device: torch.device) -> None:
    require(isinstance(values, Tensor) and values.shape == shape and values.device == device)
    require(values.dtype in _READABLE and values.layout == torch.strided)


def _column(values: Any, shape: tuple[int, ...], device: torch.device) -> Column:
    if values is None:
        return Column(None)
    _check(values, shape, device)
    return Column(values, *(0, *values.stride())[-2:])


def _joined(parts: Any, room: list[int], tail: tuple[int, ...], device: torch.device) -> Tensor:
    require(isinstance(parts, list | tuple) and len(parts) == len(room))
    for part, rows in zip(parts, room, strict=True):
        _check(part, (rows, *tail), device)
        require(part.dtype == parts[0].dtype)
    with torch.no_grad():
        return torch.cat(list(parts))


def _angle_of_each_picture(angles: Any, pictures: int, device: torch.device) -> Column:
    if isinstance(angles, list | tuple) and all(isinstance(each, Real) for each in angles):
        angles = uploaded([float(each) for each in angles], torch.float64, device)
    _check(angles, (pictures,), device)
    return Column(angles, angles.stride(0), 0)


def _counts(counts: Any, room: Sequence[int], device: torch.device) -> Tensor:
    if isinstance(counts, Tensor) and counts.device == device and min(room) == max(room):
        _check(counts, (len(room),), device)  # the kernel checks the values
        require(counts.dtype in _WHOLE)
        return counts.contiguous()
    try:
        used = id_column(counts, len(room), "counts")
    except ValueError:
        raise DeclinedError from None
    require(((used >= 0) & (used <= room)).all())
    return uploaded(used, torch.int64, device)


def _images(images: Any, pictures: int, device: torch.device) -> Pixels | None:
    if images is None:
        return None
    if isinstance(images, Tensor):
        values = _channels_first(images, 1, device)
        shapes = [values.shape[1:]] * len(values)
    else:
        require(isinstance(images, list | tuple) and images)
        parts = [_channels_first(image, 0, device) for image in images]
        require(len({(len(part), part.dtype) for part in parts}) == 1)
        shapes = [part.shape for part in parts]
        if len(set(shapes)) == 1:
            values = torch.stack(parts)
        else:
            values = torch.cat([part.flatten() for part in parts])
    require(len(shapes) == pictures)
    return Pixels(values if values.dtype == torch.uint8 else values.float(), shapes)


def _channels_first(image: Any, axis: int, device: torch.device) -> Tensor:
    """Reads the axes from ``axis`` on as ``image_array`` does."""
    require(isinstance(image, Tensor) and image.ndim - axis in (2, 3) and image.numel())
    _check(image, image.shape, device)
    if image.ndim - axis == 2:
        image = image.unsqueeze(axis)
    elif image.shape[axis] > 4:
        image = image.movedim(-1, axis)
    require(image.shape[axis] <= 4)
    return image.detach()
