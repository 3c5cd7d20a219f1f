"""``predict`` on other people's ONNX files.

The networks give one fixed answer for a 64 × 64 input. The picture is 128 × 64 and red, so an
object at 20, 24, 40, 40 of the input lies at 40, 16, 80, 48.
"""

import json
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from label_files import write
from onnx import helper, numpy_helper
from PIL import Image

from boxsieve import HardNMS, Recipe
from boxsieve.boxes.masks import Masks
from boxsieve.inference import Views
from boxsieve.models import load_predictor

BBOX = [40, 16, 40, 32]
ULTRALYTICS = {"author": "Ultralytics", "task": "detect", "names": "{0: 'ant', 1: 'bee'}"}


def head(*more):
    """As YOLOv8's: a bee, its duplicate, and a faint ant."""
    rows = np.zeros((84, 6 + len(more)), np.float32)
    rows[:, :4] = 50, 40, 8, 8
    rows[:2] = [30, 32, 20, 16, 0, 0.9, *more], [31, 32, 20, 16, 0, 0.8, *more]
    rows[2, 4] = 0.1
    return rows.T[None]


def network(path, *outputs, metadata=ULTRALYTICS, fires=(0, 0.9, 1.1), batch=1):
    """``fires`` is the channel whose brightest value must lie between two bounds for any score."""
    constants = {
        "channel": np.int64([fires[0]]),
        "low": np.float32(fires[1]),
        "high": np.float32(fires[2]),
    }
    constants |= {f"raw{n}": each.repeat(batch, axis=0) for n, each in enumerate(outputs)}
    constants["quiet"] = constants["raw0"] * (np.arange(outputs[0].shape[1]) < 4)[:, None]
    nodes = [
        helper.make_node("Gather", ["images", "channel"], ["plane"], axis=1),
        helper.make_node("ReduceMax", ["plane"], ["peak"], keepdims=0),
        helper.make_node("Clip", ["peak", "low", "high"], ["clipped"]),
        helper.make_node("Equal", ["peak", "clipped"], ["fires"]),
        helper.make_node("Where", ["fires", "raw0", "quiet"], ["output0"]),
        *(
            helper.make_node("Identity", [f"raw{n}"], [f"output{n}"])
            for n in range(1, len(outputs))
        ),
    ]
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("images", 1, [batch, 3, 64, 64])],
        [
            helper.make_tensor_value_info(f"output{n}", 1, [batch, *o.shape[1:]])
            for n, o in enumerate(outputs)
        ],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


@pytest.fixture
def picture(tmp_path):
    Image.new("RGB", (128, 64), "red").save(tmp_path / "a.png")
    return tmp_path / "a.png"


@pytest.fixture
def predict(cli, tmp_path, picture):
    def run(model, *options, source=picture):
        result = cli("predict", model, source, "-o", tmp_path / "out.json", *options)
        run.notes = result.err
        if result.code:
            assert result.code == 1
            return result.err
        document = json.loads((tmp_path / "out.json").read_text())
        names = {row["id"]: row["name"] for row in document["categories"]}
        return [row | {"name": names.get(row["category_id"])} for row in document["annotations"]]

    return run


def summary(rows):
    assert isinstance(rows, list), rows
    return [(row["name"], row["bbox"]) for row in rows]


@pytest.mark.parametrize("batch", [1, 3])
def test_a_model_with_metadata_needs_no_option(predict, tmp_path, batch):
    model = network(tmp_path / "m.onnx", head(), batch=batch)
    assert summary(predict(model)) == [("bee", BBOX)]
    assert len(predict(model, "--min-score=0.05")) == 2
    assert len(predict(model, "--candidates")) == 3
    assert "cap" not in predict.notes
    assert len(predict(model, "--candidates", "--max-candidates=2")) == 2
    assert "cap of 2 candidates" in predict.notes


@pytest.mark.parametrize("limit", [[], ["--max-output=5"]])
def test_min_score_moves_the_cut_of_an_exported_file(cli, predict, tmp_path, limit):
    model, cut = network(tmp_path / "m.onnx", head()), tmp_path / "cut.onnx"
    assert cli("export", model, "--min-score=0.95", *limit, "-o", cut).code == 0
    assert predict(cut) == []
    assert len(predict(cut, "--min-score=0")) == 2
    assert predict(model, "--recipe", cut) == []
    assert "holds no recipe" in predict(cut, "--recipe", model)


def test_a_static_file_predicts_from_its_best_candidates(cli, predict, tmp_path):
    model, static = network(tmp_path / "m.onnx", head()), tmp_path / "static.onnx"
    assert cli("export", model, "--static=2", "-o", static).code == 0
    assert summary(predict(static, "--min-score=0")) == [("bee", BBOX)]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' names are always text")
def test_a_name_that_is_no_utf_8_is_escaped(predict, picture, tmp_path):
    source = picture.rename(tmp_path / "caf\udce9.png")
    assert summary(predict(network(tmp_path / "m.onnx", head()), source=source)) == [("bee", BBOX)]
    assert "caf\\\\udce9.png" in (tmp_path / "out.json").read_text()


def test_options_fill_in_for_metadata_and_may_not_contradict_it(predict, tmp_path):
    bare = network(tmp_path / "bare.onnx", head(), metadata={})
    names = write(tmp_path / "names.txt", "cat\ndog\n")
    assert "give its layout" in predict(bare)
    assert summary(predict(bare, "--layout=yolov8", "--names", names)) == [("dog", BBOX)]
    assert predict(bare, "--layout=yolov8", "--padding=corner")[0]["bbox"] == [40, 48, 40, 16]
    model = network(tmp_path / "m.onnx", head())
    assert "by its metadata" in predict(model, "--layout=yolov5")
    assert "size of its input" in predict(model, "--input-size", 640)
    assert "fixed size" in predict(model, "--scale=2")
    assert "3 class names" in predict(model, "--names", write(names, "a\nb\nc\n"))
    assert "can't load it" in predict(write(tmp_path / "text.onnx", "text"))


def test_rotated_boxes_keypoints_and_masks_are_written_and_drawn(cli, predict, tmp_path):
    def found(task, *outputs, **metadata):
        model = network(
            tmp_path / "m.onnx", *outputs, metadata=ULTRALYTICS | {"task": task} | metadata
        )
        (row,) = predict(model, "--draw", tmp_path / task)
        assert (np.array(Image.open(tmp_path / task / "a.png")) != (255, 0, 0)).any()
        assert cli("export", model, "-o", tmp_path / "exported.onnx").code == 0
        assert predict(tmp_path / "exported.onnx") == [row]
        return row

    assert found("obb", head(0.5))["rbox"] == pytest.approx([60, 32, 40, 32, 0.5])
    keypoints = found("pose", head(25, 30, 0.75), kpt_shape="[1, 3]")["keypoints"]
    assert keypoints == pytest.approx([50, 28, 0.75])
    row = found("segment", head(*[1] * 32), np.ones((1, 32, 16, 16), np.float32))
    assert Masks.from_rle([row["segmentation"]]).bounds().tolist() == [[40, 16, 80, 48]]


@pytest.mark.parametrize(
    ("fires", "layout", "advice"),
    [
        ((2, 0.9, 1.1), "yolov8", "--channels bgr"),
        ((2, 250, 255), "yolov8", "--channels bgr --pixels 0-255"),
        ((0, 2.2, 2.3), "yolov8", "--pixels imagenet"),
        ((0, 0.9, 1.1), "yolov5", "--layout yolov8"),
    ],
)
def test_truth_shows_the_setup_that_works(predict, tmp_path, fires, layout, advice):
    model = network(tmp_path / "m.onnx", head(), metadata={}, fires=fires)
    truth = write(
        tmp_path / "truth.csv", "filename,class,xmin,ymin,xmax,ymax\na.png,bee,40,16,80,48\n"
    )
    refusal = predict(model, "--layout", layout, source=truth)
    assert re.search(r"1 of 1 sampled targets with (.*)", refusal)[1] == advice
    options = ["--layout", layout] * ("--layout" not in advice) + advice.split()
    assert predict(model, *options, source=truth)[0]["bbox"] == BBOX


def test_an_export_and_a_tuned_folder_run_as_they_are(cli, predict, tmp_path, picture):
    folder, model = tmp_path / "tuned", network(tmp_path / "m.onnx", head())
    Recipe([HardNMS(0.95)], ["bee", "ant"], thresholds={0: 0.5, 1: 0.05}).save(
        folder / "recipe.json"
    )
    options = "--recipe", folder, "--padding=centre", "--candidate-threshold=0.01"
    assert cli("export", model, *options, "-o", folder / "model.onnx").code == 0
    expected = summary(predict(model, "--recipe", folder))
    assert [name for name, _ in expected] == ["bee", "bee", "ant"]
    assert summary(predict(folder)) == summary(predict(folder / "model.onnx")) == expected
    assert len(predict(folder, "--min-score=0.85")) == 1

    Views(64, overlap=0, whole=False).save(folder / "views.json")
    assert [row["bbox"][0] for row in predict(folder) if row["name"] == "bee"] == [20, 84]
    assert {row["tile"][0] for row in predict(folder, "--candidates")} == {0, 64}
    assert summary(predict(folder, "--tile=0")) == expected
    assert load_predictor(folder)(np.array(Image.open(picture))).boxes[:2, 0].tolist() == [20, 84]


def test_a_recipes_classes_meet_a_nameless_models_columns_as_in_eval(predict, tmp_path):
    model = network(tmp_path / "m.onnx", head(), metadata={})
    Recipe([HardNMS({1: 0.1, 2: 0.95})], {1: "ant", 2: "bee"}).save(tmp_path / "recipe.json")
    assert len(predict(model, "--layout=yolov8", "--recipe", tmp_path / "recipe.json")) == 2
    assert "1 is 'bee'" in predict.notes


def test_a_predictor_goes_to_other_processes(tmp_path, picture):
    program = """
import os, pickle, sys, numpy, boxsieve
predictor = pickle.loads(pickle.dumps(boxsieve.load_predictor(sys.argv[1])))
if not os.fork():
    red, blue = (numpy.full((64, 64, 3), colour, "u1") for colour in ((255, 0, 0), (0, 0, 255)))
    sys.exit(len(predictor(red)) + 10 * len(predictor(blue)))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    command = [sys.executable, "-c", program, network(tmp_path / "m.onnx", head())]
    assert subprocess.check_output(command, text=True, timeout=60) == "1\n"


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_the_threads_that_were_set_hold_for_the_network(tmp_path):
    program = """
import os, sys, boxsieve.models
models = []
for count in 1, 1, 5:
    boxsieve.set_threads(count)
    models.append(boxsieve.models.load_model(sys.argv[1]))
    print(len(os.listdir("/proc/self/task")))
"""
    command = [sys.executable, "-c", program, network(tmp_path / "m.onnx", head())]
    threads = list(map(int, subprocess.check_output(command, timeout=60).split()))
    assert np.diff(threads).tolist() == [0, 4]  # the caller's own thread is one of them


def test_predict_loads_no_torch(tmp_path, picture):
    command = [
        "predict",
        str(network(tmp_path / "m.onnx", head())),
        str(picture),
        "-o",
        str(tmp_path / "o.csv"),
    ]
    script = f"import sys, boxsieve.cli as c; c.main({command}); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
    assert "bee" in (tmp_path / "o.csv").read_text()
