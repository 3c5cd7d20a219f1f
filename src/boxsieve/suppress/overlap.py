"""The overlap of every box with every other."""

from boxsieve import _core
from boxsieve.backends.steps import (
    OVERLAPS,
)
from boxsieve.boxes.arrays import Array, device_of, plain, to_device, working_type
from boxsieve.boxes.checks import box_rows, checked_boxes
from boxsieve.suppress.diou import DiouNMS
from boxsieve.suppress.settings import (
    checked_choice,
)


def box_iou(a: Array, b: Array, *, overlap: str = "iou", beta: float = 1.0) -> Array:
    """The ``(N, M)`` overlaps of ``(N, 4)`` and ``(M, 4)`` boxes, exactly as suppression sees them.

    Args:
        overlap: ``"iou"``, ``"giou"``, ``"diou"``, ``"ciou"`` or ``"ios"``.
        beta: The power of DIoU's distance term.

    Returns:
        An array, or a tensor on the device of ``a``. For gradients, see ``boxsieve.losses``.

    Example:
        >>> box_iou([[0, 0, 10, 10]], [[0, 0, 10, 5], [50, 50, 60, 60]]).tolist()
        [[0.5, 0.0]]
    """
    kind = OVERLAPS.index(checked_choice(overlap, OVERLAPS, "overlap"))
    if beta != 1 and (OVERLAPS[kind] != "diou" or not isinstance(DiouNMS(beta=beta).beta, float)):
        raise ValueError('beta is one number, and belongs to the overlap "diou"')
    first, second = box_rows(a, "a"), box_rows(b, "b")
    dtype = working_type(first, second)
    first, second = (
        checked_boxes(plain(first, dtype), "a"),
        checked_boxes(plain(second, dtype), "b"),
    )
    dtype = working_type(first, second)
    overlaps = _core.overlaps(plain(first, dtype), plain(second, dtype), kind, float(beta))
    return to_device(overlaps, device_of(a))
