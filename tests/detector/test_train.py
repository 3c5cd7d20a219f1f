import csv
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import torch
from accelerate import Accelerator
from PIL import Image, ImageOps
from safetensors.torch import load_file

from boxsieve.cli.examples import read_data
from boxsieve.cli.reading import TruthReading
from boxsieve.detector.checkpoint import load_detector, write_tensors
from boxsieve.detector.training import loop
from boxsieve.detector.training.batches import Batches
from boxsieve.detector.training.learner import Learner
from boxsieve.detector.training.plan import choose_sizing, make_plan
from boxsieve.detector.training.settings import Settings
from boxsieve.detector.training.state import read_state
from boxsieve.models import load_predictor
from boxsieve.synth.variation import Variation


def plan_for(scene, data=None, backgrounds=None, **settings):
    data = read_data(data or scene.truth, None, backgrounds, TruthReading())
    return make_plan(data, Settings(**settings), Variation())


def test_synth_train_predict_and_tune_learn_the_parts(cli, scene, trained, tmp_path):
    candidates, found = tmp_path / "candidates.json", tmp_path / "found.json"
    assert cli("predict", trained, scene.photographs, "--candidates", "-o", candidates).code == 0
    assert (
        cli(
            "tune", candidates, "--truth", scene.truth, "-o", tmp_path / "tuned", "--trials=10"
        ).code
        == 0
    )
    recipe = ["--recipe", tmp_path / "tuned/recipe.json", "--min-score=0"]
    assert cli("predict", trained, scene.photographs, *recipe, "-o", found).code == 0
    scores = json.loads(cli("eval", found, "--truth", scene.truth, "--json").out)
    assert scores["ap50"] > 0.9
    assert scores["ap"] > 0.5


def test_a_run_leaves_its_history_and_curves(trained):
    first, last = csv.DictReader((trained / "history.csv").read_text().splitlines())
    assert (first["step"], last["step"]) == ("100", "200")
    assert float(last["box_loss"]) < float(first["box_loss"])
    assert float(last["ap50"]) > 0.7
    assert Image.open(trained / "curves.png").width > 500


@pytest.mark.parametrize(("is_real", "kept"), [(True, 1), (False, 2)])
def test_only_real_pictures_choose_the_kept_step(cli, scene, tmp_path, monkeypatch, is_real, kept):
    falling = (SimpleNamespace(ap=ap, ap50=ap) for ap in (0.9, 0.5))
    monkeypatch.setattr(loop.Validation, "__call__", lambda *_: next(falling))
    data = [scene.cutouts, "--backgrounds", scene.backgrounds, *["--val", scene.truth] * is_real]
    result = cli("train", *data, "-o", tmp_path, *scene.tiny, "--steps=2", "--validations=2")
    assert f"Kept step {kept} " in result.out
    saved, last = (load_file(tmp_path / f"{name}.safetensors") for name in ("model", "resume"))
    bias = "head.levels.0.bias"
    assert torch.equal(saved[bias], last[f"average.{bias}"]) == (kept == 2)


def test_a_pasted_run_of_the_first_release_resumes_with_its_own_anchors(cli, scene, tmp_path):
    """Its state names no reshaping, blends, textures or silhouette, which it didn't have."""
    data = [scene.cutouts, "--backgrounds", scene.backgrounds]
    command = ["train", *data, "-o", tmp_path, *scene.tiny, "--steps=2", "--validations=1"]
    plain = [*command, "--no-silhouette"]
    assert cli(*plain).code == 0
    progress, tensors = read_state(tmp_path)
    for name in "reshape", "blend", "texture", "silhouette":
        del progress.choices[name]
    progress.step, progress.reports = 1, []
    metadata = {"boxsieve.run": msgspec.json.encode(progress).decode()}
    write_tensors(tmp_path / "resume.safetensors", tensors, metadata)
    (tmp_path / ".boxsieve-files.json").unlink()
    anchors = load_detector(tmp_path / "model.safetensors").card.anchors

    assert "other silhouette (--no-silhouette)" in cli(*command).err
    assert "Resuming after step 1" in cli(*plain).out
    assert load_detector(tmp_path / "model.safetensors").card.anchors == anchors


def test_a_run_resumes_at_its_own_scale_when_the_default_has_changed(scene, tmp_path, monkeypatch):
    def start():
        small = {"model": "yolov5n", "steps": 2, "batch": 2, "tile": 96}
        plan = plan_for(scene, scene.cutouts, scene.backgrounds, **small)
        return loop.Run(plan, tmp_path, device="cpu")

    with monkeypatch.context() as earlier:
        earlier.setattr("boxsieve.detector.training.plan._TYPICAL_PASTED_SIDE", 30)
        first = start()
        assert next(first.train(validations=2))
    resumed = start()
    assert resumed.progress.step == 1
    assert resumed.plan.card == first.plan.card
    torch.testing.assert_close(Batches(resumed.plan)[1], Batches(first.plan)[1], rtol=0, atol=0)


def test_a_killed_run_resumes_to_the_same_weights(cli, scene, tmp_path):
    command = ["train", str(scene.truth), *scene.tiny, "--steps=24", "--validations=3", "--batch=4"]
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen(
        [sys.executable, "-m", "boxsieve", *command, "-o", killed],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | threads,
    ) as process:
        assert any(line.startswith("step") for line in process.stdout)
        time.sleep(0.05)
        process.kill()
    assert "Resuming after step" in cli(*command, "-o", killed).out
    assert cli(*command, "-o", whole).code == 0
    torch.testing.assert_close(
        *(load_file(run / "resume.safetensors") for run in (killed, whole)), rtol=0, atol=0
    )
    before = (whole / "model.safetensors").read_bytes()
    assert "run with other seed (0)" in cli(*command, "-o", whole, "--seed=1").err
    (whole / "resume.safetensors").unlink()
    assert "--overwrite" in cli(*command, "-o", whole).err
    assert (whole / "model.safetensors").read_bytes() == before


WORKER = """
import os, sys
from boxsieve.cli import main
from boxsieve.detector.training.learner import Learner

learn = Learner.learn

def spy(self, step, pixels, targets):
    parts = learn(self, step, pixels, targets)
    weights = sum(parameter.double().sum().item() for parameter in self.network.parameters())
    with open(f"rank{os.environ['RANK']}.txt", "a") as file:
        print(len(pixels), pixels.sum().item(), weights, file=file)
    return parts

Learner.learn = spy
sys.exit(main(sys.argv[1:]))
"""


def test_two_processes_share_each_batch_and_keep_equal_weights(scene, tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = ["train", scene.truth, "-o", "run", *scene.tiny, "--steps=4", "--validations=2"]
    done = subprocess.run(
        [*launch, "worker.py", *command], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("2 processes") == done.stdout.count("Kept step") == 1
    first, second = (
        [line.split() for line in (tmp_path / f"rank{rank}.txt").read_text().splitlines()]
        for rank in (0, 1)
    )
    alone = Batches(plan_for(scene, tile=64, scale=1))
    for step, (ours, theirs) in enumerate(zip(first, second, strict=True)):
        assert ours[0] == theirs[0] == "4"
        assert int(ours[1]) + int(theirs[1]) == alone[step][0].sum()
        assert ours[2] == theirs[2]
    assert len({weights for _, _, weights in first}) == 4


def test_the_papers_preset(scene):
    plan = plan_for(scene, preset="paper", steps=100)
    learner = Learner(plan, Accelerator(cpu=True))
    assert (plan.card.architecture, plan.settings.batch) == ("yolov5s", 56)
    assert isinstance(learner.optimizer, torch.optim.SGD)
    assert learner.optimizer.defaults["momentum"] == 0.937
    rates = [learner.rate(step) for step in range(100)]
    assert rates[0] < rates[2] < max(rates) == pytest.approx(0.01, rel=0.01)
    assert rates[-1] < 0.001
    assert not plan_for(scene, None, scene.backgrounds, preset="paper").card.silhouette
    assert Settings(preset="paper", batch=8).resolved().batch == 8


@pytest.mark.parametrize("is_pasted", [False, True])
def test_a_pretrained_backbone_learns_but_keeps_its_first_filters(scene, is_pasted):
    plan = plan_for(scene, None, scene.backgrounds if is_pasted else None, tile=64, batch=2)
    try:
        learner = Learner(plan, Accelerator(cpu=True))
    except ValueError as error:
        if "can't download" not in str(error):
            raise
        pytest.skip(str(error))
    before = {name: value.clone() for name, value in learner.network.state_dict().items()}
    learner.learn(300, *Batches(plan)[0])
    after, average = learner.network.state_dict(), learner.average.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert not any(
        name.startswith(("backbone.body.conv_stem", "backbone.body.bn1")) for name in changed
    )
    assert any(name.startswith("backbone.body.blocks.2") for name in changed)
    adapted = {name.split(".")[0] for name in changed if name.endswith("running_mean")}
    assert adapted == {"neck", "silhouette" if is_pasted else "backbone"}
    bias = "head.levels.0.bias"
    torch.testing.assert_close(average[bias], before[bias].lerp(after[bias], 1 / 31))


def test_pasted_examples_fix_a_scale_and_photographs_a_size(scene):
    pasted = plan_for(scene, scene.cutouts, scene.backgrounds)
    assert pasted.card.sizing.scale == 2  # the most, though its targets then have under 52 pixels
    with_room = replace(pasted.data.truth, boxes=4 * pasted.data.truth.boxes)
    scale = choose_sizing(replace(pasted.data, truth=with_room)).scale
    assert scale == pytest.approx(52 / 4 / (28 * 28 * 28 * 14) ** 0.25, abs=0.01)
    assert pasted.data.validation is None
    plain = plan_for(scene)
    assert plain.card.sizing.long_side == 256
    held, used = (
        {p.id for p in part.pictures} for part in (plain.data.validation, plain.data.truth)
    )
    assert (len(held), len(used), len(held | used)) == (3, 27, 30)


@pytest.mark.parametrize("scale", [0.5, 1])
def test_a_set_from_synth_gives_the_scale_that_its_examples_give(cli, scene, tmp_path, scale):
    large = shutil.copytree(scene.cutouts, tmp_path / "large")
    for path in large.rglob("*.png"):
        ImageOps.scale(Image.open(path), 4).save(path)
    options = "--count=10", "--workers=1", f"--scale={scale}", "--zoom", "0.3", "1"
    made = cli("synth", large, "--backgrounds", scene.backgrounds, "-o", tmp_path / "set", *options)
    assert made.code == 0
    direct = plan_for(scene, large, scene.backgrounds).card.sizing.scale
    assert plan_for(scene, tmp_path / "set").card.sizing.scale == pytest.approx(direct, rel=0.05)

    released = json.loads((tmp_path / "set/synth.json").read_text())
    del released["model_scale"]
    (tmp_path / "set/synth.json").write_text(json.dumps(released))
    assert plan_for(scene, tmp_path / "set").card.sizing.scale > 1.3 * direct


def test_bad_input_stops_it_before_any_work(cli, scene, tmp_path):
    def error(*arguments):
        result = cli("train", *arguments, "-o", tmp_path / "run")
        assert result.code == 1
        assert not (tmp_path / "run").exists()
        return result.err

    broken = shutil.copytree(scene.photographs, tmp_path / "broken")
    renamed = broken / "renamed.json"
    renamed.write_text(scene.truth.read_text().replace("bar", "nut").replace("disc", "pin"))
    assert "not those of the training data" in error(scene.truth, "--val", renamed)
    (broken / "117.png").write_bytes((broken / "117.png").read_bytes()[:500])
    assert "117.png: the picture is damaged" in error(broken / "truth.json")
    assert "117.png: the picture is damaged" in error(scene.truth, "--val", broken / "truth.json")
    assert "117.png: the picture is damaged" in error(scene.cutouts, "--backgrounds", broken)
    (tmp_path / "empty").mkdir()
    assert "empty: no pictures" in error(scene.truth, "--backgrounds", tmp_path / "empty")
    assert "empty" in error(tmp_path / "empty")
    assert "--backgrounds" in error(scene.cutouts)
    assert "unknown model" in error(scene.truth, "--model=yolov9")
    assert "multiple of 32" in error(scene.truth, "--tile=100")
    assert "give --scale" in error(scene.cutouts, "--backgrounds", scene.backgrounds, "--size=320")
    other_day = json.loads(scene.truth.read_text())
    for row in other_day["annotations"]:
        row["bbox"][:2] = 45, 0
    (val := tmp_path / "elsewhere" / "val.json").parent.mkdir()
    val.write_text(json.dumps(other_day))
    shutil.rmtree(broken)
    assert "lie elsewhere" in error(scene.truth, "--images", scene.photographs, "--val", val)


def test_other_class_names_make_another_run_and_a_note(cli, scene, tmp_path):
    truth = shutil.copytree(scene.photographs, tmp_path / "photographs") / "truth.json"
    command = "train", truth, "-o", tmp_path / "run", "--steps=1", "--validations=1", *scene.tiny
    assert cli(*command, "--val", scene.truth).code == 0
    (tmp_path / "run" / "model.safetensors").unlink()
    assert "model is gone" in cli(*command, "--val", scene.truth).err
    truth.write_text(truth.read_text().replace("bar", "rod"))
    refusal = cli(*command, "--val", scene.truth).err
    assert "training data has no 'bar'" in refusal
    assert "holds a run with other validation, classes" in refusal


def test_a_run_among_its_cut_outs_is_no_example(cli, scene, tmp_path):
    cutouts = shutil.copytree(scene.cutouts, tmp_path / "cutouts")
    command = "train", cutouts, "--backgrounds", scene.backgrounds, "-o", cutouts / "run"
    for _ in range(2):
        done = cli(*command, "--steps=1", "--validations=1", *scene.tiny)
        assert "Classes     bar, disc\n" in done.out


def test_a_data_yaml_needs_no_validation_split(trained, scene, tmp_path):
    listed = tmp_path / "data.yaml"
    listed.write_text(f"train: {scene.root / 'set/images/train'}\nnames: [bar, disc]\n")
    data = read_data(listed, None, None, TruthReading())
    assert len(data.validation.pictures) * 8 < len(data.truth.pictures)


@pytest.mark.parametrize(
    "command", [["train"], ["ablate", "--test=t"], ["synth", "--backgrounds=b"]]
)
def test_a_missing_extra_is_named(cli, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "cv2", None)
    assert 'pip install ".[train]"' in cli(*command, "data", "-o", "out").err


def test_ablate_scores_every_loss_and_seed_and_keeps_finished_runs(cli, scene, tmp_path):
    command = ["ablate", scene.truth, "--test", scene.truth, "-o", tmp_path, *scene.tiny]
    command += ["--steps=2", "--losses", "diou", "ratio"]
    assert "±" not in cli(*command, "--seeds=1").out.split("above")[1]
    result = cli(*command, "--seeds=2")
    assert result.out.count("step 2/2") == 2
    assert "±" in result.out.split("above")[1]
    trials = json.loads((tmp_path / "ablation.json").read_text())["trials"]
    assert len({(trial["loss"], trial["seed"], trial["suppression"]) for trial in trials}) == 12
    models = {(run / "model.safetensors").read_bytes() for run in tmp_path.glob("*-*/")}
    assert len(models) == 4


def test_a_model_reads_16_bit_pictures_at_the_depth_that_it_learnt(cli, scene, tmp_path):
    for path in scene.photographs.glob("*.png"):
        Image.fromarray(np.array(Image.open(path).convert("L"), np.uint16) * 16).save(
            tmp_path / path.name
        )
    truth = shutil.copy(scene.truth, tmp_path)
    options = *scene.tiny, "--steps=1", "--validations=1"
    assert "12 bits" in cli("train", truth, "-o", tmp_path / "run", *options).out
    Image.fromarray(np.full((32, 32), 800, np.uint16)).save(tmp_path / "dark.png")
    (result,) = load_predictor(tmp_path / "run").stream(tmp_path / "dark.png")
    assert result.frame.pixels.max() == 50


def test_a_run_on_a_gpu_learns_and_predicts_as_a_cpu_does(cuda, cli, scene, tmp_path):
    data, run = [scene.cutouts, "--backgrounds", scene.backgrounds], tmp_path / "run"
    options = [*scene.tiny[:-1], "--steps=400", "--rate=0.005", "--rotation=0", "--workers=3"]
    # In a process of its own, as accelerate keeps the first device that it is given.
    command = [sys.executable, "-m", "boxsieve", "train", *data, "-o", run, *options]
    assert cuda.type in subprocess.check_output(command, text=True)
    scores = []
    for device in "cpu", cuda.type:
        found = tmp_path / f"{device}.json"
        options = "--device", device, "--batch=4", "--min-score=0", "-o", found
        assert cli("predict", run, scene.photographs, *options).code == 0
        scores.append(json.loads(cli("eval", found, "--truth", scene.truth, "--json").out))
    assert scores[0]["ap50"] > 0.8
    assert scores[1]["ap"] == pytest.approx(scores[0]["ap"], abs=0.01)
