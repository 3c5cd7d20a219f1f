"""Rotated boxes and masks: made from a file's columns, moved with their pictures, and written."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.affine import mapped
from boxsieve.boxes.arrays import is_tensor
from boxsieve.boxes.columns import Geometry
from boxsieve.boxes.masks import Masks
from boxsieve.boxes.rotated import rotated_bounds, rotated_corners, rotated_from_corners, unrotated
from boxsieve.boxes.sets import BoxSet, Truth
from boxsieve.errors import InputError
from boxsieve.formats.columns import MAX_COORDINATE, Columns, Where, objects
from boxsieve.formats.wording import count, quote

Boxes = TypeVar("Boxes", bound=BoxSet)
Floats = NDArray[np.float64]

_WHOLE_TURN = 6.3  # in radians, rounded up
FILE_ROW = "boxsieve file row"  # a column that lasts until the shapes are made, for messages


def polygons_of(cell: Any, place: str) -> list[Floats]:
    """The ``(n, 2)`` points of each part of a segmentation."""
    with suppress(ValueError, TypeError, LookupError):
        parts = [cell] if np.isscalar(cell[0]) else [part for part in cell if len(part)]
        points = [np.array(part, np.float64).reshape(-1, 2) for part in parts]
        if points and all(np.abs(each).max() < MAX_COORDINATE for each in points):
            return points
    raise InputError(f"{place}: the shape is not a list of polygons, each x, y, x, y, ...")


def bounds_of(cell: Any, place: str) -> list[float]:
    """The corners of the box around a segmentation."""
    if isinstance(cell, dict):
        return list(_masks(Masks.from_rle, [0], lambda _: place, [cell]).bounds()[0])
    points = np.concatenate(polygons_of(cell, place))
    return [*points.min(axis=0), *points.max(axis=0)]


def polygon_bounds(polygons: Floats) -> Floats:
    """The corners of the box around each row of ``x, y, x, y, ...``."""
    points = polygons.reshape(len(polygons), polygons.shape[-1] // 2, 2)
    return np.hstack([points.min(axis=1), points.max(axis=1)])


def with_shapes(boxes: Boxes, geometry: Geometry, where: Where) -> Boxes:
    """Make rotated boxes or masks from the columns of boxes that are in pixels.

    In truth, a plain box among such shapes stands for itself.
    """
    columns = dict(boxes.columns)
    file_rows = columns.pop(FILE_ROW)

    def place(row: int) -> str:
        return where(int(file_rows[row]))

    rotated = columns.get("rbox", np.full((len(file_rows), 5), np.nan)).copy()
    outlines = columns.get("segmentation", np.full(len(file_rows), None))
    has_rbox = ~np.isnan(rotated[:, 0])
    has_outline = np.array([cell is not None for cell in outlines], bool)
    _check_radians(rotated[:, 4], place)
    if geometry == "rotated" and isinstance(boxes, Truth):  # COCO's crowds are masks of pixels
        has_outline &= ~(boxes.ignore & np.array([isinstance(c, dict) for c in outlines], bool))
    plain = np.flatnonzero(~has_rbox & ~has_outline)
    noun, notes = "mask" if geometry == "mask" else "rotation", boxes.notes
    if len(plain) and (len(plain) == len(file_rows) or not isinstance(boxes, Truth)):
        raise InputError(
            f"{place(plain[0])}: the box has no {noun}, which --geometry {geometry} needs "
            f"(in COCO files, {'segmentation' if geometry == 'mask' else 'rbox'!r})"
        )
    if len(plain):
        first = place(plain[0])
        notes += (f"took {count(len(plain), 'box')} without a {noun} as drawn (first: {first})",)
    rotated[plain] = unrotated(boxes.boxes[plain])
    shapes: Any
    if geometry == "rotated":
        if len(rows := np.flatnonzero(~has_rbox & has_outline)):
            rotated[rows] = rotated_from_corners(_four_corners(outlines, rows, place))
            del columns["segmentation"]
        columns.pop("rbox", None)
        shapes, bounds = rotated, rotated_bounds(rotated)
    else:
        cells = objects(list(outlines))
        cells[~has_outline] = objects(
            list(rotated_corners(rotated[~has_outline]).reshape(-1, 1, 8))
        )
        shapes = _filled(boxes, cells, place)
        bounds = shapes.bounds()
        # Polygons stay beside their masks, since YOLO text can hold nothing else.
        is_rle = any(isinstance(cell, dict) for cell in cells)
        columns = {name: each for name, each in columns.items() if name != "segmentation"}
        columns |= {} if is_rle else {"segmentation": cells}
        boxes = _with_sizes_of_masks(boxes, shapes)
    boxes = replace(boxes, boxes=bounds, shapes=shapes, columns=columns, notes=notes)
    if isinstance(boxes, Truth):
        sides = shapes[:, 2:4] if geometry == "rotated" else bounds[:, 2:] - bounds[:, :2]
        return without_empty(boxes, (sides == 0).any(axis=1), place)  # type: ignore[return-value]
    return boxes


def without_empty(truth: Truth, is_empty: Any, place: Where) -> Truth:
    """No detection could find a target without area."""
    if not (empty := int(is_empty.sum())):
        return truth
    first = place(int(is_empty.argmax()))
    note = f"left out {count(empty, 'empty box')} of the truth (first: {first})"
    empty += truth.empty_boxes
    return replace(truth.select(~is_empty), empty_boxes=empty, notes=(*truth.notes, note))


def _check_radians(angles: Floats, place: Where) -> None:
    is_large = np.abs(angles) > _WHOLE_TURN
    if is_large.sum() > np.count_nonzero(np.nan_to_num(angles)) / 4:
        row = int(is_large.argmax())
        raise InputError(
            f"{place(row)}: the angle {angles[row]:g} is more than a whole turn, as degrees are; "
            "give radians, from +x towards +y"
        )


def _with_sizes_of_masks(boxes: Boxes, masks: Masks) -> Boxes:
    pictures = list(boxes.pictures)
    for position in np.flatnonzero(np.diff(boxes.offsets)).tolist():
        height, width = masks.sizes[boxes.offsets[position]].tolist()
        pictures[position] = replace(pictures[position], width=width, height=height)
    return replace(boxes, pictures=pictures)


def _four_corners(outlines: NDArray[Any], rows: NDArray[np.int64], place: Where) -> Floats:
    if outlines.shape[1:] == (1, 8) and np.isfinite(outlines).all():
        return outlines[rows].reshape(-1, 4, 2).astype(np.float64)
    for row in (row for row in rows.tolist() if isinstance(outlines[row], dict)):
        raise InputError(f"{place(row)}: a mask of pixels has no rotation; use --geometry mask")
    parts = (np.concatenate(polygons_of(outlines[row], place(row))) for row in rows.tolist())
    return np.array([each if len(each) == 4 else _smallest_rectangle(each) for each in parts])


def _smallest_rectangle(points: Floats) -> Floats:
    """It has a side along one of the convex hull's."""
    from scipy.spatial import ConvexHull, QhullError

    try:
        hull = points[ConvexHull(points).vertices] @ [1, 1j]
    except QhullError:  # all in one line
        hull = np.sort(points @ [1, 1j])[[0, -1]]

    def around(direction: complex) -> tuple[float, NDArray[np.complex128]]:
        turned = hull / direction
        x1, y1, x2, y2 = turned.real.min(), turned.imag.min(), turned.real.max(), turned.imag.max()
        corners = np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]]) @ [1, 1j]
        return (x2 - x1) * (y2 - y1), corners * direction

    directions = np.exp(1j * np.angle(np.roll(hull, -1) - hull))
    _, best = min(map(around, directions), key=lambda rectangle: rectangle[0])
    return np.column_stack([best.real, best.imag])


def _filled(boxes: BoxSet, cells: NDArray[np.object_], place: Where) -> Masks:
    owners = boxes.picture_of_row()
    stated = np.array([(p.height or 0, p.width or 0) for p in boxes.pictures]).reshape(-1, 2)
    is_rle = np.array([isinstance(cell, dict) for cell in cells], bool)
    coded, drawn = np.flatnonzero(is_rle), np.flatnonzero(~is_rle)
    masks = _masks(Masks.from_rle, coded, place, cells[coded])
    sizes = np.zeros_like(stated)
    sizes[owners[coded][::-1]] = masks.sizes[::-1]
    sizes = np.where(stated.all(axis=1, keepdims=True), stated, sizes)[owners]
    if (differs := (masks.sizes != sizes[coded]).any(axis=1)).any():
        row, (height, width) = coded[differs.argmax()], masks.sizes[differs.argmax()]
        raise InputError(
            f"{place(row)}: the mask is {width} × {height}, but its picture is "
            f"{sizes[row, 1]} × {sizes[row, 0]}; save masks at the picture's size"
        )
    if not len(drawn):
        return masks
    if not sizes.all():
        row = int(sizes.all(axis=1).argmin())
        picture = boxes.pictures[owners[row]]
        raise InputError(
            f"{place(row)}: filling a polygon needs the size of {quote(picture)}; "
            "give the pictures' folder with --images, or a COCO file that lists them with --index"
        )
    outlines = (polygons_of(cells[row], place(row)) for row in drawn.tolist())
    polygons = [[part.ravel().tolist() for part in outline] for outline in outlines]
    filled = _masks(Masks.from_polygons, drawn, place, polygons, sizes[drawn])
    return Masks.concat([masks, filled])[np.argsort(np.concatenate([coded, drawn]))]


def _masks(make: Callable[..., Masks], rows: Any, place: Where, *arguments: Any) -> Masks:
    try:
        return make(*arguments)
    except InputError as error:
        at = re.match(r"mask (\d+): (.*)", str(error))
        row, cause = (int(at[1]), at[2]) if at else (0, error)
        raise InputError(f"{place(rows[row])}: the mask is wrong: {cause}") from None


def moved(boxes: Boxes, matrices: Floats) -> Boxes:
    """Boxes, shapes and points under a ``(2, 3)`` map for each picture, which keeps it upright."""
    of_row = np.repeat(matrices, np.diff(boxes.offsets), axis=0)
    is_moved = (of_row != np.eye(2, 3)).any(axis=(1, 2)) & (not boxes.relative)
    outlines = boxes.columns.get("segmentation", np.zeros(len(of_row)))
    has_pixels = any(isinstance(outlines[row], dict) for row in np.flatnonzero(is_moved).tolist())
    if boxes.geometry == "mask" or has_pixels:
        raise InputError(f"{boxes.source.path}: masks can't be moved to pictures of another size")
    fields = mapped(boxes, of_row)
    columns = fields["columns"]
    if "rbox" in columns:
        columns["rbox"] = mapped(replace(boxes, shapes=columns["rbox"]), of_row)["shapes"]
    if "area" in columns and columns["area"].dtype.kind == "f":
        columns["area"] = columns["area"] * np.abs(np.linalg.det(of_row[:, :, :2]))
    for name in {"segmentation", "poly"} & {*columns}:  # ultralytics has "poly" beside "rbox"
        columns[name] = _moved_polygons(columns[name], of_row)
    if "keypoints" in columns and columns["keypoints"].dtype == object:
        pairs = zip(columns["keypoints"], of_row, strict=True)
        columns["keypoints"] = objects([_moved_keypoints(cell, matrix) for cell, matrix in pairs])
    return replace(boxes, **fields)


def _moved_polygons(column: NDArray[Any], matrices: Floats) -> NDArray[Any]:
    """Cells that are no polygons stay as they are."""
    if column.dtype != object and column.size and column.shape[-1] % 2 == 0 < column.ndim - 1:
        points = column.reshape(len(column), -1, 2) @ matrices[:, :, :2].transpose(0, 2, 1)
        return np.asarray(points + matrices[:, None, :, 2]).reshape(column.shape)
    cells = objects(list(column))
    for row, matrix in enumerate(matrices):
        with suppress(InputError):
            parts = polygons_of(cells[row], "")
            cells[row] = [(part @ matrix[:, :2].T + matrix[:, 2]).ravel() for part in parts]
    return cells


def _moved_keypoints(cell: Any, matrix: Floats) -> Any:
    with suppress(ValueError, TypeError):
        given = np.array(cell, np.float64)
        points = given if given.ndim == 2 else given.reshape(-1, 3)
        points[:, :2] = points[:, :2] @ matrix[:, :2].T + matrix[:, 2]
        return given.tolist()
    return cell


def written_columns(boxes: BoxSet) -> Columns:
    """The further columns as a file holds them, the shapes among them."""
    columns = {name: _as_array(column) for name, column in boxes.columns.items()}
    if boxes.geometry == "mask":
        columns["segmentation"] = objects(boxes.shapes.to_rle())
    elif boxes.geometry == "rotated":
        columns["rbox"] = boxes.shapes
        for name, form in (("poly", (8,)), ("segmentation", (1, 8))):  # a stage may move the box
            if name in columns and (name == "poly" or columns[name].shape[1:] == form):
                columns[name] = rotated_corners(boxes.shapes).reshape(-1, *form)
    tiles, rotated = (columns.get(name, objects([])) for name in ("tile", "rbox"))
    if tiles.dtype.kind == "f" and (tiles == tiles.round()).all():
        columns["tile"] = tiles.astype(np.int64)
    if rotated.dtype.kind == "f" and np.isnan(rotated).any():
        columns["rbox"] = objects([None if np.isnan(row[0]) else row for row in rotated.tolist()])
    return columns


def _as_array(column: Any) -> NDArray[Any]:
    if isinstance(column, Sequence):
        return objects(column)
    return np.asarray(column.numpy(force=True) if is_tensor(column) else column)
