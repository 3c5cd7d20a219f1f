"""Stitching: one set of boxes from a detector's passes over the tiles of a large picture."""

from dataclasses import dataclass

from boxsieve.backends.native import run
from boxsieve.backends.steps import DETECTIONS, NOT_NEGATIVE, Method, Step
from boxsieve.boxes.arrays import Array
from boxsieve.boxes.columns import Geometry
from boxsieve.boxes.detections import Detections
from boxsieve.suppress.hard import HardNMS
from boxsieve.suppress.plans import plan_for
from boxsieve.suppress.settings import ClassGroupsLike, PerClassLike, number
from boxsieve.suppress.stage import PerClassValue, Suppression


@dataclass(frozen=True)
class Stitch(Suppression):
    """Suppress within each tile, join what the tiles' edges cut, and end with hard NMS."""

    name = "stitch"
    title = "Stitching"
    summary = "joins the parts of objects that the edges of tiles have cut."
    since = 2

    iou_threshold: PerClassValue = number(
        0.6, "A box goes if its IoU with a kept one is above this.", (0, 1), (0.3, 0.9)
    )
    match_threshold: PerClassValue = number(
        0.6,
        "Boxes of two tiles are one object above this IoU within what both tiles see.",
        (0, 1),
        (0.3, 0.85),
    )
    edge_margin: PerClassValue = number(
        0.05,
        "A side is cut if it is within this share of the box from its tile's edge.",
        (0, 1),
        (0, 0.15),
    )
    cut_factor: PerClassValue = number(
        0.3, "The score of a box that is still cut is multiplied by this.", (0, 1), (0.05, 1)
    )

    def class_steps(self) -> tuple[Step, ...]:
        settings = self.iou_threshold, self.match_threshold, self.edge_margin, self.cut_factor
        step = Step(Method.STITCH, settings, score_range=NOT_NEGATIVE)
        joining = step._replace(needs_tiles=True, uses_size=True)
        return joining, *HardNMS(self.iou_threshold).steps()


def stitch(
    boxes: Array,
    scores: Array,
    labels: Array = None,
    *,
    tiles: Array,
    image_size: tuple[float, float] | None = None,
    iou_threshold: PerClassLike = 0.6,
    match_threshold: PerClassLike = 0.6,
    edge_margin: PerClassLike = 0.05,
    cut_factor: PerClassLike = 0.3,
    score_threshold: PerClassLike | None = None,
    top_k: int | None = None,
    max_output: int | None = None,
    across_classes: bool = False,
    class_groups: ClassGroupsLike = None,
    geometry: Geometry = "upright",
) -> Detections:
    """Merge the detections of sliced (tiled) inference, knowing where the tiles' edges are.

    A whole box stays as it is, and takes the place of its fragments in other tiles. The parts of
    an object that no tile sees whole are joined, under the row and the score of the best part.

    Args:
        boxes: All tiles' candidates, in the picture's pixels. Masks are of the whole picture.
        tiles: ``(N, 4)``, the ``x1, y1, x2, y2`` of the tile that each box came from. For a pass
            over the uncut picture, the tile is the picture.
        image_size: ``(height, width)``. Without it, the picture ends where the given tiles do.
        iou_threshold: Of the hard NMS within each tile, and of the one at the end.
        match_threshold: A cut box and a box of another tile are one object above this IoU,
            measured only up to the edges that cut them.
        edge_margin: A side is cut if it is within this share of the box from its tile's edge.
        cut_factor: The score of a box that is still cut in the end is multiplied by this.

    Example:
        >>> parts = [[440, 100, 500, 140], [480, 100, 560, 140]]
        >>> tiles = [[0, 0, 500, 500], [480, 0, 980, 500]]
        >>> stitch(parts, [0.9, 0.8], tiles=tiles).boxes.tolist()
        [[440.0, 100.0, 560.0, 140.0]]
    """
    plan = plan_for(
        Stitch,
        geometry,
        score_threshold,
        top_k,
        max_output,
        across_classes,
        class_groups,
        iou_threshold,
        match_threshold,
        edge_margin,
        cut_factor,
    )
    fields = boxes, scores, labels, None, None, None, image_size, None, tiles
    return Detections(*run(plan, DETECTIONS, fields))
