"""Cluster-NMS, with its score penalty, distance and weighted forms."""

from dataclasses import dataclass

from boxsieve.backends.native import run
from boxsieve.backends.steps import DETECTIONS, NOT_NEGATIVE, ClusterForm, Method, Step
from boxsieve.boxes.arrays import Array
from boxsieve.boxes.columns import Geometry
from boxsieve.boxes.detections import Detections
from boxsieve.suppress import common
from boxsieve.suppress.hard import HardNMS
from boxsieve.suppress.plans import plan_for
from boxsieve.suppress.rowwise import ScoreFilter
from boxsieve.suppress.settings import ClassGroupsLike, PerClassLike, number, setting
from boxsieve.suppress.stage import BOXES_ONLY, PerClassValue, Suppression


@dataclass(frozen=True)
class ClusterNMS(Suppression):
    """Hard NMS's kept boxes, which may decay the others instead and absorb the nearest."""

    name = "cluster"
    title = "Cluster-NMS"
    summary = "suppresses boxes that overlap a better one."

    iou_threshold: PerClassValue = common.iou_threshold()
    score_penalty: bool = setting(False, "Decay scores instead of dropping boxes.", kind="flag")
    distance: bool = setting(
        False, "The score penalty, made milder for boxes whose centres lie apart.", kind="flag"
    )
    weighted: bool = setting(
        False, "Move a kept box to the mean of those with an IoU above 0.8.", kind="flag"
    )
    sigma: PerClassValue = common.sigma(0.2)
    score_threshold: PerClassValue = number(
        None, "A box stays if its score is above this; by default 0.001 if scores decay."
    )

    @property
    def geometries(self) -> tuple[str, ...]:
        return BOXES_ONLY if self.weighted else super().geometries

    @property
    def idle_settings(self) -> tuple[str, ...]:
        return () if self.decays else ("sigma",)

    @property
    def uses_areas_only(self) -> bool:
        return not self.distance

    @property
    def decays(self) -> bool:
        return self.score_penalty or self.distance

    @property
    def default_score_threshold(self) -> float | None:
        return 0.001 if self.decays else None

    def class_steps(self) -> tuple[Step, ...]:
        floor = self.score_threshold
        if floor is None:
            floor = self.default_score_threshold
        if not self.decays and not self.weighted:  # the iteration's fixed point is hard NMS
            hard = HardNMS(self.iou_threshold).steps()
            return hard if floor is None else ScoreFilter(floor).steps() + hard
        form = (
            self.decays * ClusterForm.SCORE_PENALTY
            | self.distance * ClusterForm.DISTANCE
            | self.weighted * ClusterForm.WEIGHTED
        )
        settings = self.iou_threshold, self.sigma, common.score_floor(floor)
        return (Step(Method.CLUSTER, settings, form, score_range=NOT_NEGATIVE),)


def cluster_nms(
    boxes: Array,
    scores: Array,
    iou_threshold: PerClassLike = 0.5,
    *,
    score_penalty: bool = False,
    distance: bool = False,
    weighted: bool = False,
    sigma: PerClassLike = 0.2,
    labels: Array = None,
    score_threshold: PerClassLike | None = None,
    top_k: int | None = None,
    max_output: int | None = None,
    across_classes: bool = False,
    class_groups: ClassGroupsLike = None,
    geometry: Geometry = "upright",
) -> Detections:
    """Cluster-NMS (Zheng et al. 2021) in linear memory. Plain, it keeps the rows that ``nms`` does.

    Args:
        score_penalty: Drop no box for its overlap. Instead, each box that hard NMS would keep
            multiplies the scores of all worse boxes by ``exp(-u**2 / sigma)``, with u their IoU.
        distance: The score penalty with ``R ** 0.6`` added to each factor, up to 1. R is the
            distance term of ``diou_nms``.
        weighted: Move each box that hard NMS would keep to the mean of itself and the worse boxes
            with u above 0.8, weighted by u times the undecayed score.
        score_threshold: A box stays if its score is above this, before and after any decay. By
            default 0.001 with the penalty, and none without.

    Example:
        >>> found = cluster_nms([[0, 0, 10, 10], [0, 0, 10, 6]], [0.9, 0.8], score_penalty=True)
        >>> found.indices.tolist(), found.scores.round(3).tolist()
        ([0, 1], [0.9, 0.132])
    """
    settings = iou_threshold, score_penalty, distance, weighted, sigma, score_threshold
    plan = plan_for(
        ClusterNMS, geometry, None, top_k, max_output, across_classes, class_groups, *settings
    )
    return Detections(*run(plan, DETECTIONS, (boxes, scores, labels)))
