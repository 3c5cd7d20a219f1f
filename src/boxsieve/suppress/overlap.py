"""The overlap of every box with every other."""

from typing import Any

from boxsieve import _core
from boxsieve.backends.steps import OVERLAPS
from boxsieve.boxes.arrays import Array, device_of, plain, uncompiled, working_type
from boxsieve.boxes.checks import box_rows, checked_boxes
from boxsieve.boxes.columns import GEOMETRIES, Geometry
from boxsieve.boxes.masks import core_mask_pair
from boxsieve.boxes.transfer import to_device
from boxsieve.suppress.diou import DiouNMS
from boxsieve.suppress.settings import checked_choice


@uncompiled
def box_iou(
    a: Array, b: Array, *, overlap: str = "iou", beta: float = 1.0, geometry: Geometry = "upright"
) -> Array:
    """The ``(N, M)`` overlaps of ``(N, 4)`` and ``(M, 4)`` boxes, exactly as suppression sees them.

    Args:
        overlap: ``"iou"``, ``"giou"``, ``"diou"``, ``"ciou"`` or ``"ios"``.
        beta: The power of DIoU's distance term.
        geometry: ``"rotated"`` takes ``(N, 5)`` boxes, as for ``nms``.

    Returns:
        An array, or a tensor on the device of ``a``. For gradients, see ``boxsieve.losses``.

    Example:
        >>> box_iou([[0, 0, 10, 10]], [[0, 0, 10, 5], [50, 50, 60, 60]]).tolist()
        [[0.5, 0.0]]
        >>> box_iou([[0, 0, 6, 6, 0]], [[0, 0, 6, 6, 0.7854]], geometry="rotated").round(3).tolist()
        [[0.707]]
    """
    kind = OVERLAPS.index(checked_choice(overlap, OVERLAPS, "overlap"))
    named = checked_choice(geometry, GEOMETRIES, "geometry")
    if beta != 1 and (OVERLAPS[kind] != "diou" or not isinstance(DiouNMS(beta=beta).beta, float)):
        raise ValueError('beta is one number, and belongs to the overlap "diou"')
    settings = kind, float(beta), _core.GEOMETRIES.index(named)
    first, second = core_mask_pair(a, b) if named == "mask" else (a, b)
    overlaps = _core.overlaps(first, second, *settings)
    if overlaps is None:
        first, second = _checked_pair(a, b, named)
        overlaps = _core.overlaps(first, second, *settings)
    return to_device(overlaps, device_of(a))


def mask_iou(a: Any, b: Any, *, overlap: str = "iou") -> Array:
    """The ``(N, M)`` float64 overlaps of masks, given as for ``mask_nms``. An empty mask has 0.

    Example:
        >>> mask_iou([[[1, 1], [0, 0]]], [[[1, 0], [0, 0]], [[0, 0], [1, 1]]]).tolist()
        [[0.5, 0.0]]
    """
    return box_iou(a, b, overlap=overlap, geometry="mask")


def _checked_pair(a: Array, b: Array, geometry: str) -> list[Array]:
    pair = {name: box_rows(each, name, geometry) for name, each in (("a", a), ("b", b))}
    dtype = working_type(*pair.values())
    checked = [checked_boxes(plain(each, dtype), name) for name, each in pair.items()]
    return [plain(each, working_type(*checked)) for each in checked]
