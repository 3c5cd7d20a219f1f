"""What a search found: the recipe, the evidence for it, and everything the report draws.

Scores are fractions (AP 0.42, not 42), except under the recall goal, where they are false boxes a
picture, as a geometric mean over a stretch of recalls. A gain is always positive when it is good.
"Unseen" figures come from nested cross-validation: each picture is scored by a recipe that was
chosen and fitted without its group.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import ScoredBoxes, Truth

if TYPE_CHECKING:
    from boxsieve.recipe import Recipe

GoalName = Literal["ap", "ap50", "f1", "recall"]


@dataclass(frozen=True, slots=True)
class Interval:
    """An estimate with its 95% bootstrap interval."""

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
        gain: Over plain NMS, on unseen pictures.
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
    """A recipe's errors in each picture at IoU 0.5, among scores above ``score_threshold``.

    The threshold is the one with the best F1, or under the recall goal the one for that recall.
    ``overlap`` sums, over each picture's found targets, the IoU with the box that found it.
    """

    score_threshold: float
    misses: NDArray[np.int64]
    false_boxes: NDArray[np.int64]
    overlap: NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class RecallEvidence:
    """How well the labelled pictures support a wanted recall.

    Attributes:
        wanted: The recall asked for.
        reachable: The highest recall that the recipe reaches at any score threshold, on unseen
            pictures.
        recall: At the recipe's score threshold, on unseen pictures.
        lower_bound: Its one-sided 95% lower confidence bound.
        score_threshold: The last stage of the recipe.
        false_boxes: False boxes a picture at that threshold, on unseen pictures.
        plain_recall: The recall of plain NMS at its own threshold, on unseen pictures.
        plain_false_boxes: Its false boxes a picture there.
        stretch: The lowest and the highest recall that the goal's scores are averaged over.
        targets: How many targets are labelled.
        targets_needed: The fewest that could show the wanted recall, if none were missed; 0 for a
            recall of 1, which no number can show.
    """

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


@dataclass(frozen=True, eq=False, kw_only=True)
class TuneResult:
    """The outcome of :func:`boxsieve.tune.tune`.

    Attributes:
        verdict: The outcome in a sentence.
        improved: False where nothing beat plain NMS, which is then the recipe.
        goal: What was optimised.
        chosen: The recipe to use, with its evidence.
        baseline: Plain NMS: hard, at IoU 0.5.
        methods: Every method at its own best, and each kind of fitted recipe, best first.
        curves: Plain NMS first, then the chosen recipe, then the best single method.
        sensitivity: One for each numeric setting.
        trials: In the order tried.
        overlaps: For IoU and for DIoU.
        ghosts: The map of ghosts.
        before: Plain NMS's errors.
        after: The chosen recipe's errors, on the pictures that it was fitted to.
        changed: Positions of the pictures whose errors changed, the largest change first.
        recall: Only under the recall goal.
        notes: Warnings and remarks, as sentences.
        candidates: With the same pictures in the same order, and the same class ids, as ``truth``.
        truth: The labelled boxes.
        groups: For each picture, the group of like pictures that it was kept with.
        folds: How many parts the groups were dealt into.
        seed: The search's seed.
        seconds: How long this run took.
        interrupted: The search was stopped before its budget was spent.
    """

    verdict: str
    improved: bool
    goal: GoalName
    chosen: Entry
    baseline: Entry
    methods: tuple[Entry, ...]
    curves: tuple[Curve, ...]
    sensitivity: tuple[Sensitivity, ...]
    trials: tuple[Trial, ...]
    overlaps: tuple[Overlaps, ...]
    ghosts: GhostMap
    before: PictureErrors
    after: PictureErrors
    changed: NDArray[np.int64]
    recall: RecallEvidence | None
    notes: tuple[str, ...]
    candidates: ScoredBoxes
    truth: Truth
    groups: NDArray[np.int64]
    folds: int
    seed: int
    seconds: float
    interrupted: bool

    @property
    def recipe(self) -> "Recipe":
        """The recipe to use."""
        return self.chosen.recipe

    @property
    def goal_label(self) -> str:
        """The goal's name for people."""
        return "mean false boxes" if self.goal == "recall" else self.goal.upper()

    @property
    def display_scale(self) -> float:
        """What to multiply scores and gains by for display: AP and F1 are shown in points."""
        return 1.0 if self.goal == "recall" else 100.0
