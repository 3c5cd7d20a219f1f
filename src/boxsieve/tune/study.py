"""The search for methods and settings, as an Optuna study that several processes can share.

A trial's number decides its job. Survey trials cover the space without looking at any label, so
every fold may choose among them. Each of the others follows the best results so far, as seen
without one fold, and only a choice made without that same fold may use it.
"""

import hashlib
import itertools
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.storages import BaseStorage
from optuna.trial import FixedTrial, FrozenTrial, TrialState

from boxsieve.tune.goals import Goal
from boxsieve.tune.space import Space
from boxsieve.tune.storage import Storage, open_storage
from boxsieve.tune.tuning_set import HIDDEN_SETS, Hidden, Stages

VERSION = 1
_OPENING_SURVEY = 160
_SURVEYS_A_CYCLE = 6
_WAIT_FOR_OTHERS_S = 3.0
_REPLAYED_TRIALS = 8


@dataclass(frozen=True)
class Attempt:
    """A finished trial, with its utility on all pictures and its merit without hidden folds."""

    number: int
    stages: Stages
    parameters: dict[str, Any]
    utility: float
    merits: dict[Hidden, float]

    def allowed(self, hidden: Hidden) -> bool:
        """Whether it was proposed without a look at the hidden folds."""
        job = _job(self.number)
        return not hidden or job == hidden or isinstance(job, int)


def _job(number: int) -> int | Hidden:
    """The index of a survey point, or the folds that a guided trial may not see."""
    if number < _OPENING_SURVEY:
        return number
    cycle, turn = divmod(number - _OPENING_SURVEY, _SURVEYS_A_CYCLE + len(HIDDEN_SETS))
    if turn < _SURVEYS_A_CYCLE:
        return _OPENING_SURVEY + cycle * _SURVEYS_A_CYCLE + turn
    return HIDDEN_SETS[turn - _SURVEYS_A_CYCLE]


class _Proposal(optuna.samplers.RandomSampler):
    """Hands the study the parameters that were worked out for the current trial."""

    parameters: dict[str, Any]

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        return self.parameters[param_name]


class Search:
    """Runs trials until the study holds enough of them, whoever ran them."""

    def __init__(self, goal: Goal, purpose: str, storage: Storage, seed: int) -> None:
        self.goal = goal
        self.data = goal.data
        self.seed = seed
        self.space = Space(self.data, seed)
        self.proposal = _Proposal()
        with _quiet():
            opened = open_storage(storage)
            self.study = self._open_study(opened, self._name(purpose))
            has_others = len(optuna.get_all_study_names(opened)) > 1
            self.views = {guide: optuna.create_study(direction="maximize") for guide in HIDDEN_SETS}
        self.viewed: dict[Hidden, set[int]] = {guide: set() for guide in HIDDEN_SETS}
        self.resumed = len(self._finished())
        self.note: str | None = None
        if self.resumed:
            self.note = f"Resuming a study with {self.resumed:,} finished trials."
        elif has_others:
            self.note = (
                "Starting a new study. Those in the storage stay, but are of other files, another "
                "goal or seed, or a release that searched differently."
            )
        # Most likely their process was killed, so nothing waits for these.
        self._abandoned = self._running()

    def run(self, trials: int, report: Callable[[int], None], stop: Callable[[], bool]) -> bool:
        """Returns whether the budget was spent."""
        with _quiet():
            while (begun := len(self.study.get_trials(deepcopy=False))) < trials and not stop():
                report(begun)
                self._try_one()
        deadline = time.monotonic() + _WAIT_FOR_OTHERS_S
        while self._running() - self._abandoned and time.monotonic() < deadline and not stop():
            time.sleep(0.05)
        return begun >= trials

    def attempts(self) -> list[Attempt]:
        return [
            Attempt(
                trial.number,
                self.space.stages(FixedTrial(trial.params)),
                trial.params,
                trial.value or 0.0,
                dict(zip(HIDDEN_SETS, trial.user_attrs["merits"], strict=False)),
            )
            for trial in self._finished()
        ]

    def _try_one(self) -> None:
        trial = self.study.ask()
        job = _job(trial.number)
        self.proposal.parameters = (
            self.space.survey_point(job) if isinstance(job, int) else self._guide(job, trial.number)
        )
        utility, merits = self._score(self.space.stages(trial))
        trial.set_user_attr("merits", merits)
        self.study.tell(trial, utility)

    def _score(self, stages: Stages) -> tuple[float, list[float]]:
        ranking, weights = self.goal.rank(self.data.run(stages)), self.data.hidden_weights
        utility = float(self.goal.utility(ranking, weights[:1])[0])
        return utility, self.goal.merit(ranking, weights).tolist()

    def _guide(self, hidden: Hidden, number: int) -> dict[str, Any]:
        """Ask TPE, in a study of this process that holds the results without the hidden folds."""
        view, viewed = self.views[hidden], self.viewed[hidden]
        for trial in self._finished():
            job = _job(trial.number)
            if trial.number not in viewed and (isinstance(job, int) or job == hidden):
                viewed.add(trial.number)
                merit = trial.user_attrs["merits"][HIDDEN_SETS.index(hidden)]
                view.add_trial(
                    optuna.trial.create_trial(
                        params=trial.params, distributions=trial.distributions, value=merit
                    )
                )
        # A seed for each trial makes a resumed search the same as one that was never stopped.
        seed = int(np.random.SeedSequence([self.seed, number]).generate_state(1)[0])
        view.sampler = optuna.samplers.TPESampler(
            seed=seed, multivariate=False, constant_liar=False
        )
        asked = view.ask()
        self.space.stages(asked)
        view.tell(asked, state=TrialState.FAIL)
        return asked.params

    def _finished(self) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])

    def _running(self) -> set[int]:
        running = self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING])
        return {trial.number for trial in running}

    def _open_study(self, storage: BaseStorage, name: str) -> optuna.Study:
        """The first study of ``name``, ``name-2`` and so on that this release can go on with."""
        studies = (
            optuna.create_study(
                storage=storage,
                study_name=f"{name}-{number}" if number > 1 else name,
                direction="maximize",
                sampler=self.proposal,
                load_if_exists=True,
            )
            for number in itertools.count(1)
        )
        return next(each for each in studies if self._can_resume(each.get_trials(deepcopy=False)))

    def _can_resume(self, trials: list[FrozenTrial]) -> bool:
        """Whether the trials are what this search would have made, so no version need be raised."""
        if not all(map(self._is_in_space, trials)):
            return False
        finished = [trial for trial in trials if trial.state == TrialState.COMPLETE]
        for trial in finished[:: len(finished) // _REPLAYED_TRIALS + 1]:
            utility, merits = self._score(self.space.stages(FixedTrial(trial.params)))
            # Version 1 stored further merits after these.
            stored: list[Any] = [trial.value, *trial.user_attrs.get("merits", [])[: len(merits)]]
            if len(stored) != 1 + len(merits) or not np.allclose(
                stored, [utility, *merits], rtol=1e-7, atol=1e-9, equal_nan=True
            ):
                return False
        return True

    def _is_in_space(self, trial: FrozenTrial) -> bool:
        asked = FixedTrial(trial.params)
        try:
            with warnings.catch_warnings(action="ignore"):  # of values outside today's ranges
                self.space.stages(asked)
        except ValueError:  # a parameter is missing, as it may be in an unfinished trial
            if trial.state == TrialState.COMPLETE:
                return False
        if asked.distributions != trial.distributions:
            return False
        job = _job(trial.number)
        return (
            not isinstance(job, int) or trial.params.items() <= self.space.survey_point(job).items()
        )

    def _name(self, purpose: str) -> str:
        """Other data, another goal or another seed make another study in the same storage."""
        digest = hashlib.sha256(f"{purpose} {self.seed}".encode())
        candidates, truth = self.data.candidates, self.data.truth
        columns: list[Any] = [
            c for b in (candidates, truth) for c in (b.offsets, b.boxes, b.labels)
        ]
        for column in (*columns, candidates.scores, truth.ignore, self.data.groups):
            digest.update(column.tobytes())
        if candidates.geometry != "upright":  # other shapes within the same bounds fail the replay
            digest.update(candidates.geometry.encode())
        return f"boxsieve-v{VERSION}-{digest.hexdigest()[:16]}"


@contextmanager
def _quiet() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
