"""``boxsieve tune``: its files and messages, and studies that are resumed or shared."""

import io
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import optuna
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from tune import scenes

from boxsieve import HardNMS, Recipe
from boxsieve.cli import main
from boxsieve.formats import read_candidates
from boxsieve.tune import tune

VERSION_1 = Path(__file__).parent / "version1"


@pytest.fixture
def files(tmp_path):
    return scenes.write_files(tmp_path, *scenes.shifted(0, pictures=15))


def trials_in(storage):
    if isinstance(storage, Path):
        storage = JournalStorage(JournalFileBackend(str(storage)))
    (name,) = optuna.get_all_study_names(storage)
    return optuna.load_study(study_name=name, storage=storage).trials


def test_it_writes_a_recipe_that_apply_takes_and_a_report(cli, files, tmp_path):
    done = cli("tune", *files, "-o", tmp_path / "out", "--trials", 8)
    assert done.code == 0, done.err
    assert "raises AP" in done.out
    assert "<html" in (tmp_path / "out" / "report.html").read_text("utf-8")
    recipe = tmp_path / "out" / "recipe.json"
    assert cli("apply", files[0], "--recipe", recipe, "-o", tmp_path / "found.json").code == 0


def test_ctrl_c_keeps_a_result_and_resuming_equals_a_run_that_was_never_stopped(tmp_path):
    sets = scenes.shifted(0, pictures=15)

    def press(done, total):
        if done == 169:
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        stopped = tune(*sets, trials=184, storage=tmp_path / "study", progress=press)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert stopped.interrupted
    assert stopped.improved
    assert len(stopped.trials) == 170

    said = []
    resumed = tune(*sets, trials=184, storage=tmp_path / "study", notify=said.append)
    whole = tune(*sets, trials=184)
    assert "Resuming a study with 170 finished trials." in said
    assert (resumed.trials, resumed.recipe, resumed.verdict) == (
        whole.trials,
        whole.recipe,
        whole.verdict,
    )


# Each process waits at its first trial until the other is there too, so neither can do it all.
WORKER = """
import sys, time
from pathlib import Path
from boxsieve.cli import main
from boxsieve.tune import tune
from tune import scenes

folder, name = Path(sys.argv[1]), sys.argv[2]
steps = []

def meet(done, total):
    if done < 40:
        steps.append(done)
        (folder / f"{name}.ready").touch()
        deadline = time.monotonic() + 300
        while len(list(folder.glob("*.ready"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)

result = tune(*scenes.shifted(0, pictures=15), trials=40, storage=folder / "study", progress=meet)
result.recipe.save(folder / f"{name}.json")
print(len(steps))
"""


def test_two_processes_share_a_study(tmp_path):
    paths = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": paths}
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, tmp_path, name], env=environment, stdout=subprocess.PIPE
        )
        for name in "ab"
    ]
    shares = [int(worker.communicate()[0]) for worker in workers]
    trials = trials_in(tmp_path / "study")
    assert min(shares) > 0
    assert sum(shares) == len(trials) <= 41
    assert all(trial.state == optuna.trial.TrialState.COMPLETE for trial in trials)
    assert all(Recipe.load(tmp_path / f"{name}.json").stages != (HardNMS(),) for name in "ab")


def test_a_database_can_hold_the_study(cli, files, tmp_path):
    url = f"sqlite:///{tmp_path}/study.db"
    assert cli("tune", *files, "-o", tmp_path / "out", "--trials", 4, "--storage", url).code == 0
    assert len(trials_in(url)) == 4


def test_another_programs_database_is_left_as_it_is(cli, files, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "clinic.db")) as database:
        database.execute("CREATE TABLE trials (study_id INTEGER, patient TEXT)")
    before = path.read_bytes()
    done = cli("tune", *files, "-o", tmp_path / "out", "--storage", f"sqlite:///{path}")
    assert "its table 'trials' is another program's" in done.err
    assert path.read_bytes() == before


def test_a_study_and_a_recipe_of_version_1_still_open(cli, tmp_path):
    out = shutil.copytree(VERSION_1, tmp_path / "out")
    assert [stage.name for stage in Recipe.load(out / "recipe.json").stages] == ["soft", "refine"]
    done = cli(
        "tune", out / "candidates.json", "--truth", out / "truth.json", "-o", out, "--trials", 8
    )
    assert "Resuming a study with 8 finished trials" in done.err
    assert Recipe.load(out / "recipe.json").tuned_on
    assert (VERSION_1 / "recipe.json").read_bytes() in [
        path.read_bytes() for path in out.rglob("recipe.json*")
    ]


def test_a_file_that_is_no_study_is_left_alone(cli, files, tmp_path):
    (tmp_path / "notes.txt").write_text("my notes")
    done = cli("tune", *files, "-o", tmp_path / "out", "--storage", tmp_path / "notes.txt")
    assert "notes.txt: this is no study's journal" in done.err
    assert (tmp_path / "notes.txt").read_text() == "my notes"
    assert "also an input" in cli("tune", *files, "-o", tmp_path, "--storage", files[0]).err


@pytest.mark.parametrize("name", ["recipe.json", "report.html"])
def test_another_file_with_an_outputs_name_is_left_alone(cli, files, tmp_path, name):
    (tmp_path / name).write_text('{"flour": 500}')
    assert "won't replace it" in cli("tune", *files, "-o", tmp_path).err
    assert (tmp_path / name).read_text() == '{"flour": 500}'
    out = tmp_path / "out"
    assert "--storage another" in cli("tune", *files, "-o", out, "--storage", out / name).err


def test_a_recipe_that_the_user_wrote_or_edited_is_left_alone(cli, files, tmp_path):
    recipe = tmp_path / "out" / "recipe.json"
    for complaint in ("no record", "was changed"):
        Recipe([HardNMS(0.123)]).save(recipe)
        assert complaint in cli("tune", *files, "-o", recipe.parent, "--trials", 1).err
        assert Recipe.load(recipe) == Recipe([HardNMS(0.123)])
        recipe.unlink()
        assert cli("tune", *files, "-o", recipe.parent, "--trials", 1).code == 0


def test_two_runs_into_one_folder_at_once_keep_both_recipes(cli, files, tmp_path, monkeypatch):
    command = ("tune", *files, "-o", tmp_path / "out", "--trials", 1)

    def overtaken(*arguments, **options):
        monkeypatch.undo()
        assert cli(*command, "--goal", "f1").code == 0
        return tune(*arguments, **options)

    monkeypatch.setattr("boxsieve.tune.tune", overtaken)
    assert "the new output is in" in cli(*command).err
    first, second = tmp_path.glob("out*/recipe.json")
    assert Recipe.load(first) != Recipe.load(second)
    assert len(list(tmp_path.glob("out*/report.html"))) == 2


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_narrow_console(files, tmp_path, monkeypatch, encoding):
    console = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", console)
    assert main(["tune", *map(str, files), "-o", str(tmp_path / "猫"), "--trials", "1"]) == 0
    assert b"\\u732b/recipe.json" in console.buffer.getvalue()


def test_a_second_run_replaces_the_recipe_and_leaves_no_stale_report(
    cli, files, tmp_path, monkeypatch
):
    out = tmp_path / "out"
    assert cli("tune", *files, "-o", out, "--trials", 1).code == 0
    first = Recipe.load(out / "recipe.json")

    def full_disk(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("boxsieve.model_tuning.folder.write_report", full_disk)
    assert "No space" in cli("tune", *files, "-o", out, "--trials", 1, "--goal", "f1").err
    assert Recipe.load(out / "recipe.json") != first
    assert not (out / "report.html").exists()


def test_it_names_the_class_ids_that_the_recipe_needs_and_a_class_without_targets(cli, tmp_path):
    candidates, truth = scenes.shifted(0, pictures=20, classes=3)
    files = scenes.write_files(tmp_path, candidates, truth.select(truth.labels < 3))
    done = cli("tune", *files, "-o", tmp_path / "out", "--trials", 1)
    assert "no targets of 'class 3'" in done.err
    left = Recipe([HardNMS(0.5)]).apply(candidates.select(candidates.labels == 3))[0]
    assert f"counts leave out {(left.scores > 0.25).sum()} boxes" in done.out
    assert "these ids: 1 'class 1', 2 'class 2'." in done.out


def test_suppressed_candidates_get_a_warning(cli, tmp_path):
    candidates, truth = scenes.shifted(0, pictures=15)
    files = scenes.write_files(tmp_path, Recipe([HardNMS(0.7)]).apply(candidates)[0], truth)
    assert "already suppressed" in cli("tune", *files, "-o", tmp_path / "out", "--trials", 1).err


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda c, t: (c, t.select([])), "truth.json: the truth has no boxes"),
        (
            lambda c, t: (c.select_pictures(range(4)), t.select_pictures(range(4))),
            "too few pictures",
        ),
        (lambda c, t: (c.select([]), t), "no candidates"),
        (lambda c, t: (replace(c, scores=c.scores - 0.5), t), "apply a sigmoid"),
        (lambda c, t: (replace(c, boxes=c.boxes + 1000), t), "no candidate overlaps a target"),
    ],
)
def test_pictures_that_cannot_support_a_search(cli, tmp_path, spoil, message):
    files = scenes.write_files(tmp_path, *spoil(*scenes.shifted(0, pictures=15)))
    done = cli("tune", *files, "-o", tmp_path / "out")
    assert done.code == 1
    assert message in done.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("named", [True, False])
def test_apply_merges_the_classes_that_were_tuned_as_one(cli, tmp_path, named):
    rows, truth = scenes.as_coco(*scenes.shifted(0, pictures=15))
    first, name = truth["categories"][0]["id"], truth["categories"][0]["name"]
    split = [row | {"category_id": first + n % 2} for n, row in enumerate(rows)]
    categories = [{"id": first, "name": "car"}, {"id": first + 1, "name": "van"}]
    document = truth | {"annotations": split, "categories": categories} if named else split
    for file, content in {"split": document, "one": rows, "truth": truth}.items():
        (tmp_path / f"{file}.json").write_text(json.dumps(content))

    def applied(file, *options):
        source, folder = tmp_path / f"{file}.json", tmp_path / file
        truth = "--truth", tmp_path / "truth.json"
        done = cli("tune", source, *truth, "-o", folder, "--trials=4", *options)
        assert done.code == 0, done.err
        assert cli("apply", source, "--recipe", folder, "-o", folder / "found.json").code == 0
        return read_candidates(folder / "found.json").scores.tolist()

    assert applied("split", f"--class-map={first}={name},{first + 1}={name}") == applied("one")
