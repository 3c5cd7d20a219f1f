"""``tune`` on a model.

The made-up network takes 64 × 64 pixels. Every fourth pixel offers a box of 12 × 12, and scores it
by how red it is. In pictures of 256 × 256, that fits squares of 48, or of 24 in tiles of 128.
"""

import html
import json
import os
import re
import shlex
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

import boxsieve
from boxsieve.errors import InputError
from boxsieve.inference import Views
from boxsieve.models import OnnxNetwork, load_model
from boxsieve.output import protecting
from boxsieve.report.gallery import exhibits

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

PICTURES, CELLS = 12, 14
ULTRALYTICS = {"author": "Ultralytics", "task": "detect", "names": "{0: 'leaf', 1: 'berry'}"}
QUICK = ("--trials", 3, "--threads", 1)


def network(path, *further, metadata=ULTRALYTICS, power=3, prototypes=False):
    """Green is a leaf and red a berry. ``further`` are constant channels after the classes."""
    y, x = np.mgrid[:CELLS, :CELLS].reshape(2, -1) * 4 + 6
    constants = {
        "boxes": np.float32([[x, y, 0 * x + 12, 0 * x + 12]]),
        "further": np.float32(further).reshape(1, -1, 1).repeat(CELLS**2, axis=2),
        "colours": np.int64([1, 0]),
        "shape": np.int64([1, 2, -1]),
        "power": np.float32(power),
        "masks": np.ones((1, 1, 16, 16), np.float32),
    }
    node, value = onnx.helper.make_node, onnx.helper.make_tensor_value_info
    nodes = [
        node("Gather", ["images", "colours"], ["planes"], axis=1),
        node("AveragePool", ["planes"], ["means"], kernel_shape=[12, 12], strides=[4, 4]),
        node("Reshape", ["means", "shape"], ["rows"]),
        node("Pow", ["rows", "power"], ["raised"]),
        node("Tanh", ["raised"], ["scores"]),
        node("Concat", ["boxes", "scores", "further"], ["output0"], axis=1),
        node("Identity", ["masks"], ["output1"]),
    ]
    outputs = [value("output0", 1, [1, 6 + len(further), CELLS**2])]
    outputs += [value("output1", 1, [1, 1, 16, 16])] * prototypes
    weights = [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    graph = onnx.helper.make_graph(
        nodes, "n", [value("images", 1, [1, 3, 64, 64])], outputs, weights
    )
    model = onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8
    )
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def scene(folder, side=48):
    """Three berries and a leaf in each picture. Only the berries are labelled."""
    rng, images, rows = np.random.default_rng(0), [], []
    for number in range(1, PICTURES + 1):
        pixels = np.zeros((256, 256, 3), np.uint8)
        corners = rng.permutation([[0, 0], [0, 128], [128, 0], [128, 128]])
        for place, (x, y) in enumerate((corners + rng.integers(8, 72, (4, 2))).tolist()):
            pixels[y : y + side, x : x + side, int(not place)] = 255
            outline = [x, y, x + side, y, x + side, y + side, x, y + side]
            row = {"image_id": number, "category_id": 7, "bbox": [x, y, side, side]}
            row |= {"id": len(rows) + 1, "area": side**2, "iscrowd": 0, "segmentation": [outline]}
            rows += [row] * bool(place)
        Image.fromarray(pixels).save(folder / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "width": 256, "height": 256})
    truth = {"images": images, "annotations": rows, "categories": [{"id": 7, "name": "berry"}]}
    (folder / "truth.json").write_text(json.dumps(truth))
    return folder / "truth.json"


def coco_ap(truth, rows):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    known = COCO(str(truth))
    scored = COCOeval(known, known.loadRes(rows), "bbox")
    scored.evaluate()
    scored.accumulate()
    scored.summarize()
    return 100 * scored.stats[0]


def ap_in_onnx_runtime(model, truth):
    session, rows = onnxruntime.InferenceSession(str(model)), []
    for number in range(1, PICTURES + 1):
        pixels = np.asarray(Image.open(truth.parent / f"{number}.png"))
        small = pixels.reshape(64, 4, 64, 4, 3)[:, 1:3, :, 1:3].mean(axis=(1, 3)).round()
        feeds = {"images": np.float32(small.transpose(2, 0, 1)[None] / 255)}
        found = session.run(None, feeds | {"image_sizes": np.int64([[256, 256]])})[:3]
        rows += [
            {"image_id": number, "category_id": 7, "bbox": [x, y, x2 - x, y2 - y], "score": score}
            for (x, y, x2, y2), score, label in zip(*(each.tolist() for each in found), strict=True)
            if label == 1
        ]
    return coco_ap(truth, rows)


@pytest.fixture
def passes(monkeypatch):
    """Grows by one each time that a network is run on a picture."""
    calls, run = [], OnnxNetwork.__call__
    monkeypatch.setattr(OnnxNetwork, "__call__", lambda *given: calls.append(1) or run(*given))
    return calls


@pytest.fixture
def predicted(cli, tmp_path):
    def run(model, truth, *options):
        done = cli(
            "predict", model, truth, "-o", tmp_path / "found.json", "--min-score=0", *options
        )
        assert done.code == 0, done.err
        return json.loads((tmp_path / "found.json").read_text())["annotations"]

    return run


def berries(rows):
    return [row | {"category_id": 7} for row in rows if row["category_id"] == 1]


def test_a_model_becomes_a_better_one(cli, predicted, tmp_path):
    truth, model, tuned = scene(tmp_path), network(tmp_path / "m.onnx"), tmp_path / "tuned"
    done = cli("tune", model, "--truth", truth, "-o", tuned, *QUICK)
    assert done.code == 0, done.err
    assert "a gain over hard NMS at 0.7" in done.out
    assert "no targets of 1 class that the model finds ('leaf')" in done.err
    assert "of classes without targets ('leaf'), which pass the recipe on 12 pictures" in done.out
    assert done.out.count("(chosen)") == 2  # a method and a view
    page = (tuned / "report.html").read_text("utf-8")
    assert page.count("data:image/jpeg") == 8
    assert page.count('<tr class="chosen">') == 1
    export = shlex.split(html.unescape(re.search(r"boxsieve (export .*?)</pre>", page)[1]))
    assert "It cuts at" in cli(*export[:-1], tmp_path / "final.onnx").out
    assert "goes after --recipe" in cli("export", tuned, "-o", tmp_path / "final.onnx").err
    rows = predicted(tuned, truth)
    assert any(row["category_id"] == 0 for row in rows)
    ap = coco_ap(truth, berries(rows))
    assert ap > coco_ap(truth, berries(predicted(model, truth))) + 1
    assert ap_in_onnx_runtime(tuned / "model.onnx", truth) == pytest.approx(ap, abs=0.05)

    cli("predict", model, truth, "--candidates", "-o", tmp_path / "raw.json")
    again = cli("tune", tmp_path / "raw.json", "--truth", truth, "-o", tuned)
    assert "holds a tuned model" in again.err
    again = cli("tune", tuned, "--truth", truth, "-o", tmp_path / "twice")
    assert "has a recipe already" in again.err


def test_a_lower_threshold_replaces_that_of_a_counting_goal(cli, predicted, tmp_path):
    truth, model, tuned = scene(tmp_path), network(tmp_path / "m.onnx"), tmp_path / "tuned"
    done = cli("tune", model, "--truth", truth, "-o", tuned, "--goal=f1", *QUICK)
    assert "low scores too" not in done.out
    threshold = boxsieve.Recipe.load(tuned / "recipe.json").thresholds[1]
    assert min(row["score"] for row in berries(predicted(tuned, truth))) < threshold
    done = cli("export", model, "--recipe", tuned, "--whole-ranking", "-o", tmp_path / "all.onnx")
    assert not done.out.splitlines()[0].endswith(f"score_filter(threshold={threshold:g})")


def test_candidates_are_kept_until_what_made_them_changes(passes, tmp_path, monkeypatch):
    truth, model = scene(tmp_path), network(tmp_path / "m.onnx")

    def stop(*_, **__):
        raise StopIteration

    def passes_of(**options):
        passes.clear()
        with pytest.raises(StopIteration):
            boxsieve.tune_model(load_model(model, **options), truth, tmp_path / "tuned")
        return len(passes)

    monkeypatch.setattr("boxsieve.tune.tuner.TuningSet", stop)
    first = passes_of()
    assert first > 10 * PICTURES
    assert passes_of() == 0
    before = (tmp_path / "2.png").stat()
    Image.open(tmp_path / "2.png").rotate(90).save(tmp_path / "2.png")
    os.utime(tmp_path / "2.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    monkeypatch.setattr("boxsieve.model_tuning.survey.Survey.choose", stop)
    assert 1 <= passes_of() < PICTURES
    assert passes_of(score_threshold=0.01) >= PICTURES
    assert passes_of(score_threshold=0.01) == 0
    network(model, power=2)
    with protecting(print):  # as in a command, which knows its outputs by their hashes
        assert passes_of(score_threshold=0.01) >= PICTURES
        (tmp_path / "tuned/cache/whole.npz").write_bytes(b"PK\x03\x04 torn")
        assert passes_of(score_threshold=0.01) >= PICTURES
        assert passes_of(score_threshold=0.01) == 0

    loaded = load_model(model)
    os.utime(model, ns=(1, 1))
    with pytest.raises(InputError, match="changed since it was loaded"):
        boxsieve.tune_model(loaded, truth)


def test_tiles_are_advised_and_then_chosen_within_the_budget(cli, predicted, tmp_path):
    truth, model, tuned = scene(tmp_path, 24), network(tmp_path / "m.onnx"), tmp_path / "tuned"
    json_truth = json.loads(truth.read_text())
    json_truth["annotations"][0]["bbox"][2:] = 40, 40  # so that one pass finds something
    truth.write_text(json.dumps(json_truth))
    command = "tune", model, "--truth", truth, "-o", tuned, *QUICK
    done = cli(*command)
    assert done.code == 0, done.err
    assert Views.load(tuned / "views.json") == Views()
    budget = int(re.search(r"--max-passes (\d+)", done.out)[1])
    plain = coco_ap(truth, berries(predicted(tuned, truth)))

    done = cli(*command, "--max-passes", budget)
    views = Views.load(tuned / "views.json")
    assert 1 < len(views.of(256, 256)) <= budget
    assert f"It looks at {views}" in done.out
    assert "model.onnx alone makes one pass, with a recipe of its own: its AP is" in done.out
    rows = predicted(tuned, truth)
    assert coco_ap(truth, berries(rows)) > plain + 10
    assert predicted(model, truth, "--recipe", tuned) == rows
    Image.open(tmp_path / "1.png").resize((768, 768)).save(larger := tmp_path / "larger.png")
    done = cli("predict", tuned, larger, "-o", tmp_path / "larger.csv")
    assert f"give --tile {views.tile}" in done.err
    assert (tmp_path / "larger.csv").read_text().count("berry") == 3
    cli("predict", tuned, truth, "--candidates", "-o", tiled := tmp_path / "tiled.json")
    one_pass = "--recipe", tuned / "model.onnx"
    assert "come from tiles" in cli("apply", tiled, *one_pass, "-o", tmp_path / "cut.json").err
    assert ap_in_onnx_runtime(tuned / "model.onnx", truth) == pytest.approx(plain, abs=0.05)
    export = "export", model, "-o", tmp_path / "final.onnx", "--recipe"
    assert "give --recipe FOLDER/model.onnx" in cli(*export, tuned).err
    assert "It cuts at" in cli(*export, tuned / "model.onnx").out


@pytest.mark.parametrize(
    ("task", "further", "options", "field"),
    [
        ("obb", [0.05], [], "rbox"),
        ("pose", [5, 6, 0.9], [], "keypoints"),
        ("segment", [9], [], "segmentation"),
        ("segment", [9], ["--geometry=mask"], "segmentation"),
    ],
)
def test_other_heads(cli, predicted, passes, tmp_path, task, further, options, field):
    metadata = ULTRALYTICS | {"task": task, "kpt_shape": "[1, 3]"}
    model = network(tmp_path / "m.onnx", *further, metadata=metadata, prototypes=task == "segment")
    truth, tuned = scene(tmp_path), tmp_path / "tuned"
    done = cli("tune", model, "--truth", truth, "-o", tuned, *QUICK, *options)
    assert done.code == 0, done.err
    geometry = "mask" if options else "rotated" if task == "obb" else "upright"
    assert boxsieve.Recipe.load(tuned / "recipe.json").geometry == geometry
    assert ("also mirrored" in done.out) == (task != "pose")
    assert ("can't compare masks" in done.out) == bool(options)
    for each in (tuned, tuned / "model.onnx"):
        rows = predicted(each, truth)
        assert all(field in row for row in rows)
        assert coco_ap(truth, berries(rows)) > 30


def test_objects_that_only_tiles_show(cli, tmp_path):
    truth, model = scene(tmp_path, 24), network(tmp_path / "m.onnx")
    command = "tune", model, "--truth", truth, "-o", tmp_path / "tuned", *QUICK
    assert "one pass finds no target. More passes" in cli(*command).err
    assert "model.onnx alone finds no target" in cli(*command, "--max-passes=10").out


def test_a_model_without_names_takes_those_of_the_truth(cli, tmp_path):
    model, tuned = network(tmp_path / "m.onnx", metadata={}), tmp_path / "tuned"
    options = {"layout": "yolov8", "class_map": {1: "berry"}, "trials": 3}
    boxsieve.tune_model(model, scene(tmp_path), tuned, **options)
    assert boxsieve.load_predictor(tuned).names == {0: "0", 1: "berry"}


def test_a_head_without_nms_is_tuned_against_none(tmp_path):
    layout = tmp_path / "layout.json"
    layout.write_text('{"base": "yolov8", "nms": false, "top_k": 20}')
    model = load_model(network(tmp_path / "m.onnx"), layout=layout)
    result = boxsieve.tune_model(model, scene(tmp_path), trials=3).result
    assert result.baseline.name == "No NMS"
    assert result.recipe.stages[0] == boxsieve.TopK(20)
    assert result.recipe.baseline == (boxsieve.TopK(20),)


def test_a_function_stands_in_for_the_file(tmp_path):
    model, tuned = load_model(network(tmp_path / "m.onnx")), tmp_path / "tuned"

    def detect(picture):
        found = model(picture)
        return found.boxes, found.scores, found.labels

    made = boxsieve.tune_model(detect, scene(tmp_path), tuned, names=["leaf", "berry"], trials=3)
    assert made.result.improved
    assert made.result.baseline.name == "Plain NMS"
    assert not (tuned / "model.onnx").exists()
    assert not (tuned / "cache").exists()
    assert "Predictor(model, recipe.cut(), views)" in (tuned / "report.html").read_text("utf-8")
    assert (made.predictor(np.asarray(Image.open(tmp_path / "1.png"))).labels == 1).sum() == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--class-map=leaf=berry,berry=berry"], "doesn't merge classes"),
        (["--deviation", 255, 255, 255], "with --pixels 0-1"),
        (["--geometry=rotated"], "no shapes of the geometry"),
        (["--score-column=last"], "only for tuning candidates"),
        (["--layout=yolov5"], "by its metadata"),
    ],
)
def test_refusals(cli, tmp_path, options, message):
    model, tuned = network(tmp_path / "m.onnx"), tmp_path / "tuned"
    done = cli("tune", model, "--truth", scene(tmp_path), "-o", tuned, *options)
    assert done.code == 1
    assert message in done.err
    assert not (tuned / "recipe.json").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--min-recall=95"], "at most 1"),
        (["--min-recall=berry=95"], "at most 1"),
        (["--trials=0"], "trials must be"),
        (["--goal=cost"], "go together"),
        (["--baseline=70"], "baseline must be"),
        (["--groups=png"], "groups"),
        (["--threads=0"], "--threads"),
    ],
)
def test_a_bad_search_is_refused_before_the_network_runs(cli, passes, tmp_path, options, message):
    model, tuned = network(tmp_path / "m.onnx"), tmp_path / "tuned"
    done = cli("tune", model, "--truth", scene(tmp_path), "-o", tuned, *options)
    assert done.code in (1, 2)
    assert message in done.err
    assert not passes
    assert not tuned.exists()


def test_the_model_itself_is_never_replaced(cli, tmp_path):
    model = network(tmp_path / "model.onnx")
    before = model.read_bytes()
    assert "also an input" in cli("tune", model, "--truth", scene(tmp_path), "-o", tmp_path).err
    assert model.read_bytes() == before


def test_it_needs_no_torch(tmp_path):
    code = "import sys; from boxsieve.cli import main; exit(main() or 'torch' in sys.modules)"
    command = "tune", network(tmp_path / "m.onnx"), "--truth", scene(tmp_path), "-o", tmp_path / "t"
    subprocess.run([sys.executable, "-c", code, *map(str, (*command, *QUICK))], check=True)
    assert (tmp_path / "t/model.onnx").exists()


def test_each_side_of_the_report_explains_its_own_passes(tmp_path):
    model, truth = network(tmp_path / "m.onnx"), scene(tmp_path, 32)
    result = boxsieve.tune_model(model, truth, max_passes=10, trials=3).result
    assert "tile" in result.candidates.columns
    before, after = exhibits(result, None)[0].panels
    for ours, theirs in zip(before.marks, after.marks, strict=True):
        is_target = ours.kind in ("found", "missed")
        assert is_target or ("other side" in ours.why) != ("other side" in theirs.why)
    finders = [after.marks[mark.cause].kind for mark in after.marks if mark.kind == "found"]
    assert set(finders) == {"hit"}


def test_a_tuned_folder_keeps_the_ids_and_the_depth_that_it_was_told(cli, predicted, tmp_path):
    truth, tuned = scene(tmp_path), tmp_path / "tuned"
    names = tmp_path / "names.json"
    categories = [{"id": 3, "name": "leaf"}, {"id": 7, "name": "berry"}]
    names.write_text(json.dumps({"images": [], "categories": categories}))
    model = network(tmp_path / "m.onnx", metadata={})
    options = {"layout": "yolov8", "names": names, "bits": 12, "trials": 3}
    predictor = boxsieve.tune_model(model, truth, tuned, **options).predictor
    assert set(predictor(np.array(Image.open(tmp_path / "1.png"))).labels) == {3, 7}
    assert {row["category_id"] for row in predicted(tuned, truth)} == {3, 7}
    named = predicted(tuned / "model.onnx", truth, "--names", names)
    assert {row["category_id"] for row in named} == {3, 7}
    for bare in load_model(tuned), load_model(tuned / "model.onnx"):
        assert (bare.bits, bare.names) == (
            12,
            boxsieve.Recipe.load(tuned / "recipe.json").class_names,
        )


def test_a_tuned_folder_keeps_the_depth_that_it_found(tmp_path):
    truth = scene(tmp_path)
    for path in tmp_path.glob("*.png"):
        cv2.imwrite(str(path), cv2.imread(str(path)).astype(np.uint16) * 16)
    boxsieve.tune_model(network(tmp_path / "m.onnx"), truth, tmp_path / "tuned", trials=3)
    assert load_model(tmp_path / "tuned").bits == 12


def test_predict_names_its_pictures_and_what_it_left_unread(cli, tmp_path):
    scene(tmp_path)
    model, page = network(tmp_path / "m.onnx"), Image.open(tmp_path / "1.png")
    page.save(tmp_path / "1.tif", save_all=True, append_images=[page])
    results = "-o", tmp_path / "found.json", "--output-format", "coco-results"
    assert "first of several pages" in cli("predict", model, tmp_path / "1.tif", *results).err
    assert cli("predict", model, tmp_path / "5.png", *results).code == 0
    assert {row["image_id"] for row in json.loads(results[1].read_text())} == {"5"}
    assert "share the label file" in cli("predict", model, tmp_path, "-o", tmp_path / "text").err
