import json
import re
import shlex
from importlib.util import find_spec
from pathlib import Path

from boxsieve.cli.demo import _tune_model
from boxsieve.demo import ring_set, write_files


def test_the_demo_from_start_to_finish(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = cli("demo")
    assert done.code == 0, done.err
    assert "pictures are drawn" in done.out
    report = Path(done.out.split()[-1])
    assert report == Path("boxsieve-demo/rolls/report.html")
    assert "drawn rolls" in report.read_text("utf-8")
    assert len(list(Path("boxsieve-demo/before-after").glob("*.jpg"))) == 6
    suggested = shlex.split(" ".join(re.findall(r"^ +boxsieve .*", done.out, re.M)))
    assert all(Path(word).exists() for word in suggested if word.startswith("boxsieve-demo"))
    before, after = re.search(r"OWN MODEL.*?from\s([\d.]+)\sto\s([\d.]+)", done.out, re.S).groups()
    assert float(after) > float(before) + 5
    assert Path("boxsieve-demo/tuned-model/model.onnx").exists() == bool(find_spec("onnxruntime"))

    rows = re.findall(r"^(\w+) +([\d.]+) +[\d.]+ +(\d+) +(\d+)", done.out, re.M)
    rings, rolls = (
        {name: tuple(map(float, figures)) for name, *figures in part}
        for part in (rows[:8], rows[8:])
    )
    assert rings["soft"][0] > rings["hard"][0] + 5
    assert rolls["anisotropic"][1] == rolls["hard"][1]
    assert rolls["anisotropic"][2] < rolls["hard"][2] / 2

    # The printed figures can be had again from the written files.
    def ap_of(*how):
        folder = Path("boxsieve-demo/rolls")
        assert cli("apply", folder / "candidates.json", "-o", "out.json", *how).code == 0
        scored = cli("eval", "out.json", "--truth", folder / "truth.json", "--json")
        return round(100 * json.loads(scored.out)["ap"], 1)

    assert ap_of("--method", "hard") == rolls["hard"][0]
    assert ap_of("--recipe", "boxsieve-demo/rolls/recipe.json") > rolls["hard"][0] + 3


def test_an_output_that_is_a_file_is_refused(cli, tmp_path):
    (tmp_path / "notes").write_text("mine")
    done = cli("demo", "-o", tmp_path / "notes")
    assert (done.code, done.out) == (1, "")
    assert "this is a file" in done.err
    assert (tmp_path / "notes").read_text() == "mine"


def test_without_the_extra_the_model_is_a_function(tmp_path, capsys):
    rings = ring_set(10)
    write_files(tmp_path, [rings])
    _tune_model(rings, tmp_path, has_onnx=False)
    assert "raises AP" in " ".join(capsys.readouterr().out.split())
    assert (tmp_path / "tuned-model/report.html").exists()
