"""Runs the Python in the how-tos, as it stands there."""

import json
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import supervision as sv
import torch
import torchvision
import yaml
from PIL import Image

import boxsieve

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def follow(tmp_path, monkeypatch, cli):
    """Runs a page's Python and, with a small budget, its tuning."""
    monkeypatch.chdir(tmp_path)

    def run(page):
        names = {"__name__": "how_to"}
        text = (DOCS / page).read_text("utf-8")
        for number, (kind, code) in enumerate(re.findall(r"```(python|sh)\n(.*?)```", text, re.S)):
            if kind == "python":
                path = tmp_path / f"block{number}.py"  # TorchScript reads the source
                path.write_text(code, "utf-8")
                exec(compile(code, path, "exec"), names)
            elif code.startswith("boxsieve tune candidates.npz"):
                done = cli(*code.split()[1:], "--trials", 8)
                assert done.code == 0, done.err
        return names

    return run


@pytest.fixture
def labelled(yolo_data, pictures, tmp_path):
    """data.yaml with its pictures, and picture.jpg."""
    shutil.copytree(yolo_data("detect").parent, tmp_path, dirs_exist_ok=True)
    Image.fromarray(pictures[0]).save(tmp_path / "picture.jpg")


@pytest.fixture
def people(tmp_path):
    """picture.png, with twelve bright figures that are taller than the tiles' overlap."""
    boxes = [[x, y, x + 90, y + 200] for y in (30, 270, 500) for x in (40, 250, 400, 540)]
    picture = np.zeros((720, 700, 3), np.uint8)
    for x1, y1, x2, y2 in boxes:
        picture[y1:y2, x1:x2] = 255
    Image.fromarray(picture).save(tmp_path / "picture.png")
    return sorted(boxes)


def test_recipes(follow):
    names = follow("recipes.md")
    page = (DOCS / "recipes.md").read_text("utf-8")
    assert all(f"# {names['why'].describe(row)}" in page for row in (1, 2))
    shown_file = re.search(r"```json(.*?)```", page, re.S)[1]
    assert boxsieve.Recipe.from_dict(json.loads(shown_file)).stages


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_torchvision(follow, labelled):
    names = follow("how-to/torchvision.md")
    inputs = [each.clone() for each in names["inputs"]]
    expected = inputs[0][torchvision.ops.batched_nms(*inputs, 0.5)]
    for recorded in names["compiled"], names["scripted"], torch.export.load("final.pt2").module():
        assert sorted(recorded(*inputs).tolist()) == sorted(expected.tolist())
    assert len(names["candidates"].scores) > 12 * len(names["detections"]["boxes"])
    assert boxsieve.Recipe.load("tuned/recipe.json").class_names[2] == "bee"


def test_ultralytics(follow, labelled, yolo_file, pictures):
    shutil.copy(yolo_file("detect"), "best.pt")
    video = cv2.VideoWriter("video.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 5, (300, 170))
    for shift in range(3):
        video.write(pictures[0][:, 1:] + shift)
    video.release()
    names = follow("how-to/ultralytics.md")
    assert names["tracks"][-1].boxes.id is not None
    assert names["metrics"].box.map > 0
    # The model now gives what the tuner's recipe gives on its candidates.
    candidates, recipe = names["candidates"], boxsieve.Recipe.load("tuned/recipe.json")
    expected = recipe.cut().apply(candidates.select_pictures([0]))[0]
    found = names["model"](candidates.pictures[0].path, max_det=9999)[0].boxes
    np.testing.assert_allclose(found.conf, expected.scores, atol=1e-4)
    np.testing.assert_allclose(found.xyxy, expected.boxes, atol=0.01)


def test_transformers(follow, pipeline, pictures, monkeypatch):
    monkeypatch.setattr(
        "transformers.pipeline", lambda *_: pipeline
    )  # the same, for small pictures
    names = pipeline.model.config.id2label
    for folder in "images", "labels":
        Path(folder).mkdir()
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(f"images/{number}.png")
        best = max(pipeline(f"images/{number}.png", threshold=0), key=lambda each: each["score"])
        label = next(label for label, name in names.items() if name == best["label"])
        x, y, w, h = boxsieve.box_convert([*best["box"].values()], "xyxy", "cxcywh")
        height, width = picture.shape[:2]
        row = f"{label} {x / width} {y / height} {w / width} {h / height}"
        Path(f"labels/{number}.txt").write_text(row)
    Path("data.yaml").write_text(yaml.safe_dump({"val": "images", "names": names}))
    Image.fromarray(pictures[0]).save("picture.jpg")
    found = follow("how-to/transformers.md")
    assert 0 < len(found["results"][0]["scores"]) <= len(found["detections"])
    assert boxsieve.Recipe.load("tuned/recipe.json").tuned_on["pictures"] == 12


def test_supervision(follow, people):
    names = follow("how-to/supervision.md")
    assert sorted(names["detections"].xyxy.tolist()) == people
    assert len(boxsieve.use_recipe(names["slicer"], None)(cv2.imread("picture.png"))) > 12
    twice = sv.Detections.merge([names["detections"]] * 2)
    assert len(names["sieve"](twice)) == 12


def test_sahi(follow, people):
    from sahi.models.base import DetectionModel
    from sahi.prediction import ObjectPrediction

    class BrightShapes(DetectionModel):
        def load_model(self):
            pass

        def perform_inference(self, image):
            self.shapes = cv2.connectedComponentsWithStats(image[..., 0])[2][1:].tolist()

        def convert_original_predictions(self, shift_amount, full_shape):
            where = {"shift_amount": shift_amount, "full_shape": full_shape}
            boxes = [[x, y, x + width, y + height] for x, y, width, height, _ in self.shapes]
            found = [ObjectPrediction(box, 0, "person", score=0.9, **where) for box in boxes]
            self._object_prediction_list_per_image = [found]

    predict = follow("how-to/sahi.md")["stitched_prediction"]
    found = predict("picture.png", BrightShapes(), side=320).object_prediction_list
    assert sorted(each.bbox.to_xyxy() for each in found) == people
    assert {each.category.name for each in found} == {"person"}
    assert predict(Image.new("RGB", (50, 40)), BrightShapes()).to_coco_annotations() == []


def test_onnx_runtime(follow):
    model = """<ir_version: 8, opset_import: ["" : 17]>
    fixed (float[1, 3, 640, 640] pixels) => (float[1, 5, 2] output) {
        output = Constant<value = float[1, 5, 2] {100, 101, 50, 50, 40, 40, 20, 20, 0.9, 0.8}>()
    }"""
    onnx.save(onnx.parser.parse_model(model), "model.onnx")
    Image.new("RGB", (1280, 720)).save("picture.jpg")
    assert follow("how-to/onnx-runtime.md")["detections"].boxes.tolist() == [[160, 80, 240, 120]]
