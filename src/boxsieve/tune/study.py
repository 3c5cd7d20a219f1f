"""The search for methods and settings, as an Optuna study that several processes can share.

A trial's number decides its job. Survey trials cover the space without looking at any label, so
every fold may choose among them. Each of the others follows the best results so far, as seen
without one fold, and only a choice made without that same fold may use it.
"""

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.storages import BaseStorage, JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.trial import FixedTrial, FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from boxsieve.errors import InputError
from boxsieve.tune.goals import Goal
from boxsieve.tune.groups import FOLDS
from boxsieve.tune.scene import HIDDEN_SETS, Hidden, Stages
from boxsieve.tune.space import Space

Storage = str | os.PathLike[str] | BaseStorage | None
VERSION = 1
_OPENING_SURVEY = 160
_SURVEYS_A_CYCLE = 6
_GUIDES = HIDDEN_SETS[: FOLDS + 1]
_WAIT_FOR_OTHERS_S = 3.0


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
    cycle, turn = divmod(number - _OPENING_SURVEY, _SURVEYS_A_CYCLE + len(_GUIDES))
    if turn < _SURVEYS_A_CYCLE:
        return _OPENING_SURVEY + cycle * _SURVEYS_A_CYCLE + turn
    return _GUIDES[turn - _SURVEYS_A_CYCLE]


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
        self.scene = goal.scene
        self.seed = seed
        self.space = Space(len(np.unique(self.scene.candidates.labels)) > 1, seed)
        self.proposal = _Proposal()
        with _quiet():
            self.study = _open_study(storage, self._name(purpose), self.proposal)
            self.views = {guide: optuna.create_study(direction="maximize") for guide in _GUIDES}
        self.viewed: dict[Hidden, set[int]] = {guide: set() for guide in _GUIDES}
        self.resumed = len(self._finished())

    def run(self, trials: int, report: Callable[[int], None], stop: Callable[[], bool]) -> bool:
        """Returns whether the budget was spent."""
        with _quiet():
            while (begun := len(self.study.get_trials(deepcopy=False))) < trials and not stop():
                report(begun)
                self._try_one()
        deadline = time.monotonic() + _WAIT_FOR_OTHERS_S
        while self._others_are_running() and time.monotonic() < deadline and not stop():
            time.sleep(0.05)
        return begun >= trials

    def attempts(self) -> list[Attempt]:
        return [
            Attempt(
                trial.number,
                self.space.stages(FixedTrial(trial.params)),
                trial.params,
                trial.value or 0.0,
                dict(zip(HIDDEN_SETS, trial.user_attrs["merits"], strict=True)),
            )
            for trial in self._finished()
        ]

    def _try_one(self) -> None:
        trial = self.study.ask()
        job = _job(trial.number)
        self.proposal.parameters = (
            self.space.survey_point(job) if isinstance(job, int) else self._guide(job, trial.number)
        )
        ranking = self.goal.rank(self.scene.run(self.space.stages(trial)))
        trial.set_user_attr("merits", self.goal.merit(ranking, self.scene.hidden_weights).tolist())
        self.study.tell(trial, float(self.goal.utility(ranking, self.scene.hidden_weights[:1])[0]))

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

    def _others_are_running(self) -> bool:
        return bool(self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING]))

    def _name(self, purpose: str) -> str:
        """Other data, another goal or another seed make another study in the same storage."""
        digest = hashlib.sha256(f"{purpose} {self.seed}".encode())
        candidates, truth = self.scene.candidates, self.scene.truth
        columns: list[Any] = [
            c for b in (candidates, truth) for c in (b.offsets, b.boxes, b.labels)
        ]
        for column in (*columns, candidates.scores, truth.ignore, self.scene.groups):
            digest.update(column.tobytes())
        return f"boxsieve-v{VERSION}-{digest.hexdigest()[:16]}"


def _open_study(storage: Storage, name: str, sampler: _Proposal) -> optuna.Study:
    """A path is a journal of JSON lines, and a URL a SQL database. Neither holds pickles."""
    is_url = isinstance(storage, str) and "://" in storage
    try:
        if isinstance(storage, str | os.PathLike) and not is_url:
            opened: BaseStorage | str | None = _open_journal(Path(storage))
        else:
            opened = storage  # type: ignore[assignment]
        return optuna.create_study(
            storage=opened,
            study_name=name,
            direction="maximize",
            sampler=sampler,
            load_if_exists=True,
        )
    except (ImportError, SQLAlchemyError) as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise InputError(f"the study's database can't be opened: {cause}") from error


def _open_journal(path: Path) -> JournalStorage:
    path.parent.mkdir(parents=True, exist_ok=True)
    unusable = InputError(f"{path}: this is not an intact study; remove it to search afresh")
    if path.exists():
        with path.open("rb") as file:
            # Optuna would take any one-line file for an unfinished entry, and append to it.
            if not b'{"op_code"'.startswith(file.read(10)):
                raise unusable
    try:
        return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))
    except (ValueError, KeyError, TypeError, AssertionError) as error:
        raise unusable from error


@contextmanager
def _quiet() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
