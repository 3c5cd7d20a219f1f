import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from label_files import write

from boxsieve.errors import InputError
from boxsieve.output import (
    MANIFEST,
    adopt,
    check_free,
    check_output,
    discard,
    protecting,
    whole_file,
    whole_folder,
)

STOPS_HALF_WAY = """
import sys
from boxsieve.output import whole_file, whole_folder

with whole_file(sys.argv[1]) as file, whole_folder(sys.argv[2]) as folder:
    file.write_text("half")
    (folder / "a.txt").write_text("half")
    print("writing", flush=True)
    sys.stdin.read()
"""


def fill(path, *names, inputs=(), text="whole"):
    with whole_folder(path, inputs) as folder:
        for name in names:
            write(folder / name, text)


def put(path, text):
    with whole_file(path) as temporary:
        temporary.write_text(text)


def command(function, *arguments, **options):
    """Runs a function as a command of its own, and gives its notes."""
    notes = []
    with protecting(notes.append):
        function(*arguments, **options)
    return notes


def texts(folder):
    return sorted(p.read_text() for p in folder.rglob("*") if p.is_file() and p.name != MANIFEST)


def edit_in_place(path):
    path.write_text("mine")


def save_as_editors_do(path):
    write(path.with_name("swap"), "mine").replace(path)


def edit_unnoticeably(path):
    before = path.stat()
    path.write_text("m" * before.st_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def empty(path):
    path.write_text("")


EDITS = [edit_in_place, save_as_editors_do, edit_unnoticeably, empty]


@pytest.fixture(params=["attributes", "no attributes"])
def file_system(request, monkeypatch):
    def unsupported(*arguments):
        raise OSError(95, "Operation not supported")

    if request.param == "no attributes":
        monkeypatch.setattr(os, "setxattr", unsupported, raising=False)


def contents(folder):
    return sorted(p.name for p in folder.iterdir() if p.name != MANIFEST)


def test_a_killed_run_leaves_the_earlier_output_whole(tmp_path):
    file, folder = write(tmp_path / "out.json", "whole"), tmp_path / "labels"
    fill(folder, "a.txt")
    program = [sys.executable, "-c", STOPS_HALF_WAY, file, folder]
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline().strip() == b"writing"
        run.kill()
    assert file.read_text() == (folder / "a.txt").read_text() == "whole"
    assert contents(folder) == ["a.txt"]


@pytest.mark.parametrize("whole", [whole_file, whole_folder])
def test_a_failed_run_leaves_nothing(tmp_path, whole):
    with pytest.raises(KeyError), whole(tmp_path / "out"):
        raise KeyError
    assert contents(tmp_path) == []


@pytest.mark.parametrize("edit", EDITS)
def test_a_second_batch_joins_the_first_and_spares_its_edits(tmp_path, edit):
    out = tmp_path / "out"
    fill(out, "mon.txt", "deep/mon.txt")
    edit(out / "mon.txt")
    edited = (out / "mon.txt").read_text()
    (note,) = command(fill, out, "tue.txt")
    assert "earlier runs (2, such as deep/mon.txt)" in note
    fill(out, "deep/mon.txt", "tue.txt", text="again")
    with pytest.raises(InputError, match=r"mon\.txt: .* was changed"):
        fill(out, "tue.txt", "mon.txt", text="never")
    assert texts(tmp_path) == sorted([edited, "again", "again"])


def test_a_folder_run_again_is_replaced_with_nothing_left_over(tmp_path):
    for text in ("one", "two", "three"):
        assert command(fill, tmp_path / "out", "a.txt", "b/c.txt", text=text) == []
        assert texts(tmp_path) == [text, text]


def test_the_users_file_link_or_folder_is_not_replaced(tmp_path):
    out = write(tmp_path / "out" / "file", "mine").parent
    (out / "link").symlink_to("nowhere")
    (out / "folder").mkdir()
    for name in ("file", "link", "folder"):
        with pytest.raises(InputError, match=f"{name}: .* no record"):
            fill(out, "a.txt", name)
    assert texts(tmp_path) == ["mine"]


@pytest.mark.parametrize("edit", [edit_in_place, save_as_editors_do, edit_unnoticeably])
def test_a_command_replaces_its_own_file_until_it_is_edited(tmp_path, file_system, edit):
    out = tmp_path / "out.json"
    for text in ("one", "two"):
        command(put, out, text)
    assert texts(tmp_path) == ["two"]
    edit(out)
    edited = out.read_text()
    for step in (lambda: put(out, "three"), lambda: check_free(out), lambda: discard(out)):
        with pytest.raises(InputError, match=r"out\.json: .* won't replace it"):
            command(step)
    assert texts(tmp_path) == [edited]


def test_a_single_output_leaves_nothing_beside_it(tmp_path):
    try:
        os.setxattr(tmp_path, "user.probe", b"")
    except (OSError, AttributeError):
        pytest.skip("the file system has no extended attributes")
    command(put, tmp_path / "out.json", "one")
    assert [path.name for path in tmp_path.iterdir()] == ["out.json"]


@pytest.mark.parametrize("there", ["", "one"])
def test_a_placeholder_or_an_equal_file_is_taken_over(tmp_path, file_system, there):
    out = write(tmp_path / "out.json", there)
    command(put, out, "one")
    command(put, out, "two")
    assert texts(tmp_path) == ["two"]


def test_what_a_program_saves_replaces_any_file_and_is_the_users(tmp_path, file_system):
    out = tmp_path / "recipe.json"
    command(put, out, "tuned")
    put(out, "adjusted")
    put(out, "adjusted again")
    with pytest.raises(InputError, match="won't replace it"):
        command(put, out, "tuned")
    assert texts(tmp_path) == ["adjusted again"]


def test_a_file_of_a_folder_can_be_written_alone_and_the_folder_again(tmp_path, file_system):
    fill(tmp_path / "out", "set/recipe.json")
    command(put, tmp_path / "out" / "set" / "recipe.json", "alone")
    fill(tmp_path / "out", "set/recipe.json", text="again")
    assert texts(tmp_path) == ["again"]


def test_a_folder_of_version_1_takes_more_runs_and_loses_nothing(tmp_path):
    for name, text in (("same.txt", "whole"), ("edited.txt", "mine"), ("other.txt", "earlier")):
        write(tmp_path / name, text)
    write(tmp_path / MANIFEST, json.dumps({"version": 1, "files": contents(tmp_path)}))
    notes = command(fill, tmp_path, "same.txt", "edited.txt")
    (backup,) = tmp_path.glob("replaced-*/edited.txt.bak")
    assert str(backup.parent) in notes[0]
    assert texts(tmp_path) == ["earlier", "mine", "whole", "whole"]
    with pytest.warns(UserWarning, match="backup"):
        fill(tmp_path, "other.txt")
    assert texts(tmp_path) == ["earlier", "mine", "whole", "whole", "whole"]


def test_an_adopted_file_is_backed_up_once_and_then_protected(tmp_path):
    out = write(tmp_path / "history.csv", "version 1")
    for text in ("one", "two"):
        adopt([out])
        command(put, out, text)
    assert texts(tmp_path) == ["two", "version 1"]
    save_as_editors_do(out)
    adopt([out])
    with pytest.raises(InputError, match="was changed"):
        command(put, out, "three")


WRITERS = {"file": put, "folder": lambda path, text: fill(path, "a.txt", text=text)}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("existed", [False, True])
def test_two_runs_at_once_both_keep_their_result(tmp_path, file_system, kind, existed):
    out, writer = tmp_path / "out", WRITERS[kind]

    def slow_run():
        check_output(out, [])
        command(writer, out, "quick")
        writer(out, "slow")

    if existed:
        command(writer, out, "before")
    with pytest.raises(InputError, match=r"another run.*the new output is in .*out-new-"):
        command(slow_run)
    assert texts(tmp_path) == ["quick", "slow"]


def test_batches_at_once_all_arrive_and_share_an_index(tmp_path):
    out = tmp_path / "out"

    def batch(number):
        def extend_index(staging):
            earlier = (out / "index").read_text() if out.exists() else ""
            write(staging / "index", f"{earlier}{number}")

        with whole_folder(out, finish=extend_index) as folder:
            write(folder / f"{number}.txt", "whole")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(batch, range(8)))
    assert sorted((out / "index").read_text()) == list("01234567")
    fill(out, *(f"{number}.txt" for number in range(8)), text="again")
    assert texts(tmp_path).count("again") == 8


@pytest.mark.parametrize("kind", WRITERS)
def test_a_long_jobs_result_is_kept_when_a_file_gets_in_its_way(tmp_path, kind):
    out = tmp_path / "out"

    def job():
        check_free(out, ["a.txt"] * (kind == "folder"))
        write(out / "a.txt" if kind == "folder" else out, "mine")
        WRITERS[kind](out, "result")

    with pytest.raises(InputError, match="the new output is in"):
        command(job)
    assert texts(tmp_path) == ["mine", "result"]


@pytest.mark.parametrize("whole", [whole_file, whole_folder])
def test_a_failed_write_names_the_output(tmp_path, whole):
    with pytest.raises(OSError, match="No space") as failure, whole(tmp_path / "out"):
        raise OSError(28, "No space left on device")
    assert failure.value.filename == str(tmp_path / "out")
    with (
        pytest.raises(OSError, match="No space") as failure,
        whole_folder(tmp_path / "out") as folder,
        whole_file(folder / "a.txt"),
    ):
        raise OSError(28, "No space left on device")
    assert failure.value.filename == str(tmp_path / "out" / "a.txt")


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


def test_the_users_empty_folders_stay(tmp_path):
    (tmp_path / "out" / "rejected" / "blurry").mkdir(parents=True)
    command(fill, tmp_path / "out", "a.txt")
    assert (tmp_path / "out" / "rejected" / "blurry").is_dir()
