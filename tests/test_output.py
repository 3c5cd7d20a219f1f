import subprocess
import sys

import pytest
from label_files import write

from boxsieve.errors import InputError
from boxsieve.output import MANIFEST, whole_file, whole_folder

STOPS_HALF_WAY = """
import sys
from boxsieve.output import whole_file, whole_folder

with whole_file(sys.argv[1]) as file, whole_folder(sys.argv[2]) as folder:
    file.write_text("half")
    (folder / "a.txt").write_text("half")
    print("writing", flush=True)
    sys.stdin.read()
"""


def fill(path, *names, inputs=()):
    with whole_folder(path, inputs) as folder:
        for name in names:
            write(folder / name, "whole")


def contents(folder):
    return sorted(p.name for p in folder.iterdir() if p.name != MANIFEST)


def test_a_killed_run_leaves_the_earlier_output_whole(tmp_path):
    file, folder = write(tmp_path / "out.json", "whole"), tmp_path / "labels"
    fill(folder, "a.txt")
    command = [sys.executable, "-c", STOPS_HALF_WAY, file, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline().strip() == b"writing"
        run.kill()
    assert file.read_text() == (folder / "a.txt").read_text() == "whole"
    assert contents(folder) == ["a.txt"]


@pytest.mark.parametrize("whole", [whole_file, whole_folder])
def test_a_failed_run_leaves_nothing(tmp_path, whole):
    with pytest.raises(KeyError), whole(tmp_path / "out"):
        raise KeyError
    assert contents(tmp_path) == []


def test_a_second_run_replaces_the_first_and_keeps_the_users_files(tmp_path):
    fill(tmp_path / "out", "a.txt", "b.txt")
    fill(tmp_path / "out", "b.txt", "c.txt")
    assert contents(tmp_path / "out") == ["b.txt", "c.txt"]
    write(tmp_path / "out" / "notes.txt", "mine")
    fill(tmp_path / "out", "d.txt")
    assert contents(tmp_path / "out") == ["d.txt", "notes.txt"]
    with pytest.raises(InputError, match="did not write this file"):
        fill(tmp_path / "out", "notes.txt")
    assert (tmp_path / "out" / "notes.txt").read_text() == "mine"


def test_an_input_is_never_replaced(tmp_path):
    source = write(tmp_path / "labels" / "a.txt", "input")
    (tmp_path / "link.txt").symlink_to(source)
    for output, given in (
        (source, source),
        (tmp_path / "link.txt", source),
        (source, source.parent),
    ):
        with pytest.raises(InputError, match="input"), whole_file(output, [given]):
            pass
    fill(tmp_path / "out", "a.txt")
    with pytest.raises(InputError, match="input"):
        fill(tmp_path / "out", "a.txt", inputs=[tmp_path / "out" / "a.txt"])
    assert source.read_text() == "input"


def test_a_folder_can_take_outputs_beside_an_input(tmp_path):
    source = write(tmp_path / "truth.json", "input")
    for _ in range(2):
        fill(tmp_path, "recipe.json", inputs=[source])
    assert contents(tmp_path) == ["recipe.json", "truth.json"]
