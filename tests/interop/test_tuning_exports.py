"""``tune`` on the files that ultralytics itself writes: its export and its data.yaml."""

import json

import pytest

from boxsieve import Recipe

pytestmark = pytest.mark.filterwarnings("ignore")  # their exporter's


@pytest.mark.parametrize(
    ("task", "end2end"),
    [("detect", False), ("obb", False), ("pose", False), ("segment", False), ("detect", True)],
)
def test_an_export_needs_no_option(cli, ultralytics, yolo_file, yolo_data, tmp_path, task, end2end):
    options = {"nms": False} if end2end else {}
    model = ultralytics.YOLO(yolo_file(task, end2end))
    exported, data = model.export(format="onnx", simplify=False, **options), yolo_data(task)
    done = cli("tune", exported, "--truth", data, "-o", tmp_path / "tuned", "--trials", 3)
    assert done.code == 0, done.err
    assert ("no NMS" if end2end else "hard NMS at 0.7") in done.out
    recipe = Recipe.load(tmp_path / "tuned/recipe.json")
    assert recipe.class_names == model.names
    assert cli("predict", tmp_path / "tuned", data, "-o", tmp_path / "found.json").code == 0
    assert json.loads((tmp_path / "found.json").read_text())["annotations"]
