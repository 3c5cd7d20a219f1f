"""The direction of the body under each box, as rows of cosine and sine."""

import numpy as np

from boxsieve.export.functions import as_columns, concat, square, where
from boxsieve.export.graph import Tensor
from boxsieve.export.steps.scene import Scene
from boxsieve.export.steps.sweeps import in_tiles

_CELLS, _SPAN = 16, 3
_BOXES_AT_ONCE = 128

_FROM_MIDDLE = (np.arange(1, _CELLS - 1) - 7.5) ** 2
_WINDOW = np.maximum(49 - np.add.outer(_FROM_MIDDLE, _FROM_MIDDLE), 0)


def from_picture(scene: Scene, image: Tensor, estimator: str) -> Tensor:
    """A box off the picture, or on a flat part of it, gets the direction of its long side."""
    colours = image.reshape(-1, 3).transposed().to(np.float32)
    grey = colours.sum(0).op("Reshape", image.shape()[:2])
    boxes, columns = scene.boxes, scene.shape.columns(scene.boxes)
    bounds = as_columns([columns[name] for name in ("x1", "y1", "x2", "y2")])
    sums = _RunningSums(
        grey.to(np.int64) if estimator == "tensor" else _gradient_angles(grey).to(np.float64)
    )
    estimate = _by_tensor if estimator == "tensor" else _by_mean_angle

    def tile(positions: Tensor) -> Tensor:
        found, known = estimate(sums, bounds[positions].to(np.float64))
        return where(
            known.with_axis(1), found.to(np.float32), scene.shape.long_side(boxes[positions])
        )

    return in_tiles(boxes.positions(), _BOXES_AT_ONCE, tile, boxes.graph.nothing(np.float32, 2))


class _RunningSums:
    """The mean of any rectangle, at a cost that doesn't depend on its size.

    Whole numbers stay exact in OpenVINO, which has no float64.
    """

    def __init__(self, values: Tensor) -> None:
        self._height, self._width = values.count(0), values.count(1)
        padded = values.op("Pad", [1, 1, 0, 0])
        self._sums = padded.op("CumSum", 1).op("CumSum", 0).reshape(-1)

    def means(self, xs: Tensor, ys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each row of edges, its grid's means, and its cells' widths and heights in pixels."""
        xs, ys = self._on_pixels(xs, self._width), self._on_pixels(ys, self._height)
        corners = self._sums[(ys * (self._width + 1)).with_axis(2) + xs.with_axis(1)]
        widths, heights = (_steps(edges, 1).to(np.float64) for edges in (xs, ys))
        pixels = heights.at_least(1).with_axis(2) * widths.at_least(1).with_axis(1)
        return _steps(_steps(corners, 1), 2).to(np.float64) / pixels, widths, heights

    @staticmethod
    def _on_pixels(edges: Tensor, size: Tensor) -> Tensor:
        return (edges + 0.5).clip(0, size.to(np.float64)).to(np.int64)


def _steps(values: Tensor, axis: int) -> Tensor:
    return values.cut(1, None, axis) - values.cut(0, -1, axis)


def _gradient_angles(grey: Tensor) -> Tensor:
    gx, gy = (_steps(concat([grey, grey.cut(-1, None, axis)], axis), axis) for axis in (1, 0))
    return where(gy.equals(0), 0, gy / gx).op("Atan")


def _by_mean_angle(sums: _RunningSums, boxes: Tensor) -> tuple[Tensor, Tensor]:
    means, widths, heights = sums.means(boxes.take([0, 2], axis=1), boxes.take([1, 3], axis=1))
    angles = means.reshape(-1).to(np.float32)
    return as_columns([angles.op("Cos"), angles.op("Sin")]), (widths * heights).reshape(-1) > 0


def _scharr(cells: Tensor, along: int, across: int) -> Tensor:
    """The gradient at the inner cells, with weights that favour no direction."""
    change = cells.cut(2, None, along) - cells.cut(0, -2, along)
    beside = change.cut(0, -2, across) + change.cut(2, None, across)
    return 3 * beside + 10 * change.cut(1, -1, across)


def _by_tensor(sums: _RunningSums, boxes: Tensor) -> tuple[Tensor, Tensor]:
    x1, y1, x2, y2 = boxes.split(4, 1)
    side = (_SPAN * (x2 - x1).at_least(y2 - y1)).at_least(_CELLS)
    offsets = side * (np.arange(_CELLS + 1) / _CELLS - 0.5)
    cells, widths, heights = sums.means((x1 + x2) * 0.5 + offsets, (y1 + y2) * 0.5 + offsets)
    # A cell counts if it and all around it are on the picture.
    columns, rows = (each.cut(0, -2, 1) * each.cut(2, None, 1) > 0 for each in (widths, heights))
    weights = (rows.with_axis(2) & columns.with_axis(1)).to(np.float64) * _WINDOW
    gx, gy = _scharr(cells, 2, 1), _scharr(cells, 1, 2)
    cross, spread, brightness = (
        (weights * term).reshape(0, -1).sum(1)
        for term in (gx * gy, square(gy) - square(gx), square(cells.cut(1, -1, 1).cut(1, -1, 2)))
    )
    # Half of the angle of (spread, -2 cross). ONNX Runtime has no arc tangent in float64.
    double_cos = (spread / (square(spread) + 4 * square(cross)).op("Sqrt")).clip(-1, 1)
    cos, sin = ((1 + double_cos) * 0.5).op("Sqrt"), ((1 - double_cos) * 0.5).op("Sqrt")
    known = cross.op("Abs") + spread.op("Abs") > 1e-12 * brightness
    return as_columns([cos, where(cross > 0, 0 - sin, sin)]), known
