"""The whole of tuning: search, cross-validate the finalists, and gather the evidence."""

import re
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from boxsieve.backends.steps import PerClass
from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.errors import InputError
from boxsieve.evaluate.matching import COCO_THRESHOLDS
from boxsieve.recipe import Recipe
from boxsieve.tune import checks
from boxsieve.tune.budget import within_budget
from boxsieve.tune.copies import LoadImage
from boxsieve.tune.counting import F1, CountingError, LeastCost
from boxsieve.tune.evidence import Evidence, Run
from boxsieve.tune.ghosts import Ghosts
from boxsieve.tune.goals import AveragePrecision, Goal
from boxsieve.tune.groups import find_groups, number_groups
from boxsieve.tune.interrupt import stop_request
from boxsieve.tune.recall import FewestFalseBoxes
from boxsieve.tune.result import GoalName, TuneResult
from boxsieve.tune.robustness import Robustness
from boxsieve.tune.storage import Storage
from boxsieve.tune.strategies import RecipeMaker, Strategy, fixed
from boxsieve.tune.study import Search
from boxsieve.tune.tuning_set import HIDDEN_SETS, TARGETS_FOR_OWN_SETTING, TuningSet, mixes_classes
from boxsieve.tune.validation import CrossValidation, Finalist

_LEAST_SAMPLE = 20
# The work after the search, in trials, for the progress bar.
_VALIDATION_STEPS, _EVIDENCE_STEPS = 350, 150


def tune(
    candidates: ScoredBoxes,
    truth: Truth,
    *,
    goal: GoalName | None = None,
    min_recall: float | Mapping[Any, float] | None = None,
    miss_cost: float | None = None,
    baseline: float | str | Recipe = 0.5,
    baseline_candidates: ScoredBoxes | None = None,
    choose: str | None = None,
    load_image: LoadImage | None = None,
    trials: int = 500,
    seed: int = 0,
    max_microseconds: float | None = None,
    max_candidates: int = 1_000_000,
    groups: Sequence[Hashable] | None = None,
    storage: Storage = None,
    threads: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    notify: Callable[[str], None] = lambda sentence: None,
) -> TuneResult:
    """Find the best recipe for these pictures, and measure its gain on pictures it never saw.

    Ctrl-C ends the search, and the result is made from the trials so far.

    Args:
        candidates: The detector's output before any suppression.
        truth: The same pictures and class ids, as :func:`boxsieve.formats.read_pair` gives them.
        goal: ``"ap"`` (mAP, the default), ``"ap50"``, ``"f1"``, or ``"count"`` for the least
            counting error a picture.
        min_recall: Aim instead for the fewest false boxes at this recall: of all classes together,
            or of each, as in ``{"person": 0.95, "default": 0.8}``.
        miss_cost: Aim instead for the least cost, where a miss costs this many false boxes.
        baseline: What you run today: hard NMS at this IoU threshold, a recipe, or ``"none"``.
        baseline_candidates: What it runs on, if not the same: the uncut pictures', beside tiles'.
        choose: The name of a row of the table, to take in place of the best.
        load_image: Gives a picture's pixels, such as :func:`boxsieve.pictures.load_picture`. The
            ghost ellipse can then follow the direction of the body in the picture.
        trials: The budget: how many trials the study holds at the end, whoever ran them.
        seed: The same seed and pictures give the same recipe.
        max_microseconds: The most time that the recipe may take for a picture on this machine.
        max_candidates: With more candidates than this, tune on an even sample of the pictures.
        groups: For each picture, its video, camera or batch. By default, pictures are grouped by
            their names, by where their targets lie, and with their copies.
        storage: Where to keep the study, to resume it or to share it with other processes: the
            path of a journal file, the URL of a SQL database, or an Optuna storage.
        threads: For running recipes. By default, every core.
        progress: Called with the steps done and their total.
        notify: Called with each warning as soon as it is known.

    Raises:
        InputError: An option is out of range, or the pictures can't support a search.
    """
    started = time.monotonic()
    goal = goal or ("recall" if min_recall is not None else "ap" if miss_cost is None else "cost")
    checks.check_goal(goal, min_recall, miss_cost)
    checks.check_options(trials, seed, max_microseconds, max_candidates)
    checks.check_pictures(candidates, truth)
    recalls = None if min_recall is None else checks.wanted_recalls(min_recall, truth)
    today, others = checks.baseline_for(baseline, candidates, truth)
    checks.check_groups(groups, truth)
    sample, notes = sample_pictures(len(candidates.scores), truth, max_candidates, recalls)
    if sample:
        candidates, truth = candidates.select_pictures(sample), truth.select_pictures(sample)
        baseline_candidates = baseline_candidates and baseline_candidates.select_pictures(sample)
        groups = None if groups is None else [groups[position] for position in sample]
    checks.check_overlap(candidates, truth)
    grouping = find_groups(truth, load_image) if groups is None else number_groups(groups, truth)
    data = TuningSet(candidates, truth, grouping.numbers, load_image, threads)
    if baseline_candidates is not None:
        checks.check_pictures(baseline_candidates, truth)
    given = candidates if baseline_candidates is None else baseline_candidates
    has_rivals = any(map(mixes_classes, others)) and not np.isin(given.labels, data.classes).all()
    if has_rivals or given is not candidates:
        rivals = others if has_rivals else None
        data.today = TuningSet(given, truth, grouping.numbers, load_image, threads, rivals)
    data.today.run(today)  # so that a baseline that can't run stops the search before it starts
    notes += checks.warnings_about(candidates, truth, today, others)
    for note in notes:
        notify(note)

    total = trials + _VALIDATION_STEPS + _EVIDENCE_STEPS
    farewell = "Finishing with the trials so far. Press Ctrl-C again to quit at once."
    # The fits are too small for BLAS threads, which would only spin against the recipes' own.
    with stop_request(lambda: notify(farewell)) as stopped, threadpool_limits(1, "blas"):
        measure = make_goal(data, goal, recalls, miss_cost)
        search = Search(measure, f"{goal} {recalls or miss_cost}", storage, seed)
        if search.note:
            notify(search.note)
        complete = search.run(trials, lambda done: progress(done, total), stopped)
        ghosts = Ghosts(data)
        maker = RecipeMaker(measure, search.attempts(), ghosts)
        validation = CrossValidation(maker, fixed(today), grouping.scenes, seed)
        finalists = _validate(
            validation,
            max_microseconds,
            lambda share: progress(trials + int(share * _VALIDATION_STEPS), total),
        )
        if not complete:
            notes.append(
                f"The search was stopped after {len(maker.attempts):,} of {trials:,} trials."
            )
        robustness = Robustness(validation)
        if choose is None:
            chosen = _best_safe(validation, robustness, finalists, notes)
        else:
            chosen = _named(finalists, choose)
        run = Run(seed, started, not complete, tuple(notes), others)
        result = Evidence(validation, finalists).result(chosen, robustness, ghosts, run)
    progress(total, total)
    return result


def make_goal(
    data: TuningSet, name: GoalName, recalls: PerClass | None = None, miss_cost: float | None = None
) -> Goal:
    if recalls is not None:
        return FewestFalseBoxes(data, recalls)
    if miss_cost is not None:
        return LeastCost(data, miss_cost)
    if name in ("f1", "count"):
        return F1(data) if name == "f1" else CountingError(data)
    return AveragePrecision(data, 1 if name == "ap50" else COCO_THRESHOLDS)


def sample_pictures(
    candidates: int, truth: Truth, max_candidates: int, recalls: PerClass | None = None
) -> tuple[list[int] | None, list[str]]:
    count = len(truth.pictures)
    targets = truth.select(~truth.ignore)
    has_targets = np.diff(targets.offsets) > 0
    # Backgrounds are thinned at the same rate, as their share sets the thresholds.
    rate = max(max_candidates / max(candidates, 1), _LEAST_SAMPLE / max(has_targets.sum(), 1))
    sample = sorted(
        int(positions[at])
        for positions in (np.flatnonzero(has_targets), np.flatnonzero(~has_targets))
        for at in np.linspace(
            0, len(positions) - 1, round(min(rate, 1) * len(positions)), dtype=int
        )
    )
    # A rare class with a recall of its own must not drop out.
    for label in sorted(recalls.keys() - {"default"}) if isinstance(recalls, Mapping) else ():
        own = np.unique(targets.picture_of_row()[targets.labels == label])
        if np.isin(own, sample).sum() < TARGETS_FOR_OWN_SETTING:
            sample = sorted(
                {*sample, *own[:: max(len(own) // TARGETS_FOR_OWN_SETTING, 1)].tolist()}
            )
    if len(sample) == count:
        return None, []
    note = (
        f"There are {candidates:,} candidates, so the search took an even sample "
        f"of {len(sample):,} of the {count:,} pictures. Raise max_candidates to use more."
    )
    return sample, [note]


def _validate(
    validation: CrossValidation, max_microseconds: float | None, report: Callable[[float], None]
) -> list[Finalist]:
    """The baseline comes first, unless it is over the time budget."""
    maker, baseline = validation.maker, validation.baseline
    strategies = [each for each in maker.strategies() if each.name != baseline.strategy.name]
    strategies.insert(0, baseline.strategy)
    if max_microseconds is not None:
        trimmed = (within_budget(each, maker, max_microseconds) for each in strategies)
        strategies = [each for each in trimmed if each is not None]
        if not strategies:
            raise InputError(
                f"no recipe runs within {max_microseconds:g} µs a picture on this machine; the "
                f"baseline takes {maker.data.microseconds(baseline.made[()]):.0f} µs"
            )
    finalists: list[Finalist] = []
    costs = np.array([1 + 6 * len(each.fitted) for each in strategies])
    for strategy, cost, done in zip(strategies, costs, np.cumsum(costs) - costs, strict=True):
        if strategy.sized:
            strategy = _with_fallback(strategy, validation, finalists)
        shares = iter(np.linspace(done, done + cost, len(HIDDEN_SETS)) / costs.sum())
        advance = lambda shares=shares: report(next(shares))  # noqa: E731
        is_baseline = strategy is baseline.strategy
        finalists.append(baseline if is_baseline else validation.validate(strategy, advance))
    return finalists


def _with_fallback(
    strategy: Strategy, validation: CrossValidation, finalists: Sequence[Finalist]
) -> Strategy:
    """For calls without the picture's size, fit what does best on the same base without it."""
    unsized = [each for each in finalists if each.strategy.base is strategy.base]
    best = validation.best([validation.baseline, *unsized])
    return replace(strategy, without_size=best.strategy.fitted)


def _best_safe(
    validation: CrossValidation,
    robustness: Robustness,
    finalists: Sequence[Finalist],
    notes: list[str],
) -> Finalist:
    """The other goals give up AP on purpose, so only a recipe for AP is held to plain NMS's."""
    left, unsafe = list(finalists), []
    while (best := validation.best(left)) is not validation.baseline and len(left) > 1:
        if not isinstance(validation.goal, AveragePrecision) or robustness.is_safe(best):
            break
        left.remove(best)
        unsafe.append(best.strategy.name)
    if unsafe:
        notes.append(
            "Passed over, as they may fall behind plain NMS after an earlier NMS or above a higher "
            f"score floor: {'; '.join(unsafe)}."
        )
    return best


def _named(finalists: Sequence[Finalist], name: str) -> Finalist:
    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text.casefold())

    for finalist in finalists:
        if letters(finalist.strategy.name) == letters(name):
            return finalist
    rows = "; ".join(each.strategy.name for each in finalists)
    raise InputError(f"there is no row {name!r} to choose. The rows are: {rows}")
