import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from boxsieve.detector.ablation import Trial, score_model, summarise
from boxsieve.detector.classes import with_classes_of
from boxsieve.detector.model import load_trained
from boxsieve.formats import read_truth
from boxsieve.synth.cutouts import read_cutouts


def test_a_label_file_gives_its_own_ids_and_ablate_agrees_with_pycocotools(
    cli, scene, trained, tmp_path
):
    result = cli("predict", trained, scene.truth, "--min-score=0", "-o", tmp_path / "found.json")
    assert "in 30 frames" in result.out
    assert "frames a second" in result.out
    rows = json.loads((tmp_path / "found.json").read_text())["annotations"]
    truth = COCO(scene.truth)
    found = truth.loadRes([row | {"category_id": (9, 4)[row["category_id"]]} for row in rows])
    oracle = COCOeval(truth, found, "bbox")
    oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    renumbered = with_classes_of(read_cutouts(scene.cutouts), read_truth(scene.truth))
    hard, *_ = score_model(load_trained(trained, "cpu"), renumbered, "ciou", 0)
    assert [hard.ap, hard.ap50] == pytest.approx(oracle.stats[:2], abs=1e-3)
    assert hard.ap50 > 0.8


def test_the_table_has_the_mean_and_deviation_over_seeds():
    rest = {"ap50": 1, "recall": 1, "false_boxes": 0, "frames_a_second": 9}
    trials = [Trial(loss="diou", seed=n, suppression="hard", ap=n / 10, **rest) for n in (1, 2, 3)]
    headers, (row,) = summarise(trials)
    assert row[headers.index("AP")] == "20.0 ± 10.0"


def test_a_video_gives_boxes_for_each_frame_and_a_drawn_copy(cli, scene, trained, tmp_path):
    writer = cv2.VideoWriter(
        str(tmp_path / "belt.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, (160, 96)
    )
    for number in range(100, 106):
        writer.write(cv2.imread(str(scene.photographs / f"{number}.png")))
    writer.release()
    outputs = ["-o", tmp_path / "found.json", "--draw", tmp_path / "drawn"]
    assert cli("predict", trained, tmp_path / "belt.avi", *outputs).code == 0
    found, truth = COCO(tmp_path / "found.json"), COCO(scene.truth)
    for frame in range(6):
        bars = [row for row in found.imgToAnns[frame + 1] if row["category_id"] == 0]
        assert bars[0]["bbox"] == pytest.approx(truth.imgToAnns[100 + frame][0]["bbox"], abs=6)
    copy = cv2.VideoCapture(str(tmp_path / "drawn/belt.avi.mp4"))
    assert (copy.get(cv2.CAP_PROP_FRAME_COUNT), copy.get(cv2.CAP_PROP_FPS)) == (6, 5)


def test_pictures_of_one_name_get_a_drawn_copy_each(cli, scene, trained, tmp_path):
    for number, folder in enumerate(("monday", "tuesday"), 100):
        (tmp_path / folder).mkdir()
        shutil.copy(scene.photographs / f"{number}.png", tmp_path / folder / "part.png")
    cli("predict", trained, tmp_path / "monday", tmp_path / "tuesday", "--draw", tmp_path / "drawn")
    monday, _ = sorted((tmp_path / "drawn").rglob("part.png"))
    changed = np.array(Image.open(monday)) != np.array(Image.open(tmp_path / "monday/part.png"))
    assert 0 < changed.mean() < 0.5


def test_drawn_copies_among_the_pictures_are_not_input(cli, scene, trained, tmp_path):
    shutil.copy(scene.photographs / "100.png", tmp_path)
    for _ in range(2):
        done = cli("predict", trained, tmp_path, "--draw", tmp_path / "drawn")
        assert "in 1 frame;" in done.out


def test_bad_input_is_named_and_nothing_is_written(cli, scene, trained, tmp_path):
    def error(*arguments):
        result = cli("predict", *arguments)
        assert result.code == 1
        assert not (tmp_path / "out.json").exists()
        return result.err

    out = ["-o", tmp_path / "out.json"]
    assert "no pictures or videos" in error(trained, tmp_path, *out)
    assert "no such model" in error(tmp_path, scene.photographs, *out)
    assert "also an input" in error(trained, scene.truth, "-o", scene.truth)
    assert "holds input" in error(trained, scene.truth, "--draw", scene.photographs)
    assert "raw" in error(trained, scene.truth, *out, "--candidates", "--recipe=article")
    for name in ("notes.jpg", "notes.mp4"):
        (tmp_path / name).write_text("not a picture")
        assert f"{name}: " in error(trained, tmp_path / name, *out)


def test_help_and_the_predict_loop_load_neither_torch_nor_opencv():
    script = (
        "import sys, boxsieve.models, boxsieve.cli.ablate, boxsieve.cli.synth, "
        "boxsieve.cli.predict, boxsieve.synth.checks; print({'torch', 'cv2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
