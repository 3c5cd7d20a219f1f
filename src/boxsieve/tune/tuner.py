"""The whole of tuning: search, cross-validate the finalists, and gather the evidence."""

import time
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.errors import InputError
from boxsieve.tune import checks
from boxsieve.tune.budget import within_budget
from boxsieve.tune.evidence import Run, gather
from boxsieve.tune.ghosts import Ghosts
from boxsieve.tune.goals import make_goal
from boxsieve.tune.groups import find_groups, number_groups
from boxsieve.tune.interrupt import stop_request
from boxsieve.tune.plans import Planner
from boxsieve.tune.proof import Finalist, Judge
from boxsieve.tune.result import GoalName, TuneResult
from boxsieve.tune.scene import HIDDEN_SETS, LoadImage, Scene
from boxsieve.tune.study import Search, Storage

_LEAST_SAMPLE = 20
# The work after the search, in trials, for the progress bar.
_VALIDATION_STEPS, _EVIDENCE_STEPS = 600, 150


def tune(
    candidates: ScoredBoxes,
    truth: Truth,
    *,
    goal: GoalName | None = None,
    min_recall: float | None = None,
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
        goal: ``"ap"`` (the default), ``"ap50"`` or ``"f1"``.
        min_recall: Aim instead for the fewest false boxes at this recall.
        load_image: Gives a picture's pixels, such as :func:`boxsieve.pictures.load_picture`. The
            ghost ellipse can then follow the direction of the body in the picture.
        trials: The budget: how many trials the study holds at the end, whoever ran them.
        seed: The same seed and pictures give the same recipe.
        max_microseconds: The most time that the recipe may take for a picture on this machine.
        max_candidates: With more candidates than this, tune on an even sample of the pictures.
        groups: For each picture, its video, camera or batch. By default, pictures are grouped by
            their names and by where their targets lie.
        storage: Where to keep the study, to resume it or to share it with other processes: the
            path of a journal file, the URL of a SQL database, or an Optuna storage.
        threads: For running recipes. By default, every core.
        progress: Called with the steps done and their total.
        notify: Called with each warning as soon as it is known.

    Raises:
        InputError: An option is out of range, or the pictures can't support a search.
    """
    started = time.monotonic()
    goal = goal or ("ap" if min_recall is None else "recall")
    checks.check_options(goal, min_recall, trials, seed, max_microseconds, max_candidates)
    checks.check_pictures(candidates, truth)
    scene, notes = _prepare(candidates, truth, groups, max_candidates, load_image, threads)
    for note in notes:
        notify(note)

    total = trials + _VALIDATION_STEPS + _EVIDENCE_STEPS
    farewell = "Finishing with the trials so far. Press Ctrl-C again to quit at once."
    # The fits are too small for BLAS threads, which would only spin against the recipes' own.
    with stop_request(lambda: notify(farewell)) as stopped, threadpool_limits(1, "blas"):
        aim = make_goal(scene, goal, min_recall)
        search = Search(aim, f"{goal} {min_recall}", storage, seed)
        if search.resumed:
            notify(f"Resuming a study with {search.resumed:,} finished trials.")
        complete = search.run(trials, lambda done: progress(done, total), stopped)
        ghosts = Ghosts(scene)
        planner = Planner(aim, search.attempts(), ghosts)
        judge, finalists = _validate(
            planner,
            seed,
            max_microseconds,
            lambda share: progress(trials + int(share * _VALIDATION_STEPS), total),
        )
        if not complete:
            notes.append(
                f"The search was stopped after {len(planner.attempts):,} of {trials:,} trials."
            )
        result = gather(judge, finalists, ghosts, Run(seed, started, not complete, tuple(notes)))
    progress(total, total)
    return result


def _prepare(
    candidates: ScoredBoxes,
    truth: Truth,
    groups: Sequence[Hashable] | None,
    max_candidates: int,
    load_image: LoadImage | None,
    threads: int | None,
) -> tuple[Scene, list[str]]:
    notes = []
    count = len(truth.pictures)
    if groups is not None and len(groups) != count:
        raise InputError(f"groups has {len(groups)} entries, and the truth has {count} pictures")
    wanted = max(count * max_candidates // len(candidates.scores), _LEAST_SAMPLE)
    if wanted < count:
        sample = _sample(truth, wanted)
        notes.append(
            f"There are {len(candidates.scores):,} candidates, so the search took an even sample "
            f"of {len(sample):,} of the {count:,} pictures. Raise max_candidates to use more."
        )
        candidates, truth = candidates.select_pictures(sample), truth.select_pictures(sample)
        groups = None if groups is None else [groups[position] for position in sample]
    checks.check_overlap(candidates, truth)
    numbers = find_groups(truth) if groups is None else number_groups(groups)
    scene = Scene(candidates, truth, numbers, load_image, threads)
    return scene, notes + checks.warnings_about(candidates, truth)


def _sample(truth: Truth, wanted: int) -> list[int]:
    """Evenly spaced pictures, with enough that have targets even where those are rare."""
    has_targets = np.diff(truth.select(~truth.ignore).offsets) > 0
    chosen = []
    for kind, least in ((has_targets, _LEAST_SAMPLE), (~has_targets, 0)):
        positions = np.flatnonzero(kind)
        share = min(max(round(wanted * kind.mean()), least), len(positions))
        chosen += positions[np.linspace(0, len(positions) - 1, share).astype(int)].tolist()
    return sorted(chosen)


def _validate(
    planner: Planner, seed: int, max_microseconds: float | None, report: Callable[[float], None]
) -> tuple[Judge, list[Finalist]]:
    plans = planner.plans()
    judge = Judge(planner.goal, planner, plans[0], seed)
    if max_microseconds is not None:
        trimmed = (within_budget(plan, planner, max_microseconds) for plan in plans)
        plans = [plan for plan in trimmed if plan is not None]
        if not plans:
            plain = planner.scene.microseconds(judge.plain.stages)
            raise InputError(
                f"no recipe runs within {max_microseconds:g} µs a picture on this machine; "
                f"plain NMS takes {plain:.0f} µs"
            )
    finalists = []
    costs = np.array([1 + 6 * len(plan.fitted) for plan in plans])
    for plan, cost, done in zip(plans, costs, np.cumsum(costs) - costs, strict=True):
        shares = iter(np.linspace(done, done + cost, len(HIDDEN_SETS)) / costs.sum())
        is_plain = plan is judge.plain.plan
        advance = lambda shares=shares: report(next(shares))  # noqa: E731
        finalists.append(judge.plain if is_plain else judge.validate(plan, advance))
    return judge, finalists
