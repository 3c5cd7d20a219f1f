"""Exact, fast non-maximum suppression, tuned to your scene.

Importing this loads NumPy and the core. Everything else loads on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from boxsieve.backends.options import (
    get_gpu_backend,
    get_instruction_set,
    get_threads,
    instruction_sets,
    set_gpu_backend,
    set_instruction_set,
    set_threads,
)
from boxsieve.boxes.convert import box_convert
from boxsieve.boxes.detections import Detections
from boxsieve.suppress import (
    anisotropic_nms,
    batched_nms,
    box_iou,
    cluster_nms,
    diou_nms,
    estimate_angles,
    fuse_boxes,
    hybrid_nms,
    mask_iou,
    mask_nms,
    matrix_nms,
    nms,
    soft_nms,
    stitch,
    weighted_nms,
)

if TYPE_CHECKING:
    from boxsieve.heads import postprocess
    from boxsieve.interop import from_supervision, to_supervision
    from boxsieve.recipe import (
        AnisotropicNMS,
        Calibrate,
        ClusterNMS,
        DiouNMS,
        Explanation,
        FuseBoxes,
        HardNMS,
        HybridNMS,
        MatrixNMS,
        Recipe,
        Refine,
        Rescore,
        ScoreFilter,
        SoftNMS,
        Stitch,
        TopK,
        WeightedNMS,
    )

__all__ = [
    "AnisotropicNMS",
    "Calibrate",
    "ClusterNMS",
    "Detections",
    "DiouNMS",
    "Explanation",
    "FuseBoxes",
    "HardNMS",
    "HybridNMS",
    "MatrixNMS",
    "Recipe",
    "Refine",
    "Rescore",
    "ScoreFilter",
    "SoftNMS",
    "Stitch",
    "TopK",
    "WeightedNMS",
    "anisotropic_nms",
    "batched_nms",
    "box_convert",
    "box_iou",
    "cluster_nms",
    "diou_nms",
    "estimate_angles",
    "from_supervision",
    "fuse_boxes",
    "get_gpu_backend",
    "get_instruction_set",
    "get_threads",
    "hybrid_nms",
    "instruction_sets",
    "mask_iou",
    "mask_nms",
    "matrix_nms",
    "nms",
    "postprocess",
    "set_gpu_backend",
    "set_instruction_set",
    "set_threads",
    "soft_nms",
    "stitch",
    "to_supervision",
    "weighted_nms",
]

_HOME_OF = {"postprocess": "heads", "from_supervision": "interop", "to_supervision": "interop"}
_SUBPACKAGES = ("evaluate", "export", "formats", "losses", "pictures", "recipe", "report", "tune")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"boxsieve.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("boxsieve")
    if name not in __all__:
        raise AttributeError(f"module 'boxsieve' has no attribute {name!r}")
    value = getattr(import_module(f"boxsieve.{_HOME_OF.get(name, 'recipe')}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBPACKAGES])
