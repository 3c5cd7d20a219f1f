"""What differs between upright and rotated boxes, as in csrc/kernels/block.hpp and rotated.hpp."""

from collections.abc import Sequence

import numpy as np

from boxsieve.export.functions import as_columns, concat, where
from boxsieve.export.graph import Tensor
from boxsieve.export.steps.rectangle import InHostFrame, shared_area

# Boxes' numbers by name, as lists or as one side of a matrix.
Columns = dict[str, Tensor]


class Upright:
    """Rows of ``x1, y1, x2, y2``."""

    width = 4
    form = "x1 y1 x2 y2"

    def sides(self, boxes: Tensor) -> Tensor:
        """A row of widths and a row of heights."""
        rows = boxes.transposed()
        return rows[2:] - rows[:2]

    def columns(self, boxes: Tensor) -> Columns:
        """The bounds, the area, and whatever else the shape's overlaps read."""
        x1, y1, x2, y2 = boxes.columns(4)
        return {"x1": x1, "y1": y1, "x2": x2, "y2": y2, "area": (x2 - x1) * (y2 - y1)}

    def frame(self, own: Columns) -> list[Tensor]:
        """The centre's x and y, the width and the height."""
        x1, y1, x2, y2 = (own[name] for name in ("x1", "y1", "x2", "y2"))
        return [(x1 + x2) * 0.5, (y1 + y2) * 0.5, x2 - x1, y2 - y1]

    def intersection(self, a: Columns, b: Columns) -> Tensor:
        width = a["x2"].at_most(b["x2"]) - a["x1"].at_least(b["x1"])
        height = a["y2"].at_most(b["y2"]) - a["y1"].at_least(b["y1"])
        return width.op("Relu") * height.op("Relu")

    def enclosure(self, a: Columns, b: Columns) -> tuple[Tensor, Tensor]:
        """The area and the squared diagonal of the box around both."""
        width = a["x2"].at_least(b["x2"]) - a["x1"].at_most(b["x1"])
        height = a["y2"].at_least(b["y2"]) - a["y1"].at_most(b["y1"])
        return width * height, width * width + height * height

    def offsets(self, boxes: Sequence[Tensor], first: Sequence[Tensor]) -> list[Tensor]:
        """What can be averaged and given to ``moved``, from the columns of two sets of rows."""
        return [theirs - ours for theirs, ours in zip(boxes, first, strict=True)]

    def relative(self, a: Columns, b: Columns) -> list[Tensor]:
        """How ``b`` differs on each axis of ``adjusted``, in ``a``'s ``width`` and ``height``."""
        # Differences of corners stay exact far from the origin, and those of centres don't.
        x1, y1, x2, y2 = (b[name] - a[name] for name in ("x1", "y1", "x2", "y2"))
        width, height = a["width"], a["height"]
        shift = [(x1 + x2) / (width * 2), (y1 + y2) / (height * 2)]
        return [*shift, (x2 - x1) / width, (y2 - y1) / height]

    def moved(self, boxes: Tensor, offsets: Tensor) -> Tensor:
        moved = (boxes.to(offsets.dtype) + offsets).to(np.float32)
        return moved.at_least(moved.take([0, 1, 0, 1], axis=1))

    def adjusted(
        self, boxes: Tensor, shift: Tensor, growth: Tensor, turn: Tensor | None = None
    ) -> Tensor:
        """``shift`` and ``growth`` have two columns, in shares of each box's own sides."""
        sides = self.sides(boxes).transposed()
        return self.moved(boxes, concat([(shift - growth) * sides, (shift + growth) * sides], 1))

    def long_side(self, boxes: Tensor) -> Tensor:
        """The cosine and the sine of its direction."""
        width, height = self.sides(boxes).rows(2)
        return boxes.like([[0, 1], [1, 0]])[(width >= height).to(np.int64)]


class Rotated(Upright):
    """Rows of ``cx, cy, w, h, angle``."""

    width = 5
    form = "cx cy w h angle"

    def sides(self, boxes: Tensor) -> Tensor:
        return boxes.transposed()[2:4]

    def columns(self, boxes: Tensor) -> Columns:
        x, y, w, h, angle = boxes.columns(5)
        cos, sin = _heading(angle)
        own = {
            "x": x,
            "y": y,
            "half_width": w * 0.5,
            "half_height": h * 0.5,
            "cos": cos,
            "sin": sin,
        }
        for axis, centre, along, across in (("x", x, cos, sin), ("y", y, sin, cos)):
            reach = own["half_width"] * along.abs() + own["half_height"] * across.abs()
            reach = reach + (centre.abs() + reach) * (4 * np.finfo(boxes.dtype).eps)
            own |= {f"{axis}1": centre - reach, f"{axis}2": centre + reach}
        return own | {"area": w * h, "angle": angle}

    def frame(self, own: Columns) -> list[Tensor]:
        return [own["x"], own["y"], own["half_width"] * 2, own["half_height"] * 2]

    def intersection(self, a: Columns, b: Columns) -> Tensor:
        most = super().intersection(a, b)
        if most.graph.static:
            return shared_area(a, b).at_most(most)
        # The exact area is long work, and few pairs' bounds touch.
        places = (most > 0).op("NonZero", dtype=np.int64)
        rows, columns = places[0], places[1]
        ours = {name: each.without_axis(1)[rows] for name, each in a.items()}
        theirs = {name: each[columns] for name, each in b.items()}
        return most.op("ScatterND", places.transposed(), shared_area(ours, theirs)).at_most(most)

    def enclosure(self, a: Columns, b: Columns) -> tuple[Tensor, Tensor]:
        (w1, h1), (w2, h2) = InHostFrame(a, b).joint_sides(), InHostFrame(b, a).joint_sides()
        return (w1 * h1).at_most(w2 * h2), (w1 * w1 + h1 * h1).at_most(w2 * w2 + h2 * h2)

    def offsets(self, boxes: Sequence[Tensor], first: Sequence[Tensor]) -> list[Tensor]:
        """Each box is first spelled with the angle nearest to that of the first."""
        x, y, w, h, angle = boxes
        turn = angle - first[4]
        quarters = (turn * (2 / np.pi)).op("Round")
        odd = (quarters - (quarters * 0.5).op("Round") * 2).abs()
        sides = w * (1 - odd) + h * odd, h * (1 - odd) + w * odd
        return [*super().offsets([x, y, *sides], first[:4]), turn - quarters * (np.pi / 2)]

    def relative(self, a: Columns, b: Columns) -> list[Tensor]:
        cos, sin, width, height = a["cos"], a["sin"], a["width"], a["height"]
        dx, dy, dw, dh, turn = self.offsets(*([*self.frame(own), own["angle"]] for own in (b, a)))
        shift = [(dx * cos + dy * sin) / width, (dy * cos - dx * sin) / height]
        return [*shift, dw / width, dh / height, turn]

    def moved(self, boxes: Tensor, offsets: Tensor) -> Tensor:
        moved = (boxes.to(offsets.dtype) + offsets).to(np.float32)
        return moved.at_least([-np.inf, -np.inf, 0, 0, -np.inf])

    def adjusted(
        self, boxes: Tensor, shift: Tensor, growth: Tensor, turn: Tensor | None = None
    ) -> Tensor:
        sides = self.sides(boxes).transposed()
        along, across = (shift * sides).columns(2)
        cos, sin = _heading(boxes.take(4, axis=1))
        centres = as_columns([along * cos - across * sin, along * sin + across * cos])
        turn = along * 0 if turn is None else turn
        return self.moved(boxes, concat([centres, 2 * growth * sides, turn.with_axis(1)], 1))

    def long_side(self, boxes: Tensor) -> Tensor:
        cos, sin = _heading(boxes.take(4, axis=1))
        width, height = self.sides(boxes).transposed().split(2, 1)
        return where(width >= height, as_columns([cos, sin]), as_columns([0 - sin, cos]))


Shape = Upright
SHAPES = {"upright": Upright(), "rotated": Rotated()}


def _heading(angle: Tensor) -> tuple[Tensor, Tensor]:
    return angle.op("Cos"), angle.op("Sin")
