"""Turns the cross-validated finalists into the result that users and the report see."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from boxsieve.recipe import AnisotropicNMS, Calibrate
from boxsieve.suppress.rescore import Refine, Rescore
from boxsieve.tune import diagnostics, verdict
from boxsieve.tune.ghosts import Ghosts
from boxsieve.tune.goals import FewestFalseBoxes, Goal
from boxsieve.tune.groups import FOLDS
from boxsieve.tune.plans import SINGLE_METHOD, TITLES
from boxsieve.tune.proof import Finalist, Judge, Outcome
from boxsieve.tune.result import Entry, Sensitivity, Trial, TuneResult
from boxsieve.tune.scene import Stages
from boxsieve.tune.space import stage_name
from boxsieve.tune.study import Attempt

_ADDITIONS = {Calibrate: "calibrated boxes", Refine: "refined boxes", Rescore: "fitted scores"}


@dataclass(frozen=True)
class Run:
    """Facts about the search that the result passes on."""

    seed: int
    started: float
    interrupted: bool
    notes: tuple[str, ...]


def gather(judge: Judge, finalists: Sequence[Finalist], ghosts: Ghosts, run: Run) -> TuneResult:
    goal, scene = judge.goal, judge.scene
    used, attempt = judge.decide(finalists)
    plain = judge.outcome([judge.plain])
    others = [judge.outcome([each]) for each in finalists if each is not judge.plain]
    others.sort(key=lambda outcome: -outcome.gain.value)
    singles = [each for each in others if each.finalist.plan.complexity == SINGLE_METHOD]
    stages = used.finalist.stages
    is_plain = used.finalist is judge.plain
    name = "Plain NMS" if is_plain else _title(stages)
    baseline = _entry(judge, plain)

    drawn = {"Plain NMS": plain, name: used}
    drawn |= {
        each.finalist.plan.name: each for each in singles[:1] if each.finalist is not used.finalist
    }
    before, after = (diagnostics.picture_errors(goal, o.finalist.stages) for o in (plain, used))
    notes = [*run.notes, *verdict.usage_notes(scene, stages, after.score_threshold)]
    recall = None
    if isinstance(goal, FewestFalseBoxes):
        recall = verdict.recall_evidence(goal, judge, used, plain)
        notes = verdict.recall_notes(goal, recall, used, plain) + notes
    has_ellipse = any(isinstance(stage, AnisotropicNMS) for stage in stages)
    return TuneResult(
        verdict=verdict.verdict(goal, used, attempt, plain, name, judge.plain in finalists),
        improved=not is_plain,
        goal=goal.name,
        chosen=baseline if is_plain else replace(_entry(judge, used), name=name),
        baseline=baseline,
        methods=tuple(_entry(judge, outcome) for outcome in others),
        curves=tuple(
            diagnostics.unseen_curve(scene, title, outcome.fold_stages)
            for title, outcome in drawn.items()
        ),
        sensitivity=_sensitivity(goal, stages, singles),
        trials=tuple(_trial(goal, each) for each in judge.planner.attempts),
        overlaps=diagnostics.overlap_histograms(goal),
        ghosts=ghosts.map(judge.planner.ellipse(()), has_ellipse),
        before=before,
        after=after,
        changed=diagnostics.most_changed(before, after),
        recall=recall,
        notes=tuple(notes),
        candidates=scene.candidates,
        truth=scene.truth,
        groups=scene.groups,
        folds=FOLDS,
        seed=run.seed,
        seconds=time.monotonic() - run.started,
        interrupted=run.interrupted,
    )


def _entry(judge: Judge, outcome: Outcome) -> Entry:
    finalist = outcome.finalist
    return Entry(
        name=finalist.plan.name,
        recipe=judge.scene.recipe(finalist.stages),
        score=outcome.score,
        gain=outcome.gain,
        microseconds=judge.scene.microseconds(finalist.stages),
    )


def _title(stages: Stages) -> str:
    """Such as "Soft-NMS with refined boxes and fitted scores"."""
    names = (stage_name(stage) for stage in stages if stage.is_method)
    methods = " then ".join(TITLES.get(name, name) for name in names)
    additions = " and ".join(_ADDITIONS[type(s)] for s in stages if type(s) in _ADDITIONS)
    return f"{methods} with {additions}" if additions else methods


def _sensitivity(goal: Goal, stages: Stages, singles: Sequence[Outcome]) -> tuple[Sensitivity, ...]:
    results = diagnostics.sweeps(goal, stages, in_recipe=True)
    for outcome in singles:
        swept = {each.stage for each in results}
        own = outcome.finalist.stages
        if not any(stage_name(stage) in swept for stage in own):
            results += diagnostics.sweeps(goal, own, in_recipe=False)
    return tuple(results)


def _trial(goal: Goal, attempt: Attempt) -> Trial:
    return Trial(
        number=attempt.number,
        method=" then ".join(map(stage_name, attempt.stages)),
        settings={key: value for key, value in attempt.parameters.items() if "." in key},
        score=float(goal.score(np.array([attempt.utility]))[0]),
    )
