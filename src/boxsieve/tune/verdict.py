"""The outcome in words, and the evidence for a wanted recall."""

import math

import numpy as np
from scipy import stats

from boxsieve.formats.wording import class_ids
from boxsieve.recipe import ScoreFilter
from boxsieve.suppress.rescore import Refine, Rescore
from boxsieve.tune.goals import FewestFalseBoxes, Goal
from boxsieve.tune.proof import Judge, Outcome
from boxsieve.tune.ranking import passed_counts
from boxsieve.tune.result import RecallEvidence
from boxsieve.tune.scene import Scene, Stages


def recall_evidence(
    goal: FewestFalseBoxes, judge: Judge, outcome: Outcome, plain: Outcome
) -> RecallEvidence:
    weights = np.vstack([goal.scene.weights(), judge.resamples])
    found, targets = passed_counts(outcome.unseen, weights)[0], weights @ goal.targets
    recalls = found / np.maximum(targets, 1)
    # The binomial bound takes targets for independent, and the bootstrap can't see past the
    # misses that happened. Each covers the other's blind spot.
    binomial = stats.binomtest(int(found[0]), int(targets[0]), alternative="greater")
    lower = min(binomial.proportion_ci(0.95).low, judge.bounds(recalls[1:], 0.90)[0])
    last = outcome.finalist.stages[-1]
    assert isinstance(last, ScoreFilter) and isinstance(last.threshold, float)
    plain_false_boxes, plain_recall = _at_threshold(goal, plain)
    return RecallEvidence(
        wanted=goal.recall,
        reachable=_reach(goal, outcome),
        recall=float(recalls[0]),
        lower_bound=float(lower),
        score_threshold=last.threshold,
        false_boxes=_at_threshold(goal, outcome)[0],
        plain_recall=plain_recall,
        plain_false_boxes=plain_false_boxes,
        stretch=_stretch(goal),
        targets=int(targets[0]),
        targets_needed=math.ceil(math.log(0.05) / math.log(goal.recall)) if goal.recall < 1 else 0,
    )


def verdict(
    goal: Goal, used: Outcome, attempt: Outcome, plain: Outcome, name: str, quick_enough: bool
) -> str:
    """``quick_enough`` says that plain NMS is within the time budget, if there is one."""
    if used.finalist is plain.finalist:
        tried = f" (the search's gain was {_gain(goal, attempt)})" if attempt.gain.value else ""
        return f"No gain: nothing beat plain NMS on unseen pictures{tried}, so keep plain NMS."
    measure, verb = goal.name.upper(), "raises"
    if isinstance(goal, FewestFalseBoxes):
        measure, verb = f"false boxes a picture (the {_mean_over(goal)})", "cuts"
        reach = _reach(goal, plain)
        if reach < goal.recall <= _reach(goal, used):
            return (
                f"Use {name}: it reaches recall {goal.recall:g} on unseen pictures, where plain "
                f"NMS stops at {reach:.3f}, and has {used.score:.2f} {measure}."
            )
    change = (
        f"{measure} from {_figure(goal, plain.score)} to {_figure(goal, used.score)} on unseen "
        f"pictures, a gain over plain NMS of {_gain(goal, used)}"
    )
    if used.proven:
        return f"Use {name}: it {verb} {change}."
    reason = "finds too few targets" if quick_enough else "is over the time budget"
    return f"Plain NMS {reason}, so use {name}: it takes {change}."


def recall_notes(
    goal: FewestFalseBoxes, evidence: RecallEvidence, used: Outcome, plain: Outcome
) -> list[str]:
    wanted, notes = f"{evidence.wanted:g}", []
    if max(goal.ceiling, evidence.reachable) < evidence.wanted:
        notes.append(
            f"The detector can't reach recall {wanted}: even with nothing suppressed, its "
            f"candidates find only {goal.ceiling:.3f} of the targets. The recipe keeps as many as "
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
    compared = (
        ""
        if used.finalist is plain.finalist
        else f", and plain NMS {evidence.plain_false_boxes:.2f} at {evidence.plain_recall:.3f}"
    )
    notes.append(
        f"At its score threshold, the recipe leaves {evidence.false_boxes:.2f} false boxes a "
        f"picture at recall {evidence.recall:.3f} on unseen pictures{compared}. Expect that in "
        "use. The count at one recall hangs on a single target, so methods are "
        f"compared by their mean false boxes: the {_mean_over(goal)}."
    )
    if _reach(goal, plain) < min(goal.recall, goal.ceiling):
        notes.append(
            "Where a method can't reach a recall, as plain NMS can't here, its figure counts the "
            "false boxes of keeping every candidate."
        )
    return notes


def usage_notes(scene: Scene, stages: Stages, best_threshold: float) -> list[str]:
    notes = []
    if any(isinstance(stage, Refine | Rescore) for stage in stages):
        notes.append(
            "The recipe is fitted to this detector and scene. Give it candidates as they were "
            f"here: in the same pixels, and down to a score of {scene.candidates.scores.min():.2g}."
        )
    recipe = scene.recipe(stages)
    if listed := recipe.listed_classes:
        notes.append(
            "The recipe has settings for each class, so in Python give it labels with these ids: "
            f"{class_ids(listed, recipe.class_names)}. For a detector that numbers them another "
            "way, use recipe.for_classes(names)."
        )
    if isinstance(stages[-1], Rescore):
        notes.append(
            "The recipe gives scores a new scale, so an earlier score threshold doesn't carry "
            f"over. F1 is best here for scores above {best_threshold:g}."
        )
    return notes


def _figure(goal: Goal, value: float, sign: str = "") -> str:
    return f"{value:{sign}.2f}" if goal.name == "recall" else f"{100 * value:{sign}.1f}"


def _gain(goal: Goal, outcome: Outcome) -> str:
    gain = outcome.gain
    value, low, high = (_figure(goal, number, "+") for number in (gain.value, gain.low, gain.high))
    return f"{value}, with a 95% interval of {low} to {high}"


def _reach(goal: FewestFalseBoxes, outcome: Outcome) -> float:
    return float(goal.reach(outcome.unseen, goal.scene.weights())[0])


def _stretch(goal: FewestFalseBoxes) -> tuple[float, float]:
    levels = goal.levels(goal.scene.weights())
    return float(levels.min()), float(levels.max())


def _mean_over(goal: FewestFalseBoxes) -> str:
    low, high = _stretch(goal)
    return f"geometric mean over recalls {low:.3g} to {high:.3g}"


def _at_threshold(goal: FewestFalseBoxes, outcome: Outcome) -> tuple[float, float]:
    """False boxes a picture, and the recall."""
    found, false = passed_counts(outcome.unseen, goal.scene.weights())
    return float(false[0] / len(goal.scene.groups)), float(found[0] / goal.targets.sum())
