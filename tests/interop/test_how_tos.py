"""Runs the Python in the how-tos, as it stands there."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import supervision as sv
from PIL import Image

import boxsieve

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(page):
        names = {"__name__": "how_to"}
        for code in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S):
            exec(code, names)
        return names

    return run


def test_recipes(follow):
    names = follow("recipes.md")
    page = (DOCS / "recipes.md").read_text("utf-8")
    assert all(f"# {names['why'].describe(row)}" in page for row in (1, 2))
    shown_file = re.search(r"```json(.*?)```", page, re.S)[1]
    assert boxsieve.Recipe.from_dict(json.loads(shown_file)).stages


def test_torchvision(follow):
    names = follow("how-to/torchvision.md")
    candidates = names["candidates"]
    suppressed = boxsieve.nms(
        candidates["boxes"], candidates["scores"], labels=candidates["labels"]
    )
    assert len(suppressed) < len(candidates["boxes"])  # so they were still raw
    assert len(names["detections"]) == 100
    assert len(json.loads(Path("candidates.json").read_text())) == len(candidates["boxes"])


def test_ultralytics(follow, monkeypatch, tmp_path):
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    pytest.importorskip("ultralytics", reason="ultralytics (AGPL) is no dependency, even of tests")
    names = follow("how-to/ultralytics.md")
    assert names["output"].shape == (1, 84, 8400)
    assert (names["detections"].boxes[:, 3] <= 480).all()


def test_supervision(follow):
    names = follow("how-to/supervision.md")
    assert len(names["detections"]) > 4
    candidates = sv.Detections(
        xyxy=np.array([[0.0, 0, 10, 9], [0, 0, 10, 10], [0, 0, 10, 5]]),
        confidence=np.array([0.85, 0.9, 0.8]),
        tracker_id=np.array([7, 8, 9]),
    )
    found = names["sieve"](candidates)
    assert found.tracker_id.tolist() == [8, 9]
    np.testing.assert_allclose(found.confidence, [0.9, 0.4852], atol=1e-4)
    assert candidates.confidence.tolist() == [0.85, 0.9, 0.8]
    assert len(names["sieve"](sv.Detections.empty())) == 0
    assert boxsieve.to_supervision(boxsieve.from_supervision(found)).class_id.tolist() == [0, 0]


def test_onnx_runtime(follow):
    model = """<ir_version: 8, opset_import: ["" : 17]>
    fixed (float[1, 3, 640, 640] pixels) => (float[1, 5, 2] output) {
        output = Constant<value = float[1, 5, 2] {100, 101, 50, 50, 40, 40, 20, 20, 0.9, 0.8}>()
    }"""
    onnx.save(onnx.parser.parse_model(model), "model.onnx")
    Image.new("RGB", (1280, 720)).save("picture.jpg")
    assert follow("how-to/onnx-runtime.md")["detections"].boxes.tolist() == [[160, 80, 240, 120]]
