"""How well the labelled pictures support a wanted recall."""

import math

import numpy as np
from scipy import stats

from boxsieve.tune.goals import Values
from boxsieve.tune.ranking import passed_counts
from boxsieve.tune.recall import FewestFalseBoxes
from boxsieve.tune.result import RecallEvidence
from boxsieve.tune.validation import CrossValidation, Finalist


def recall_evidence(
    goal: FewestFalseBoxes, validation: CrossValidation, chosen: Finalist, thresholds: Values
) -> tuple[RecallEvidence, ...]:
    """One for each of the goal's lanes."""
    weights, pictures = validation.weights, len(goal.data.groups)
    reach, levels = goal.reach(chosen.unseen, weights[:1])[0], goal.levels(weights[:1])
    lanes = (each.unseen.by_lane(goal.lanes) for each in (chosen, validation.baseline))
    evidence = []
    for at, (ours, theirs) in enumerate(zip(*lanes, strict=True)):
        (found, false), targets = passed_counts(ours, weights), weights @ goal.targets[:, at]
        plain_found, plain_false = passed_counts(theirs, weights[:1])
        recalls = (found / np.maximum(targets, 1))[targets > 0]
        # The binomial bound takes targets for independent, and the bootstrap can't see past the
        # misses that happened. Each covers the other's blind spot.
        # A fold's threshold may be lower than the recipe's, which keeps only so many.
        counted = min(int(found[0]), goal.to_keep(at, targets[0]))
        binomial = stats.binomtest(counted, int(targets[0]), alternative="greater")
        lower = min(binomial.proportion_ci(0.95).low, validation.interval(recalls, 0.90).low)
        wanted = float(goal.wanted[at])
        evidence.append(
            RecallEvidence(
                subject=_subject(goal, at),
                wanted=wanted,
                reachable=float(reach[at]),
                recall=float(recalls[0]),
                lower_bound=max(float(lower), 0.0),
                score_threshold=float(thresholds[at]),
                false_boxes=float(false[0] / pictures),
                plain_recall=float(plain_found[0] / targets[0]),
                plain_false_boxes=float(plain_false[0] / pictures),
                stretch=(float(levels[..., at].min()), float(levels[..., at].max())),
                targets=int(targets[0]),
                targets_needed=math.ceil(math.log(0.05) / math.log(wanted)) if wanted < 1 else 0,
            )
        )
    return tuple(evidence)


def recall_notes(
    goal: FewestFalseBoxes, evidence: tuple[RecallEvidence, ...], baseline: Finalist
) -> list[str]:
    notes = [
        f"For {each.subject}: {note}" if each.subject else note
        for each, ceiling in zip(evidence, goal.ceiling, strict=True)
        for note in _doubts(each, ceiling)
    ]
    notes.append(
        "The count at one recall hangs on a single target, so methods are compared by their mean "
        f"false boxes: the {mean_over(goal)}. In use, expect the count at the score threshold."
    )
    reach = goal.reach(baseline.unseen, goal.data.weights())[0]
    if (reach < np.minimum(goal.wanted, goal.ceiling)).any():
        notes.append(
            "Where a method can't reach a recall, as the baseline can't here, its figure counts "
            "the false boxes of keeping every candidate."
        )
    return notes


def mean_over(goal: FewestFalseBoxes) -> str:
    if goal.lanes > 1:
        return "geometric mean over recalls up to each class's own"
    levels = goal.levels(goal.data.weights())
    return f"geometric mean over recalls {levels.min():.3g} to {levels.max():.3g}"


def _subject(goal: FewestFalseBoxes, lane: int) -> str:
    labels = goal.data.classes[goal.lane_of_class == lane]
    if goal.lanes == 1:
        return ""
    return goal.data.truth.class_name(labels[0]) if len(labels) == 1 else "the other classes"


def _doubts(evidence: RecallEvidence, ceiling: float) -> list[str]:
    wanted, notes = f"{evidence.wanted:g}", []
    if max(ceiling, evidence.reachable) < evidence.wanted:
        notes.append(
            f"The detector can't reach recall {wanted}: even with nothing suppressed, its "
            f"candidates find only {ceiling:.3f} of the targets. The recipe keeps as many as "
            "it can. Lower the detector's own score threshold, or improve the detector."
        )
    elif evidence.reachable < evidence.wanted:
        notes.append(
            f"The recipe can't reach recall {wanted}: at any score threshold it finds at most "
            f"{evidence.reachable:.3f} of the targets in unseen pictures."
        )
    if evidence.wanted == 1:
        notes.append("Any labelled set is too small to show a recall of exactly 1.")
    elif evidence.targets < evidence.targets_needed:
        notes.append(
            f"The labelled set is too small to support recall {wanted}: that takes at least "
            f"{evidence.targets_needed} targets with none missed, and it has {evidence.targets}."
        )
    elif evidence.lower_bound < evidence.wanted <= evidence.reachable:
        notes.append(
            f"The recall's lower bound, {evidence.lower_bound:.3f}, is below {wanted}. To be sure "
            f"of {wanted}, ask for a higher recall or label more pictures."
        )
    return notes
