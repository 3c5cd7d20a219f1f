"""Turns the cross-validated finalists into the result that users and the report see."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from boxsieve.boxes.sets import ScoredBoxes
from boxsieve.evaluate import Evaluation, evaluate
from boxsieve.recipe import AnisotropicNMS, Calibrate, Recipe, ScoreFilter
from boxsieve.suppress.rescore import Refine, Rescore
from boxsieve.tune import diagnostics, verdict
from boxsieve.tune.faint import with_faint_score
from boxsieve.tune.ghosts import Ghosts
from boxsieve.tune.goals import Goal, Values
from boxsieve.tune.groups import FOLDS
from boxsieve.tune.recall import FewestFalseBoxes
from boxsieve.tune.recall_evidence import recall_evidence, recall_notes
from boxsieve.tune.result import Entry, RecallEvidence, Trial, TuneResult
from boxsieve.tune.robustness import Robustness
from boxsieve.tune.strategies import BEST_HARD, SINGLE_METHOD
from boxsieve.tune.study import Attempt
from boxsieve.tune.tuning_set import PLAIN, Stages, TuningSet, kept_for_others, mixes_classes
from boxsieve.tune.validation import CrossValidation, Finalist

_ADDITIONS = {Calibrate: "calibrated boxes", Refine: "refined boxes", Rescore: "fitted scores"}


@dataclass(frozen=True)
class Run:
    """Facts about the search that the result passes on. ``others`` run on unlabelled classes."""

    seed: int
    started: float
    interrupted: bool
    notes: tuple[str, ...]
    others: Stages


class Evidence:
    """Finishes the finalists' recipes, and measures what explains the choice."""

    def __init__(self, validation: CrossValidation, finalists: Sequence[Finalist]) -> None:
        self.validation, self.goal, self.data = validation, validation.goal, validation.data
        self.finalists = finalists
        self._thresholds = cache(self._find_thresholds)

    def result(
        self, chosen: Finalist, robustness: Robustness, ghosts: Ghosts, run: Run
    ) -> TuneResult:
        validation, goal, data = self.validation, self.goal, self.data
        baseline = validation.baseline
        others = [each for each in self.finalists if each is not baseline]
        others.sort(key=lambda each: -validation.gain(each).value)
        entries = {each: self._entry(each, run) for each in (baseline, *others)}
        stages, improved = chosen.made[()], chosen is not baseline
        seen = validation.data_of(chosen.strategy)
        name = _title(stages) if chosen.strategy.complexity else chosen.strategy.name
        recipe = self._recipe(robustness.widened(chosen), chosen, run)
        if chosen.strategy.complexity:  # the user's own recipe stays as it is
            recipe = with_faint_score(validation, recipe)
        entry = replace(entries[chosen], name=name, recipe=recipe)

        singles = [each for each in others if each.strategy.complexity == SINGLE_METHOD]
        drawn = {baseline: baseline.strategy.name, chosen: name}
        drawn |= {each: each.strategy.name for each in singles[:1] if each is not chosen}
        unseen = {each: diagnostics.unseen_detections(validation, each) for each in drawn}
        before = diagnostics.picture_errors(data.today, entries[baseline].recipe)
        after = diagnostics.picture_errors(seen, recipe)
        uncounted = verdict.uncounted_notes(recipe, seen.unlabelled, data.truth)
        notes = [*run.notes, *uncounted, *verdict.usage_notes(recipe)]
        recalls: tuple[RecallEvidence, ...] = ()
        if isinstance(goal, FewestFalseBoxes):
            recalls = recall_evidence(goal, validation, chosen, self._thresholds(stages, seen))
            notes = recall_notes(goal, recalls, baseline) + notes
        has_ellipse = any(isinstance(stage, AnisotropicNMS) for stage in stages)
        best_hard = (each for each in entries.values() if each.name.startswith(BEST_HARD))
        return TuneResult(
            verdict=verdict.verdict(validation, self.finalists, chosen, name),
            certainty=verdict.certainty(entry.gain, validation.scenes) if improved else "",
            improved=improved,
            proven=entry.gain.low > 0,
            goal=goal.name,
            chosen=entry,
            baseline=entries[baseline],
            best_hard=next(best_hard, entries[baseline]),
            methods=tuple(entries[each] for each in others),
            curves=tuple(diagnostics.curve(data, drawn[each], unseen[each]) for each in drawn),
            sensitivity=diagnostics.sweeps(goal, stages),
            trials=tuple(_trial(goal, each) for each in validation.maker.attempts),
            overlaps=diagnostics.overlap_histograms(validation.maker),
            ghosts=ghosts.map(validation.maker.ellipse(()), has_ellipse),
            before=before,
            after=after,
            changed=diagnostics.most_changed(before, after),
            unseen_before=unseen[baseline],
            unseen_after=unseen[chosen],
            evaluation_before=self._evaluation(unseen[baseline]),
            evaluation_after=self._evaluation(unseen[chosen]),
            recalls=recalls,
            notes=tuple(notes),
            candidates=seen.candidates,
            baseline_candidates=data.today.candidates,
            truth=data.truth,
            groups=data.groups,
            scenes=validation.scenes,
            folds=FOLDS,
            seed=run.seed,
            seconds=time.monotonic() - run.started,
            interrupted=run.interrupted,
        )

    def _entry(self, finalist: Finalist, run: Run) -> Entry:
        data = self.validation.data_of(finalist.strategy)
        return Entry(
            name=finalist.strategy.name,
            recipe=self._recipe(finalist.made[()], finalist, run),
            score=self.validation.score(finalist),
            gain=self.validation.gain(finalist),
            microseconds=data.microseconds(finalist.made[()]),
        )

    def _recipe(self, stages: Stages, finalist: Finalist, run: Run) -> Recipe:
        data = self.validation.data_of(finalist.strategy)
        counting, thresholds = self.validation.counting, self._thresholds(stages, data)
        if counting is self.goal:
            stages += (ScoreFilter(counting.last_filter(thresholds)),)
        others = run.others
        if finalist is not self.validation.baseline:
            others = kept_for_others(others)
            if any(mixes_classes(stage) and stage in stages for stage in others):
                others = PLAIN  # or the stage would run once on all classes, as it was not scored
        return Recipe(
            stages,
            self.data.candidates.class_names,
            classes=self.data.classes.tolist(),
            baseline=others,
            thresholds=counting.by_class(thresholds),
            tuned_on={"goal": self.goal.name, "targets": len(self.data.targets.labels)}
            | data.description,
            geometry=self.data.candidates.geometry,
        )

    def _find_thresholds(self, stages: Stages, data: TuningSet) -> Values:
        ranking = self.validation.counting.rank(data.run(stages))
        return self.validation.thresholds(stages, (), ranking)

    def _evaluation(self, unseen: ScoredBoxes) -> Evaluation:
        passed = unseen.select(unseen.columns["passed"])
        return evaluate(passed, self.data.truth, score_threshold=-1e30)


def _title(stages: Stages) -> str:
    """Such as "Soft-NMS with refined boxes and fitted scores"."""
    methods = " then ".join(stage.title for stage in stages if stage.is_method) or "No NMS"
    additions = [_ADDITIONS[type(stage)] for stage in stages if type(stage) in _ADDITIONS]
    if any(getattr(stage, "class_groups", ()) for stage in stages):
        additions.insert(0, "class groups")
    return f"{methods} with {' and '.join(additions)}" if additions else methods


def _trial(goal: Goal, attempt: Attempt) -> Trial:
    return Trial(
        number=attempt.number,
        method=" then ".join(stage.name for stage in attempt.stages),
        settings={key: value for key, value in attempt.parameters.items() if "." in key},
        score=float(goal.score(np.array([attempt.utility]))[0]),
    )
