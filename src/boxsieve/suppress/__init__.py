"""One file for each method: its stage, which declares the settings, and its function."""

from boxsieve.suppress.anisotropic import anisotropic_nms, estimate_angles
from boxsieve.suppress.cluster import cluster_nms
from boxsieve.suppress.diou import diou_nms
from boxsieve.suppress.fuse import fuse_boxes
from boxsieve.suppress.hard import batched_nms, mask_nms, nms
from boxsieve.suppress.hybrid import hybrid_nms
from boxsieve.suppress.matrix import matrix_nms
from boxsieve.suppress.overlap import box_iou, mask_iou
from boxsieve.suppress.soft import soft_nms
from boxsieve.suppress.stitch import stitch
from boxsieve.suppress.tracing import register_with_torch
from boxsieve.suppress.weighted import weighted_nms

__all__ = [
    "anisotropic_nms",
    "batched_nms",
    "box_iou",
    "cluster_nms",
    "diou_nms",
    "estimate_angles",
    "fuse_boxes",
    "hybrid_nms",
    "mask_iou",
    "mask_nms",
    "matrix_nms",
    "nms",
    "soft_nms",
    "stitch",
    "weighted_nms",
]

register_with_torch()
