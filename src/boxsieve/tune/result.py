"""What a search found: the recipe, the evidence for it, and everything the report draws.

Scores are fractions (AP 0.42, not 42), or under the goals of recall, cost and count, a figure for
one picture. A gain is always positive when it is good. "Unseen" figures come from cross-validation:
each picture is scored by a recipe that was set and fitted without its group.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import ScoredBoxes, Truth

if TYPE_CHECKING:
    from boxsieve.evaluate import Evaluation
    from boxsieve.recipe import Recipe

GoalName = Literal["ap", "ap50", "f1", "recall", "cost", "count"]
_LOWER_IS_BETTER = {"recall": "mean false boxes", "cost": "cost", "count": "counting error"}


def goal_label(goal: GoalName) -> str:
    return _LOWER_IS_BETTER.get(goal, goal.upper())


def figure(goal: GoalName, value: float, sign: str = "") -> str:
    """A score or a gain as people see it: AP and F1 in points."""
    return f"{value:{sign}z.2f}" if goal in _LOWER_IS_BETTER else f"{100 * value:{sign}z.1f}"


@dataclass(frozen=True, slots=True)
class Interval:
    """An estimate with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One method at its own best, or one whole recipe.

    Attributes:
        name: For people, such as ``"Soft-NMS"``.
        recipe: With the settings that are best on all the pictures.
        score: The goal's value on unseen pictures.
        gain: Over the baseline, on unseen pictures.
        microseconds: The recipe's time for one picture, on one thread.
    """

    name: str
    recipe: "Recipe"
    score: float
    gain: Interval
    microseconds: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Curve:
    """Precision and false boxes a picture against recall, at IoU 0.5, on unseen pictures.

    The arrays have one length, and end at the highest recall reached.
    """

    name: str
    recall: NDArray[np.float64]
    precision: NDArray[np.float64]
    false_boxes: NDArray[np.float64]


@dataclass(frozen=True, eq=False, kw_only=True)
class Sensitivity:
    """How the goal moves with one setting while the others stay put, on all the pictures.

    Attributes:
        stage: The stage's name in a recipe file.
        setting: The setting's name.
        values: Rising.
        scores: The goal at each value.
        best: The value in use.
        log: The values are evenly spaced on a logarithmic axis.
        in_recipe: The stage is in the returned recipe; otherwise this is a method on its own.
    """

    stage: str
    setting: str
    values: NDArray[np.float64]
    scores: NDArray[np.float64]
    best: float
    log: bool
    in_recipe: bool


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One recipe that the search tried on all the pictures. ``score`` guided it, so it flatters."""

    number: int
    method: str
    settings: Mapping[str, float | int | str | bool]
    score: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Overlaps:
    """Histograms of a target's best candidate's overlap with the other candidates of its class.

    Attributes:
        measure: Which overlap.
        edges: The bins' edges.
        duplicates: Counts of candidates on the same target, which should go.
        neighbours: Counts of the best candidates of other targets that touch it, which should stay.
        threshold: The best threshold of hard NMS (for IoU) or of DIoU-NMS.
    """

    measure: Literal["iou", "diou"]
    edges: NDArray[np.float64]
    duplicates: NDArray[np.int64]
    neighbours: NDArray[np.int64]
    threshold: float


@dataclass(frozen=True, kw_only=True)
class Ellipse:
    """Settings of anisotropic NMS, fitted to where ghosts lie. ``angle`` is for ``"fixed"``."""

    along: float
    across: float
    max_score_ratio: float
    direction: str
    angle: float = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class GhostMap:
    """Where other boxes lie around detected targets after plain NMS.

    Positions are ``(N, 2)``: along the ellipse's direction in long sides of the target's box, and
    across it in short sides, so the ellipse has the half-axes ``along`` and ``across`` here.

    Attributes:
        ghosts: False boxes.
        ghost_ratios: Their scores over the target's.
        targets: Other true targets.
        target_ratios: Their scores over the target's.
        ellipse: None where no ellipse removes ghosts without losing targets.
        in_recipe: The returned recipe uses it.
    """

    ghosts: NDArray[np.float64]
    ghost_ratios: NDArray[np.float64]
    targets: NDArray[np.float64]
    target_ratios: NDArray[np.float64]
    ellipse: Ellipse | None
    in_recipe: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class PictureErrors:
    """A recipe's errors in each picture, at IoU 0.5 and its own score thresholds.

    ``overlap`` sums, over each picture's found targets, the IoU with the box that found it.
    """

    misses: NDArray[np.int64]
    false_boxes: NDArray[np.int64]
    overlap: NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class RecallEvidence:
    """How well the labelled pictures support a wanted recall.

    Attributes:
        subject: The class's name, or "the other classes"; empty for all classes together.
        wanted: The recall asked for.
        reachable: The highest recall that the recipe reaches at any score threshold, on unseen
            pictures.
        recall: At the recipe's score threshold, on unseen pictures.
        lower_bound: Its one-sided 95% lower confidence bound.
        score_threshold: The last stage of the recipe.
        false_boxes: False boxes a picture at that threshold, on unseen pictures.
        plain_recall: The recall of the baseline at its own threshold, on unseen pictures.
        plain_false_boxes: Its false boxes a picture there.
        stretch: The lowest and the highest recall that the goal's scores are averaged over.
        targets: How many targets are labelled.
        targets_needed: The fewest that could show the wanted recall, if none were missed; 0 for a
            recall of 1, which no number can show.
    """

    subject: str
    wanted: float
    reachable: float
    recall: float
    lower_bound: float
    score_threshold: float
    false_boxes: float
    plain_recall: float
    plain_false_boxes: float
    stretch: tuple[float, float]
    targets: int
    targets_needed: int


@dataclass(frozen=True, kw_only=True)
class View:
    """A way to show a picture to the model, with its passes and seconds a picture, and its AP."""

    name: str
    passes: float
    seconds: float
    ap: float
    chosen: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class TuneResult:
    """The outcome of :func:`boxsieve.tune.tune`.

    Attributes:
        verdict: The outcome in a sentence.
        certainty: How sure the gain is, in a sentence. Empty if the baseline was kept.
        improved: False where nothing is expected to beat the baseline, which is then the recipe.
        proven: The whole 95% interval of the gain is above zero.
        goal: What was optimised.
        chosen: The recipe to use, with its evidence.
        baseline: What the user runs today; by default plain NMS: hard, at IoU 0.5.
        best_hard: Hard NMS at its best IoU threshold.
        methods: Every method at its own best, and each kind of fitted recipe, best first.
        curves: The baseline first, then the chosen recipe, then the best single method.
        sensitivity: One for each numeric setting.
        trials: In the order tried.
        overlaps: For IoU and for DIoU.
        ghosts: The map of ghosts.
        before: The baseline's errors.
        after: The chosen recipe's errors, on the pictures that it was fitted to.
        changed: Positions of the pictures whose errors changed, the largest change first.
        unseen_before: The baseline's whole ranking. Its column ``"passed"`` marks the boxes above
            thresholds that were set without their pictures.
        unseen_after: The same for the chosen recipe, fitted without those pictures too.
        evaluation_before: Of the baseline's boxes that passed.
        evaluation_after: Of the chosen recipe's.
        recalls: Under the recall goal, one for each score threshold.
        views: With a model, the ways to show it a picture that were tried.
        notes: Warnings and remarks, as sentences.
        candidates: Those of the truth's classes, with its pictures and its class ids.
        baseline_candidates: Likewise those that the baseline ran on, mostly the same.
        truth: The labelled boxes.
        groups: For each picture, the group of like pictures that it was kept with.
        scenes: How many independent scenes the pictures are worth.
        folds: How many parts the groups were dealt into.
        seed: The search's seed.
        seconds: How long this run took.
        interrupted: The search was stopped before its budget was spent.
    """

    verdict: str
    certainty: str
    improved: bool
    proven: bool
    goal: GoalName
    chosen: Entry
    baseline: Entry
    best_hard: Entry
    methods: tuple[Entry, ...]
    curves: tuple[Curve, ...]
    sensitivity: tuple[Sensitivity, ...]
    trials: tuple[Trial, ...]
    overlaps: tuple[Overlaps, ...]
    ghosts: GhostMap
    before: PictureErrors
    after: PictureErrors
    changed: NDArray[np.int64]
    unseen_before: ScoredBoxes
    unseen_after: ScoredBoxes
    evaluation_before: "Evaluation"
    evaluation_after: "Evaluation"
    recalls: tuple[RecallEvidence, ...]
    notes: tuple[str, ...]
    candidates: ScoredBoxes
    baseline_candidates: ScoredBoxes
    truth: Truth
    groups: NDArray[np.int64]
    scenes: int
    folds: int
    seed: int
    seconds: float
    interrupted: bool
    views: tuple[View, ...] = ()

    @property
    def recipe(self) -> "Recipe":
        """The recipe to use."""
        return self.chosen.recipe

    @property
    def recall(self) -> RecallEvidence | None:
        """Only under the recall goal. Of several, the one that is least sure."""
        return min(self.recalls, key=lambda each: each.lower_bound - each.wanted, default=None)

    @property
    def lower_is_better(self) -> bool:
        """The score is a count or a cost, and a gain is its fall."""
        return self.goal in _LOWER_IS_BETTER

    @property
    def goal_label(self) -> str:
        """The goal's name for people."""
        return goal_label(self.goal)

    @property
    def display_scale(self) -> float:
        """What to multiply scores and gains by for display: AP and F1 are shown in points."""
        return 1.0 if self.lower_is_better else 100.0
