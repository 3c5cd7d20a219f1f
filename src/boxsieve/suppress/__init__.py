"""One file for each method: its stage, which declares the settings, and its function."""

from boxsieve.suppress.anisotropic import AnisotropicNMS, anisotropic_nms, estimate_angles
from boxsieve.suppress.cluster import ClusterNMS, cluster_nms
from boxsieve.suppress.diou import DiouNMS, diou_nms
from boxsieve.suppress.fuse import FuseBoxes, fuse_boxes
from boxsieve.suppress.hard import HardNMS, batched_nms, mask_nms, nms
from boxsieve.suppress.hybrid import HybridNMS, hybrid_nms
from boxsieve.suppress.matrix import MatrixNMS, matrix_nms
from boxsieve.suppress.overlap import box_iou, mask_iou
from boxsieve.suppress.rescore import Refine, Rescore
from boxsieve.suppress.rowwise import Calibrate, ScoreFilter, TopK
from boxsieve.suppress.soft import SoftNMS, soft_nms
from boxsieve.suppress.stage import Stage
from boxsieve.suppress.stitch import Stitch, stitch
from boxsieve.suppress.tracing import register_with_torch
from boxsieve.suppress.weighted import WeightedNMS, weighted_nms

__all__ = [
    "AnisotropicNMS",
    "Calibrate",
    "ClusterNMS",
    "DiouNMS",
    "FuseBoxes",
    "HardNMS",
    "HybridNMS",
    "MatrixNMS",
    "Refine",
    "Rescore",
    "ScoreFilter",
    "SoftNMS",
    "Stitch",
    "TopK",
    "WeightedNMS",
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

_TYPES: tuple[type[Stage], ...] = (
    ScoreFilter,
    TopK,
    HardNMS,
    DiouNMS,
    SoftNMS,
    HybridNMS,
    AnisotropicNMS,
    ClusterNMS,
    WeightedNMS,
    MatrixNMS,
    FuseBoxes,
    Stitch,
    Calibrate,
    Refine,
    Rescore,
)
# By the name that recipe files and the command line use.
STAGES = {stage.name: stage for stage in _TYPES}

register_with_torch()
