"""Studies after a kill, a full disk or an upgrade."""

import time

import numpy as np
import pytest
from tune import scenes

from boxsieve.errors import InputError
from boxsieve.tune import space
from boxsieve.tune.study import Search
from boxsieve.tune.tuner import make_goal
from boxsieve.tune.tuning_set import TuningSet


@pytest.fixture
def goal():
    candidates, truth = scenes.shifted(0, pictures=15)
    return make_goal(TuningSet(candidates, truth, np.arange(15), None, 1), "ap", None)


@pytest.fixture
def journal(goal, tmp_path):
    search(goal, tmp_path / "study.journal", 6)
    return tmp_path / "study.journal"


def search(goal, journal, trials, purpose="ap"):
    opened = Search(goal, purpose, journal, 0)
    opened.run(trials, lambda done: None, lambda: False)
    return opened


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail("the search waited"))


@pytest.mark.parametrize("lost", [1, 2, 40, 400, 900])
@pytest.mark.parametrize("filler", [b"", b"\0" * 100])
def test_a_torn_last_line_costs_only_its_trial(goal, journal, no_waiting, lost, filler):
    journal.write_bytes(journal.read_bytes()[:-lost] + filler)
    assert search(goal, journal, 8).resumed == 5
    assert search(goal, journal, 8).resumed == 7


def test_a_torn_first_line(goal, journal):
    journal.write_bytes(journal.read_bytes()[:5])
    assert len(search(goal, journal, 2).attempts()) == 2


def test_a_line_torn_by_another_process_meanwhile(goal, journal):
    opened = search(goal, journal, 6)
    journal.write_bytes(journal.read_bytes() + b'{"op_code":4,"wor')
    opened.run(8, lambda done: None, lambda: False)
    assert search(goal, journal, 8).resumed == 8


def test_a_torn_line_that_version_1_appended_to(goal, journal):
    whole = journal.read_bytes()
    journal.write_bytes(whole + b'{"op_code":4,"wor' + whole.splitlines(True)[0] * 2)
    assert search(goal, journal, 8).resumed == 6


def test_a_lock_file_of_a_killed_run_holds_nothing_up(goal, journal, no_waiting):
    journal.with_name("study.journal.lock").touch()
    assert len(search(goal, journal, 8).attempts()) == 8


def test_damage_within_is_refused_and_left_as_it_is(goal, journal):
    damaged = journal.read_bytes().replace(b'"op_code":4', b'"op_code"?', 1)
    journal.write_bytes(damaged)
    with pytest.raises(InputError, match="not an intact study"):
        search(goal, journal, 8)
    assert journal.read_bytes() == damaged


def fewer_methods(patch, goal):
    patch.delitem(space._METHODS, "matrix")


def other_points(patch, goal):
    patch.setattr(space.Space, "survey_point", _later(space.Space.survey_point))


def _later(survey_point):
    return lambda self, index: survey_point(self, index + 1)


def other_merits(patch, goal):
    merit = type(goal).merit
    patch.setattr(type(goal), "merit", lambda *arguments: merit(*arguments) / 2)


@pytest.mark.parametrize("upgrade", [fewer_methods, other_points, other_merits])
def test_another_search_starts_anew_says_so_and_keeps_the_old_study(goal, journal, upgrade):
    with pytest.MonkeyPatch.context() as patch:
        upgrade(patch, goal)
        assert "Starting a new study" in search(goal, journal, 4).note
        assert search(goal, journal, 5).note == "Resuming a study with 4 finished trials."
    assert search(goal, journal, 6).resumed == 6


def test_only_a_storage_with_other_studies_gets_a_note(goal, journal):
    assert search(goal, journal.with_name("new"), 1).note is None
    assert "Starting a new study" in search(goal, journal, 1, "another goal").note
