"""Recipes exported alone, run in stock ONNX Runtime."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import oracles
import pytest
import scenes
from export.models import all_nodes, assert_same, fitted, runner
from PIL import Image
from tune import oracle

import boxsieve as bs
from boxsieve.backends.steps import Method
from boxsieve.errors import InputError
from boxsieve.evaluate import average_precision
from boxsieve.export import ExportError, export_recipe
from boxsieve.export.alone import recipe_model
from boxsieve.export.steps import pipeline
from boxsieve.formats import read_pair
from boxsieve.recipe import STAGES

A, H, F = [0, 0, 10, 10], [0, 0, 10, 5], [50, 50, 60, 60]
BLANK = np.zeros((8, 8, 3), np.uint8)


def by_class(first, second, default):
    return {1: first, 2**40: second, -3: first, "default": default}


RECIPES = {
    "nothing": [],
    "rowwise": [
        bs.ScoreFilter(by_class(0.4, 0.1, 0.2)),
        bs.TopK(50),
        bs.Calibrate(by_class(0.1, 0, -0.1), 0.05, 1.2, by_class(0.8, 1, 1.1)),
    ],
    "hard": [bs.HardNMS()],
    "hard by class": [bs.HardNMS(by_class(0.2, 0, 0.7))],
    "hard across": [bs.HardNMS(0.25, across_classes=True)],
    "hard sparing a class": [bs.HardNMS(by_class(1, 0.5, 1))],
    "giou": [bs.HardNMS(by_class(-0.3, 0, 0.5), "giou")],
    "ciou": [bs.HardNMS(0.41, "ciou")],
    "ios": [bs.HardNMS(0.5, "ios", across_classes=True)],
    "groups": [bs.HardNMS(class_groups=[[1, 2**40]]), bs.SoftNMS(class_groups=[[-3, 1]])],
    "diou": [bs.DiouNMS()],
    "diou beta": [bs.DiouNMS(0.41, by_class(0.6, 1, 1.5))],
    "soft": [bs.SoftNMS()],
    "soft by class": [
        bs.SoftNMS(sigma=by_class(0.1, 1, 0.4), score_threshold=by_class(0.1, 0, 0.01))
    ],
    "soft above a high floor": [bs.SoftNMS(score_threshold=0.15), bs.ScoreFilter(0.15)],
    "soft linear": [bs.SoftNMS("linear", iou_threshold=by_class(0.1, 0.6, 0.3))],
    "soft cut short": [bs.SoftNMS(across_classes=True), bs.ScoreFilter(0.05), bs.TopK(20)],
    "soft cut by class": [bs.SoftNMS(), bs.ScoreFilter(by_class(0.6, 0.1, 0.2)), bs.TopK(20)],
    "hybrid": [bs.HybridNMS()],
    "article": bs.Recipe.preset("article").stages,
    "weighted": [bs.WeightedNMS(by_class(0.3, 0.7, 0.5))],
    "weighted across": [bs.WeightedNMS(across_classes=True)],
    "cluster penalty": [bs.ClusterNMS(score_penalty=True, sigma=by_class(0.1, 1, 0.2))],
    "cluster distance": [bs.ClusterNMS(distance=True, weighted=True, across_classes=True)],
    "cluster weighted": [bs.ClusterNMS(by_class(0.9, 0.3, 0.5), weighted=True)],
    "matrix": [bs.MatrixNMS(sigma=by_class(0.2, 1, 0.5))],
    "matrix linear": [bs.MatrixNMS("linear", score_threshold=0.05)],
    "fuse": [bs.FuseBoxes(by_class(0.3, 0.7, 0.55))],
    "ellipse box": [bs.AnisotropicNMS(along=by_class(2, 0, 4), max_score_ratio=1, direction="box")],
    "ellipse fixed": [bs.AnisotropicNMS(direction="fixed", angle=by_class(0.4, np.pi / 2, -1))],
    "ellipse tensor": [bs.AnisotropicNMS(along=4, across=0.7, max_score_ratio=0.8)],
    "ellipse gradient": [bs.AnisotropicNMS(across=0.7, direction="gradient", across_classes=True)],
    "fitted": [bs.ScoreFilter(0.02), bs.SoftNMS(), bs.TopK(100), *fitted()],
    "fitted first": [*fitted(1)[::-1], bs.HardNMS()],
}


@cache
def exported(name):
    return runner(recipe_model(bs.Recipe(RECIPES[name])))


def run(model, boxes, scores, labels=None, image=BLANK):
    labels = np.zeros(len(scores)) if labels is None else labels
    boxes = np.float32(boxes).reshape(-1, 4)
    return model(boxes=boxes, scores=np.float32(scores), labels=np.int64(labels), image=image)


def test_every_stage_is_covered():
    covered = {stage.name for stages in RECIPES.values() for stage in stages}
    assert set(STAGES) - covered == {"stitch"}  # which joins the results of several runs


@pytest.mark.parametrize("name", RECIPES)
def test_same_detections_as_the_core(name):
    recipe = bs.Recipe(RECIPES[name])
    image = np.random.default_rng(0).integers(0, 256, (12, 14, 3), np.uint8)
    image = np.array(Image.fromarray(image).resize((280, 240), Image.Resampling.BICUBIC))
    image[:90, :90] = 30
    for seed, count in enumerate((0, 1, 2, 63, 64, 65, 129, 300)):
        for shape in scenes.SHAPES:
            given = scenes.make(shape, count, classes=(1, 3, 6)[seed % 3], ties=seed % 2, seed=seed)
            assert_same(run(exported(name), *given, image), recipe(*given, image))


@pytest.mark.parametrize("classes", [[], [1], [1, 2**40]])
def test_other_classes_get_the_baseline(classes):
    stages = [bs.SoftNMS(sigma={1: 0.2, 2**40: 0.4}), bs.ScoreFilter(0.1)]
    recipe = bs.Recipe(stages, classes=classes).between([bs.TopK(250)], [bs.TopK(40)])
    given = scenes.make(count=300, classes=6, ties=True)
    assert_same(run(runner(recipe_model(recipe)), *given), recipe(*given))


def test_soft_nms_stops_early_only_for_a_cut_that_follows_it():
    soft, last = bs.SoftNMS(), bs.TopK(10)
    recipe = bs.Recipe([soft, bs.ScoreFilter(0.99), last], classes=[0, 1], baseline=[soft, last])
    given = scenes.make(count=300, classes=6)
    assert_same(run(runner(recipe_model(recipe)), *given), recipe(*given))


@pytest.mark.parametrize("name", ["diou", "soft by class", "ellipse box"])
def test_classes_that_fill_several_groups(name):
    given = scenes.make(count=5000, classes=6, ties=True)
    assert_same(run(exported(name), *given), bs.Recipe(RECIPES[name])(*given))


@pytest.mark.parametrize("name", ["soft by class", "soft linear", "hybrid", "matrix"])
def test_decayed_scores_are_the_cores_to_the_last_bit(name):
    """Otherwise two scores that nearly tie could change places, and with them all later decays."""
    for shape in scenes.SHAPES:
        given = scenes.make(shape, 500, ties=True)
        _, scores, _, rows = run(exported(name), *given)
        native = bs.Recipe(RECIPES[name])(*given)
        assert (rows.tolist(), scores.tolist()) == (native.indices.tolist(), native.scores.tolist())


def test_against_the_definitions():
    given = scenes.make(count=150)
    assert run(exported("hard"), *given)[3].tolist() == oracles.hard(*given, 0.5).tolist()
    assert run(exported("diou"), *given)[3].tolist() == oracles.hard(*given, 0.5, "diou").tolist()
    _, scores, _, rows = run(exported("soft"), *given)
    assert rows.tolist() == oracles.soft(*given)[0].tolist()
    np.testing.assert_allclose(scores, oracles.soft(*given)[1], atol=1e-5)

    refine, rescore = fitted()
    boxes, scores, _, rows = run(runner(recipe_model(bs.Recipe([refine, rescore]))), *given)
    moved = oracle.refine(given, given, refine.models, refine.features)
    np.testing.assert_allclose(boxes, moved[rows], atol=1e-3)
    expected = oracle.rescore((moved, *given[1:]), given, rescore.bias, rescore.curves)
    np.testing.assert_allclose(scores, expected[rows], atol=1e-5)


@pytest.mark.parametrize(
    ("stage", "boxes", "scores", "labels", "kept"),
    [
        (bs.HardNMS(), [A, [-11, -11, -1, -1]], [0.9, 0.8], [0, 1], [0, 1]),
        (bs.HardNMS(), [A, A], [0.9, 0.8], [2**53, 2**53 + 1], [0, 1]),
        (bs.SoftNMS("linear"), [A, A], [0.9, 0.8], [2**53, 2**53 + 1], [0, 1]),
        (bs.HardNMS(), [A, A, A], [0.5] * 3, None, [0]),
        (bs.SoftNMS(), [A] * 4, [0.5] * 4, None, [0, 1, 2, 3]),
        (bs.HardNMS(0.2), [A, [0, 0, 10, 2]], [0.9, 0.8], None, [0, 1]),
        (bs.HardNMS(0), [A, F], [0.9, 0.8], None, [0, 1]),
        (bs.HardNMS(), [F, A, A], [-1, -2, -3], None, [0, 1]),
        (bs.SoftNMS("linear"), [A, A, F], [0.9, 0.8, 0.7], None, [0, 2]),
        (bs.SoftNMS(score_threshold=0.3), [A], [0.2], None, []),
        (bs.HardNMS({0: 0.4, 1: 0.6}), [A, H, A, H], [0.9, 0.8] * 2, [0, 0, 1, 1], [0, 2, 3]),
        (bs.MatrixNMS("linear"), [A, A, A], [0.9, 0.8, 0.7], None, [0]),
    ],
)
def test_cases_that_others_get_wrong(stage, boxes, scores, labels, kept):
    assert run(runner(recipe_model(bs.Recipe([stage]))), boxes, scores, labels)[3].tolist() == kept


@pytest.mark.parametrize(
    ("boxes", "scores", "labels", "complaint"),
    [
        ([A, [0, 0, np.nan, 1]], [0.9, 0.8], [0, 0], "a box is not finite"),
        ([A, [30, 30, 10, 10]], [0.9, 0.8], [0, 0], "not x1 y1 x2 y2"),
        ([A, F], [0.9, np.nan], [0, 0], "a score is not"),
        ([A, F], [0.9, -2], [0, 0], "a score is not"),
        ([A, F], [0.9, 0.8], [0, 5], "a label has no setting"),
        ([A, F], [0.9], [0, 0], "differ in length|out of data bounds"),
    ],
)
def test_bad_candidates_stop_the_run(boxes, scores, labels, complaint):
    model = runner(recipe_model(bs.Recipe([bs.SoftNMS(sigma={0: 0.5, 1: 0.3})])))
    with pytest.raises(Exception, match=complaint):
        run(model, boxes, scores, labels)


@pytest.mark.parametrize("opset", [13, 17, 21])
def test_only_standard_operators(opset):
    names = ("fitted", "ciou", "ellipse tensor", "ellipse gradient", "cluster distance", "fuse")
    recipe = bs.Recipe([stage for name in names for stage in RECIPES[name]])
    model = recipe_model(recipe, opset)
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in all_nodes(model.graph)} == {""}
    given = scenes.make()
    assert_same(run(runner(model), *given), recipe(*given, BLANK))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_many_candidates_in_little_memory_without_boxsieve(tmp_path):
    """One matrix of all pairs would take 1.6 GB."""
    stages = [bs.MatrixNMS(), bs.DiouNMS(0.1), bs.SoftNMS(), *fitted()]
    onnx.save(recipe_model(bs.Recipe(stages)), tmp_path / "recipe.onnx")
    boxes, scores, labels = scenes.make(count=20_000, classes=1)
    np.savez(tmp_path / "given.npz", boxes=boxes, scores=scores, labels=labels)
    script = (
        "import sys; sys.modules['boxsieve'] = None; import numpy, onnxruntime as runtime;"
        "found = runtime.InferenceSession('recipe.onnx').run(None, dict(numpy.load('given.npz')));"
        "print(len(found[0]), open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    count, kilobytes = map(int, printed.split())
    assert count == len(bs.Recipe(stages)(boxes, scores, labels))
    assert kilobytes < 500_000


@pytest.mark.parametrize("data", scenes.SETS)
def test_real_candidates(shared, data):
    """Every recipe on a few pictures, and the AP of two on the whole set."""
    folder = shared / data
    found, truth = read_pair(folder / "test.candidates.json.gz", folder / "test.truth.json")
    narrow = replace(found, boxes=np.float32(found.boxes), scores=np.float32(found.scores))

    def candidates(position):
        rows = narrow.rows(position)
        return narrow.boxes[rows], narrow.scores[rows], narrow.labels[rows]

    for number, (name, stages) in enumerate(RECIPES.items()):
        for position in (number, -number % len(found.pictures)):
            path = folder / "images" / str(truth.pictures[position].name)
            image = np.array(Image.open(path).convert("RGB")) if path.is_file() else BLANK
            given = *candidates(position), image
            assert_same(run(exported(name), *given), bs.Recipe(stages)(*given))

    for name in ("hard", "fitted"):
        results = [run(exported(name), *candidates(n)) for n in range(len(found.pictures))]
        boxes, scores, labels, _ = map(np.concatenate, zip(*results, strict=True))
        offsets = np.cumsum([0, *(len(result[0]) for result in results)])
        ours = replace(found, offsets=offsets, boxes=boxes, scores=scores, labels=labels)
        native = average_precision(bs.Recipe(RECIPES[name]).apply(found)[0], truth).ap
        assert native > 0.05
        assert 100 * average_precision(ours, truth).ap == pytest.approx(100 * native, abs=0.05)


def test_fusion_of_several_models_fails_by_name(tmp_path):
    recipe = bs.Recipe([bs.ScoreFilter(), bs.FuseBoxes(weights=[2, 1])])
    with pytest.raises(InputError, match="stage 2 of the recipe, fuse, can't export"):
        export_recipe(recipe, tmp_path / "out.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["hard by class", "matrix", "rowwise", "ellipse tensor", "fitted"])
def test_a_wrong_graph_is_not_written(tmp_path, monkeypatch, name):
    recipe = bs.Recipe(RECIPES[name])
    assert export_recipe(recipe, tmp_path / "right.onnx").agreement.detections > 100
    last = recipe.plan.steps[-1].method
    right = pipeline._BUILDERS[last]

    def wrong(scene, step):
        if last == Method.ELLIPSE:
            return right(replace(scene, image=None), step)
        return right(scene, step._replace(settings=(0.45, *step.settings[1:])))

    monkeypatch.setitem(pipeline._BUILDERS, last, wrong)
    with pytest.raises(ExportError, match="nothing was written"):
        export_recipe(recipe, tmp_path / "wrong.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["right.onnx"]


def test_command(cli, tmp_path):
    out = tmp_path / "soft.onnx"
    done = cli("export", "--method", "soft", "--sigma", "0.5,7=0.1", "--max-output", 2, "-o", out)
    assert done.code == 0
    assert "detection_boxes" in done.out
    _, scores, _, _ = run(runner(out), [A, H, F], [0.9, 0.8, 0.1])
    np.testing.assert_allclose(scores, [0.9, 0.4852], atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a model"),
        (["--method", "soft", "--recipe", "article"], "not both"),
        (["--recipe", "missing.json"], "no such recipe"),
        (["--recipe", "article", "--layout", "yolov8"], "--layout is only for your own"),
        (["--recipe", "article", "--mirror"], "--mirror is only for"),
        (["--method", "fuse", "--weights", "1,1"], "fuse, can't export"),
        (["missing.onnx"], "no such model"),
    ],
)
def test_command_refuses(cli, tmp_path, arguments, message):
    done = cli("export", *arguments, "-o", tmp_path / "out.onnx")
    assert (done.code, list(tmp_path.iterdir())) == (1, [])
    assert message in done.err


def test_the_command_names_the_labels_that_settings_go_by(cli, tmp_path):
    recipe = bs.Recipe([bs.HardNMS({1: 0.7, "default": 0.5})], {1: "person", 2: "bicycle"})
    recipe.save(tmp_path / "recipe.json")
    done = cli("export", "--recipe", tmp_path, "-o", tmp_path / "recipe.onnx")
    assert "go by these labels: 1 'person', 2 'bicycle'." in done.out
