"""What all commands share: errors, the console, and the protection of files."""

import csv
import io
import sys
from pathlib import Path
from types import ModuleType

import pytest
from label_files import write

from boxsieve.cli import COMMANDS, main
from boxsieve.errors import MissingExtraError, require_extra

HEADER = "image,class,xmin,ymin,xmax,ymax,score\n"


@pytest.fixture
def candidates(tmp_path):
    rows = "a.jpg,0,0,0,10,10,0.9\na.jpg,0,0,0,10,7,0.8\n"
    return write(tmp_path / "candidates.csv", HEADER + rows)


@pytest.mark.parametrize("option", ["-o", "--explain"])
def test_apply_replaces_its_own_file_but_not_an_edited_one(cli, candidates, tmp_path, option):
    out = tmp_path / "out.csv"
    other = ("-o", tmp_path / "found.json") * (option != "-o")
    command = ("apply", candidates, option, out, *other, "--method", "hard", "--iou-threshold")
    assert cli(*command, 0.5).code == 0
    first = out.read_text()
    assert cli(*command, 0.8).code == 0
    assert out.read_text() != first
    out.write_text("mine")
    assert "was changed" in cli(*command, 0.5).err
    assert out.read_text() == "mine"


def test_a_second_batch_of_labels_spares_the_edits_of_the_first(cli, tmp_path):
    def apply(day):
        table = f"width,height,{HEADER}400,200,{day}.jpg,0,0,0,10,10,0.9\n"
        source = write(tmp_path / f"{day}.csv", table)
        return cli("apply", source, "--method", "hard", "-o", tmp_path / "labels")

    assert apply("mon").code == 0
    (tmp_path / "labels" / "mon.txt").write_text("0 .5 .5 .1 .1 .9\n")
    assert apply("tue").code == 0
    assert (tmp_path / "labels" / "mon.txt").read_text() == "0 .5 .5 .1 .1 .9\n"
    assert (tmp_path / "labels" / "tue.txt").read_text().startswith("0 ")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_failed_write_names_its_file(cli, candidates):
    done = cli("apply", candidates, "--method", "hard", "-o", "/dev/full", "--output-format", "csv")
    assert (done.code, done.err) == (1, "boxsieve: /dev/full: No space left on device\n")


@pytest.mark.parametrize("error", [ValueError, KeyError, ZeroDivisionError])
def test_an_internal_error_says_what_it_is_and_has_a_traceback(cli, candidates, monkeypatch, error):
    def faulty(*arguments):
        raise error("a fault")

    monkeypatch.setattr("boxsieve.evaluate.survey.survey", faulty)
    monkeypatch.delenv("BOXSIEVE_TRACEBACK", raising=False)
    done = cli("inspect", candidates)
    assert done.code == 70
    (line,) = done.err.splitlines()
    assert all(word in line for word in ("internal error", error.__name__, "BOXSIEVE_TRACEBACK=1"))
    monkeypatch.setenv("BOXSIEVE_TRACEBACK", "1")
    assert ", in faulty" in cli("inspect", candidates).err


@pytest.mark.parametrize("command", COMMANDS)
def test_help_on_a_console_of_ascii(command, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr(sys, "stdout", console)
    assert main([command, "--help"]) == 0
    assert command.encode() in console.buffer.getvalue()


@pytest.mark.parametrize(
    "method",
    [
        "cluster --score-penalty",
        "cluster --distance",
        "cluster --weighted",
        "cluster",
        "soft",
        "matrix",
        "hard",
    ],
)
def test_an_option_for_one_class_leaves_the_others_alone(cli, tmp_path, method):
    rows = ["0,0,0,10,10,0.9", "1,0,0,10,10,0.9", "1,0,0,10,9.9,0.05", "1,50,50,60,60,0.0005"]
    rows += ["0,50,50,60,60,0.2"]
    source = write(tmp_path / "in.csv", HEADER + "".join(f"a.jpg,{row}\n" for row in rows))

    def scores(*options):
        out = tmp_path / "out.csv"
        assert cli("apply", source, "-o", out, "--method", *method.split(), *options).code == 0
        return [row["score"] for row in csv.DictReader(out.read_text().splitlines())]

    assert scores("--score-threshold", "0=0.3") == [s for s in scores() if s != "0.2"]


def test_a_module_that_another_thread_is_importing_is_not_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "half_imported", ModuleType("half_imported"))
    with pytest.raises(MissingExtraError, match=r"\(absent not installed\)"):
        require_extra("onnx", "half_imported", "absent")
