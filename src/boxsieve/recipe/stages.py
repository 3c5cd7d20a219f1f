"""Every type of stage, by the name that recipe files and the command line use."""

from boxsieve.suppress.anisotropic import AnisotropicNMS
from boxsieve.suppress.cluster import ClusterNMS
from boxsieve.suppress.diou import DiouNMS
from boxsieve.suppress.fuse import FuseBoxes
from boxsieve.suppress.hard import HardNMS
from boxsieve.suppress.hybrid import HybridNMS
from boxsieve.suppress.matrix import MatrixNMS
from boxsieve.suppress.rescore import Refine, Rescore
from boxsieve.suppress.rowwise import Calibrate, ScoreFilter, TopK
from boxsieve.suppress.soft import SoftNMS
from boxsieve.suppress.stage import Stage
from boxsieve.suppress.stitch import Stitch
from boxsieve.suppress.weighted import WeightedNMS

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
STAGES = {stage.name: stage for stage in _TYPES}

PRESETS: dict[str, tuple[Stage, ...]] = {
    "article": (ScoreFilter(0.1), DiouNMS(0.7), SoftNMS(sigma=0.8), ScoreFilter(0.3)),
}
