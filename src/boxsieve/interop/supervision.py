"""supervision's ``Detections`` to and from ours, and a recipe in its slicer."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from boxsieve.boxes.arrays import is_tensor, to_numpy
from boxsieve.boxes.columns import GEOMETRIES, Geometry
from boxsieve.boxes.detections import Detections
from boxsieve.boxes.masks import Masks
from boxsieve.boxes.rotated import rotated_corners, rotated_from_corners
from boxsieve.choices import check_choice
from boxsieve.errors import InputError
from boxsieve.interop.override import Hook
from boxsieve.interop.stand_in import RecipeStandIn, StandIn

_CORNERS = "xyxyxyxy"  # supervision's key for oriented boxes
_FROM_TILE = "boxsieve_from_tile"


def from_supervision(detections: Any, geometry: Geometry = "upright") -> Detections:
    """An ``sv.Detections`` in its own order, with its ``data`` as further columns.

    Args:
        geometry: ``"rotated"`` makes shapes of its oriented boxes, and ``"mask"`` of its masks.
    """
    check_choice("geometry", geometry, Geometry)
    count = len(detections)
    if count and detections.confidence is None:
        raise InputError("these detections have no confidence, and suppression needs scores")
    if count and geometry not in _geometries_of(detections):
        wanted = "masks" if geometry == "mask" else f'oriented boxes in data["{_CORNERS}"]'
        raise InputError(f'the geometry "{geometry}" needs {wanted}, which these detections lack')
    labels = np.zeros(count) if detections.class_id is None else detections.class_id
    scores = np.zeros(0, np.float32) if detections.confidence is None else detections.confidence
    shapes, columns = None, dict(detections.data)
    if geometry == "rotated":
        shapes = _rotated(columns.pop(_CORNERS, []))
    elif geometry == "mask":
        shapes = detections.mask if count else np.zeros((0, 1, 1), bool)
        if not isinstance(shapes, np.ndarray):  # a CompactMask, which may be too large to unpack
            shapes = Masks.from_rle(shapes.to_coco_rle())
    rows = np.arange(count)
    return Detections(detections.xyxy, scores, labels.astype(np.int64), rows, shapes, columns)


def to_supervision(detections: Detections, source: Any = None) -> Any:
    """An ``sv.Detections``, with any masks or oriented boxes, and further columns as ``data``.

    Args:
        source: The ``sv.Detections`` that the candidates came from. Its masks, tracker ids and
            other data then follow their boxes.
    """
    import supervision

    boxes, scores = to_numpy(detections.boxes, "boxes"), to_numpy(detections.scores, "scores")
    if source is None:
        labels = to_numpy(detections.labels, "labels")
        chosen = supervision.Detections(xyxy=boxes, confidence=scores, class_id=labels)
    elif not len(source):
        return source
    else:
        chosen = source[to_numpy(detections.indices, "indices")]
        chosen.xyxy, chosen.confidence = boxes, scores
    for name, column in detections.columns.items():
        chosen[name] = column.numpy(force=True) if is_tensor(column) else column
    shapes = detections.shapes
    if detections.geometry == "rotated":
        chosen[_CORNERS] = _corners_like(chosen.data.get(_CORNERS), to_numpy(shapes, "shapes"))
    elif shapes is not None and len(detections):
        chosen.mask = _masks_like(chosen.mask, shapes)
    return chosen


def _rotated(corners: Any) -> Any:
    corners = np.reshape(corners, (-1, 4, 2))
    return rotated_from_corners(corners.astype(np.result_type(corners, np.float32)))


def _corners_like(theirs: Any, rotated: Any) -> Any:
    """A box that hasn't moved keeps its corners, whose order may tell its heading."""
    corners = rotated_corners(rotated)
    if theirs is None:
        return corners
    return np.where((_rotated(theirs) == rotated).all(axis=1)[:, None, None], theirs, corners)


def _masks_like(theirs: Any, masks: Any) -> Any:
    if not isinstance(masks, Masks):
        return to_numpy(masks, "shapes").astype(bool, copy=False)
    if not hasattr(theirs, "from_coco_rle"):
        return masks.to_dense()
    return theirs.from_coco_rle(masks.to_rle(), image_shape=theirs.image_shape)


def _geometries_of(detections: Any) -> list[Geometry]:
    has = True, _CORNERS in detections.data, detections.mask is not None
    return [geometry for geometry, present in zip(GEOMETRIES, has, strict=True) if present]


def install(slicer: Any, stand_in: StandIn | None) -> StandIn | None:
    if not hasattr(slicer, "overlap_filter"):
        raise InputError("of supervision, a recipe goes into an InferenceSlicer")
    return _Slice.install(slicer, stand_in)


def runner(slicer: Any) -> Any:
    raise InputError("for tiled candidates, give the detector itself to boxsieve.Slicer")


class _Slice(Hook):
    method = "__call__"

    def __call__(self, slicer: Any, original: Any, image: Any) -> Any:
        def detect(tiles: Any) -> Any:
            found = slicer.callback(tiles)
            if isinstance(tiles, list):
                return [_marked(*pair) for pair in zip(found, tiles, strict=True)]
            return _marked(found, tiles)

        unfiltered = copy.copy(slicer)
        unfiltered.callback = detect
        unfiltered.overlap_filter = slicer.overlap_filter.from_value("none")
        parts = original(unfiltered, image)
        if not len(parts):
            return parts
        tiles = (parts.xyxy - parts.data.pop(_FROM_TILE)).round()
        stand_in, size, richest = self.stand_in, _size_of(image), _geometries_of(parts)[-1]
        assert isinstance(stand_in, RecipeStandIn)
        given = from_supervision(parts, stand_in.geometry or richest)
        if (names := parts.data.get("class_name")) is not None:
            seen = dict(zip(given.labels.tolist(), map(str, names), strict=True))
            stand_in = stand_in.for_some_classes(seen)
        found = stand_in(
            replace(given, columns={"tile": tiles}),
            size,
            -np.inf,
            cut=stand_in.operating_floor is not None,
            load_image=lambda: _rgb(image),
        )
        if given.geometry == "upright" != richest and stand_in.recipe.plan.needs_tiles:
            from boxsieve.inference.predictor import joined_shapes

            shaped = from_supervision(parts, richest)
            found = replace(found, shapes=joined_shapes(shaped, found.indices, tiles, size))
        return to_supervision(replace(found, columns={}), parts)


def _marked(found: Any, tile: Any) -> Any:
    """The slicer doesn't say where a tile lay, but it moves the boxes and not this column."""
    if not len(found):
        return found
    height, width = _size_of(tile)
    marked = copy.copy(found)
    marked.data = found.data | {_FROM_TILE: found.xyxy - np.array([0.0, 0, width, height])}
    return marked


def _size_of(image: Any) -> tuple[int, int]:
    return image.shape[:2] if isinstance(image, np.ndarray) else (image.height, image.width)


def _rgb(image: Any) -> Any:
    """supervision's arrays are BGR."""
    return image[..., ::-1] if getattr(image, "ndim", 0) == 3 else np.asarray(image)
