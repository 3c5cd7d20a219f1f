"""Our own detector as one file, and ``predict`` on it."""

import json
import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from export.models import fitted, network
from export.runtimes import runner
from PIL import Image

import boxsieve as bs
from boxsieve.cli import main
from boxsieve.detector.card import Card
from boxsieve.detector.checkpoint import save_detector
from boxsieve.detector.network import Detector, backbones, neck
from boxsieve.detector.network.blocks import Conv
from boxsieve.detector.sizing import Sizing
from boxsieve.models import load_model

RUNTIMES = "onnxruntime", "openvino"
VERSION_1 = Path(__file__).parent / "version1" / "detector.onnx"


@pytest.fixture(scope="module")
def shallow():
    """One layer in place of each CSP block, as torch's exporter takes long over every layer."""
    with pytest.MonkeyPatch.context() as patch:
        for module in backbones, neck:
            patch.setattr(module, "CSP", lambda inputs, outputs, *_, **__: Conv(inputs, outputs))
        yield


@pytest.fixture(scope="module")
def work(tmp_path_factory, shallow):
    """An untrained detector whose scores vary, pictures, a recipe and the export."""
    folder = tmp_path_factory.mktemp("detector")
    torch.manual_seed(0)
    card = Card(
        architecture="yolov5n",
        class_ids=(7, 1),
        class_names=("nut", "bolt"),
        anchors=((14, 10),) * 9,
        sizing=Sizing(long_side=96),
        silhouette=True,
    )
    detector = Detector(card)
    for layer in detector.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    detector(torch.rand(4, 3, 64, 64))
    save_detector(folder / "model.safetensors", detector.eval())
    (folder / "pictures").mkdir()
    for number, size in enumerate([(120, 171), (70, 41), (96, 96)]):
        pixels = np.random.default_rng(number).integers(0, 256, (*size, 3), np.uint8)
        Image.fromarray(pixels).save(folder / "pictures" / f"{number}.png")
    stages = [bs.AnisotropicNMS(along=2, max_score_ratio=0.9), bs.TopK(15), *fitted()]
    bs.Recipe(stages, card.names).save(folder / "recipe.json")
    arguments = folder, "--recipe", folder / "recipe.json", "--mirror", "-o", folder / "model.onnx"
    # With pytest's handlers there, torch would describe every step of its tracing.
    logging.getLogger("torch.__trace").handlers.clear()
    assert main(["export", *map(str, arguments)]) == 0
    return folder


def test_predict_gives_the_same_from_both_files(work, cli, tmp_path):
    def table(model, *options):
        out = tmp_path / "found.json"
        assert cli("predict", model, work / "pictures", "-o", out, *options).code == 0
        found = json.loads(out.read_text())["annotations"]
        rows = [[e["image_id"], e["category_id"], *e["bbox"], e["score"] * 100] for e in found]
        return np.array(rows)

    native = table(work, "--recipe", work / "recipe.json", "--mirror", "--min-score", 0)
    assert len(native) > 30
    np.testing.assert_allclose(table(work / "model.onnx", "--min-score", 0), native, atol=0.2)
    assert 0 < len(table(work / "model.onnx", "--min-score", np.median(native[:, -1]) / 100)) < 30
    unmirrored = table(work, "--recipe", work / "recipe.json", "--min-score", 0)
    assert len(table(work / "model.onnx", "--no-mirror", "--min-score", 0)) == len(unmirrored)
    np.testing.assert_array_equal(
        table(work, "--recipe", work / "model.onnx", "--min-score=0"), native
    )
    image = np.asarray(Image.open(work / "pictures" / "0.png"))
    scores = runner(work / "model.onnx")(image=image)[1]
    np.testing.assert_allclose(scores * 100, native[native[:, 0] == 1, -1], atol=0.2)


def test_the_network_can_be_taken_out_for_another_recipe(work):
    pixels = np.asarray(Image.open(work / "pictures" / "0.png"))
    ours, theirs = (load_model(path)(pixels)[:5] for path in (work / "model.onnx", work))
    np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=0.05)
    assert ours.labels.tolist() == theirs.labels.tolist()
    assert b"site-packages" not in (work / "model.onnx").read_bytes()


def test_constant_shapes_in_opencv(work, cli, tmp_path):
    out = tmp_path / "static.onnx"
    assert cli("export", work, "--static", 50, "--input-size", 96, 96, "-o", out).code == 0
    pixels = np.asarray(Image.open(work / "pictures" / "2.png"))
    prepared = np.ascontiguousarray(pixels.transpose(2, 0, 1)[None] / np.float32(255))
    boxes, scores, *_ = runner(out, "opencv")(
        network_input=prepared, image_sizes=np.int64([[96, 96]])
    )
    native = load_model(work)(pixels)[:1]
    np.testing.assert_allclose(boxes[:1], native.boxes, atol=0.05)
    np.testing.assert_allclose(scores[:1], native.scores, atol=1e-4)
    assert load_model(out)(pixels).labels[0] == native.labels[0]
    mirrored = "--recipe", work / "model.onnx", "--static", 50, "--input-size", 96, 96
    assert "tuned with mirror images" in cli("export", work, *mirrored, "-o", out).err


def test_openvino_resizes_alike(work):
    image = np.full((120, 171, 3), 90, np.uint8)
    ours, theirs = (runner(work / "model.onnx", each)(image=image) for each in RUNTIMES)
    np.testing.assert_allclose(ours[0][0], theirs[0][0], atol=3)  # a grey level may differ


def test_the_file_takes_any_picture(work):
    onnx.checker.check_model(work / "model.onnx", full_check=True)
    model = runner(work / "model.onnx")
    for size in ((1, 1), (3, 900), (700, 500)):
        boxes, scores, labels = model(image=np.full((*size, 3), 90, np.uint8))
        assert np.isfinite(boxes).all()
        assert len(boxes) == len(scores) > 0
        assert set(labels.tolist()) <= {1, 7}


def test_version_1_runs_without_torch(tmp_path):
    """The sample's network sees one box, whose score is the picture's brightest value."""
    Image.new("RGB", (128, 64), (204, 0, 0)).save(tmp_path / "red.png")
    script = (
        "import sys; sys.modules.update(torch=None, cv2=None, timm=None, safetensors=None);"
        "from boxsieve.cli import main; sys.exit(main(sys.argv[1:]))"
    )
    arguments = "predict", VERSION_1, "red.png", "-o", "found.json"
    subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, check=True)
    found = json.loads((tmp_path / "found.json").read_text())
    assert [(each["id"], each["name"]) for each in found["categories"]] == [(3, "spot")]
    (box,) = found["annotations"]
    assert (box["bbox"], box["score"]) == ([8, 16, 32, 24], pytest.approx(0.8))


def test_predict_refuses(work, cli, tmp_path):
    def error(model, *options):
        done = cli("predict", model, work / "pictures", "-o", tmp_path / "found.json", *options)
        assert done.code == 1
        return done.err

    assert "export that again" in error(VERSION_1, "--recipe", work / "recipe.json")
    assert "no such model" in error(tmp_path / "other.onnx")
    onnx.save(network(), tmp_path / "other.onnx")
    assert "give its layout" in error(tmp_path / "other.onnx")
    (tmp_path / "cut.onnx").write_bytes(VERSION_1.read_bytes()[:500])
    assert "can't load it" in error(tmp_path / "cut.onnx")
    later = VERSION_1.read_bytes().replace(b'{"version": 1, "kind"', b'{"version": 2, "kind"')
    (tmp_path / "later.onnx").write_bytes(later)
    assert "needs a newer boxsieve" in error(tmp_path / "later.onnx")
