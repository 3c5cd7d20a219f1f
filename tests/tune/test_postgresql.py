"""A study that two processes share on a real PostgreSQL server, which the test starts."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import optuna
import psycopg
import pytest
from tune import scenes

from boxsieve import Recipe
from boxsieve.tune import tune

TRIALS = 24

# Both open the empty database at the same moment, and neither searches alone.
WORKER = """
import sys, time
from pathlib import Path
from boxsieve.tune import tune
from tune import scenes

folder, name, url, trials = Path(sys.argv[1]), sys.argv[2], sys.argv[3], int(sys.argv[4])
steps, deadline = [], time.monotonic() + 90

def meet(place):
    (folder / f"{name}.{place}").touch()
    while len(list(folder.glob(f"*.{place}"))) < 2 and time.monotonic() < deadline:
        time.sleep(0.01)

def step(done, total):
    if done < trials:
        steps.append(done)
        meet("searching")

scene = scenes.shifted(0, pictures=15)
meet("loaded")
tune(*scene, trials=trials, storage=url, progress=step).recipe.save(folder / f"{name}.json")
print(len(steps))
"""


@pytest.fixture(scope="module")
def port():
    debians = [str(each) for each in Path("/usr/lib/postgresql").glob("*/bin")]
    initdb = shutil.which("initdb", path=os.pathsep.join([*debians, os.environ["PATH"]]))
    if initdb is None:
        pytest.skip("PostgreSQL's server is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as data:

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", data, *arguments]
            subprocess.run(command, user=user, cwd=data, check=True)

        if user:
            shutil.chown(data, user)
        run("initdb", "--username=tuner", "--auth=trust", "--no-sync", "--no-locale", "-E", "UTF8")
        run("pg_ctl", "start", "-l", f"{data}/log", "-o", f"-F -h 127.0.0.1 -p {free} -k ''")
        try:
            yield free
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture
def url(port, request):
    name = request.node.name[-40:]
    server = f"postgresql://tuner@127.0.0.1:{port}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f'create database "{name}"')
    return f"{server}/{name}"


def test_two_processes_share_a_study_and_a_third_resumes_it(url, tmp_path):
    paths = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, tmp_path, name, url, str(TRIALS)],
            env=os.environ | {"PYTHONPATH": paths},
            stdout=subprocess.PIPE,
        )
        for name in "ab"
    ]
    printed = [worker.communicate()[0] for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0]
    shares = [int(each) for each in printed]
    (name,) = optuna.get_all_study_names(url)
    trials = optuna.load_study(study_name=name, storage=url).trials
    assert min(shares) > 0
    assert sum(shares) == len(trials) <= TRIALS + 1
    assert [trial.number for trial in trials] == list(range(len(trials)))
    assert all(trial.state == optuna.trial.TrialState.COMPLETE for trial in trials)
    assert all(Recipe.load(tmp_path / f"{name}.json").stages for name in "ab")

    notes = []
    tune(*scenes.shifted(0, pictures=15), trials=TRIALS, storage=url, notify=notes.append)
    assert f"Resuming a study with {len(trials)} finished trials." in notes


def test_a_missing_database_is_named_and_the_password_is_not(port, cli, tmp_path):
    files = scenes.write_files(tmp_path, *scenes.shifted(0, pictures=15))
    absent = f"postgresql://tuner:hush@127.0.0.1:{port}/absent"
    done = cli("tune", *files, "-o", tmp_path / "out", "--storage", absent)
    assert done.code == 1
    assert 'database "absent" does not exist' in done.err
    assert "hush" not in done.out + done.err
