"""The functions under torch.compile, TorchScript, torch.export and torch.onnx.export."""

import inspect
import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import onnxruntime
import pytest
import scenes
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import boxsieve
from boxsieve.suppress.tracing import TRACED

# torch calls TorchScript deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
ANY_COUNT = [{0: torch.export.Dim.DYNAMIC}] * 3


def tensors(**options):
    return tuple(torch.from_numpy(each) for each in scenes.make(**options))


class Hard(torch.nn.Module):
    def forward(self, boxes, scores, labels):
        return (
            boxsieve.nms(boxes, scores, 0.5),
            boxsieve.batched_nms(boxes, (scores * 10).floor(), labels, 0.3),
            boxsieve.nms(boxes, scores, labels=labels, score_threshold=0.6, max_output=9),
            boxsieve.nms(boxes, scores, 0.4, labels=labels, across_classes=True, top_k=30),
        )


class Others(torch.nn.Module):
    def forward(self, boxes, scores, labels):
        return (
            boxsieve.nms(boxes, scores, overlap="ios", labels=labels, class_groups=[[0, 2]]),
            boxsieve.diou_nms(boxes, scores, 0.3, beta=0.7, labels=labels),
            boxsieve.anisotropic_nms(boxes, scores, angles=scores, max_score_ratio=0.8),
            boxsieve.soft_nms(boxes, scores, method="linear", score_threshold=None),
            boxsieve.hybrid_nms(boxes, scores, sigma=0.2, top_k=50),
            boxsieve.matrix_nms(boxes, scores.double(), labels=labels),
        )


def assert_same(recorded, model, counts=(0, 1, 150)):
    for count in counts:
        inputs = [each[:count] for each in tensors(seed=5, count=200)]
        torch.testing.assert_close(recorded(*inputs), model(*inputs), rtol=0, atol=0)


def best_boxes(boxes, scores, labels, threshold):
    keep = boxsieve.batched_nms(boxes * 2, scores.sigmoid(), labels, threshold)
    again = boxsieve.nms(
        boxes[keep],
        scores[keep],
        {1: 0.1, "default": 0.3},
        labels=labels[keep],
        top_k=40,
        score_threshold={0: 0.3, "default": 0.2},
    )
    return boxes[keep][again] + 1


def test_nms_compiles_as_one_graph():
    torch.compiler.reset()
    compiled = torch.compile(best_boxes, fullgraph=True, backend="aot_eager", dynamic=True)
    for count, threshold in (200, 0.5), (90, 0.2):
        inputs = tensors(count=count)
        with torch._dynamo.config.patch(error_on_recompile=True):
            assert torch.equal(compiled(*inputs, threshold), best_boxes(*inputs, threshold))


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
def test_no_graph_break_where_torch_may_capture_sizes_that_depend_on_data():
    torch.compiler.reset()
    inputs = tensors()
    assert torch._dynamo.explain(best_boxes)(*inputs, 0.5).graph_break_count == 0


def test_nms_compiles_with_graph_breaks_too():
    torch.compiler.reset()
    compiled, inputs = torch.compile(best_boxes, backend="aot_eager"), tensors()
    assert torch.equal(compiled(*inputs, 0.5), best_boxes(*inputs, 0.5))


@pytest.mark.parametrize(
    "call",
    [
        lambda b, s: boxsieve.nms(b, s.tolist(), labels=[0, 1] * 100),
        lambda b, s: boxsieve.Recipe([boxsieve.SoftNMS()])(b, s).scores,
        lambda b, s: boxsieve.Recipe([boxsieve.SoftNMS()]).batch(b[None], s[None])[0].scores,
        lambda b, s: boxsieve.weighted_nms(b, s).boxes,
        lambda b, s: boxsieve.box_iou(b, b),
    ],
)
def test_any_call_compiles_in_inference_mode(call):
    torch.compiler.reset()
    with torch.inference_mode():
        boxes, scores, _ = tensors(count=200)
        assert torch.compile(call, backend="eager")(boxes, scores).equal(call(boxes, scores))


def test_another_thread_is_not_traced_while_one_compiles():
    inputs, found = tensors()[:2], []

    def backend(graph, _):
        with ThreadPoolExecutor() as threads:
            found.append(threads.submit(boxsieve.nms, *inputs).result())
        return graph

    torch.compile(lambda x: x + 1, backend=backend)(inputs[1])
    assert found[0].equal(boxsieve.nms(*inputs))


def test_make_fx_records_the_call_and_not_its_result():
    boxes, scores, _ = tensors()
    graph = make_fx(lambda b, s: boxsieve.nms(b, s))(boxes, scores)
    assert graph(boxes, 1 - scores).equal(boxsieve.nms(boxes, 1 - scores))


def test_the_other_methods_compile():
    compiled = torch.compile(Others(), fullgraph=True, backend="aot_eager")
    assert_same(compiled, Others(), [150])


@pytest.mark.parametrize("model", [Hard(), Others()])
@pytest.mark.parametrize("traced", [False, True])
def test_torchscript_is_saved_and_loaded(model, traced):
    recorded = torch.jit.trace(model, tensors()) if traced else torch.jit.script(model)
    assert_same(torch.jit.load(io.BytesIO(recorded.save_to_buffer())), model)


def test_the_functions_themselves_can_be_scripted():
    boxes, scores, labels = tensors()
    scripted = torch.jit.script(boxsieve.nms)
    assert torch.equal(scripted(boxes.requires_grad_(), scores), boxsieve.nms(boxes, scores))
    names = [each.name for each in scripted.schema.arguments]
    assert names == list(inspect.signature(boxsieve.nms).parameters)
    arguments = boxes, scores, labels, 0.4
    kept = torch.jit.script(boxsieve.batched_nms)(*arguments)
    assert torch.equal(kept, boxsieve.batched_nms(*arguments))
    with pytest.raises(RuntimeError, match="row 0"):
        scripted(boxes, scores * torch.nan)


def test_a_trace_never_holds_one_calls_result():
    with pytest.raises(ValueError, match="constant"):
        torch.jit.trace(lambda *inputs: boxsieve.weighted_nms(*inputs).boxes, tensors()[:2])


@pytest.mark.parametrize("model", [Hard(), Others()])
def test_an_exported_program_takes_any_number_of_boxes(model):
    assert_same(torch.export.export(model, tensors(), dynamic_shapes=ANY_COUNT).module(), model)


def printed_by(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_saved_program_needs_only_the_import_which_leaves_torch_alone(tmp_path):
    torch.export.save(torch.export.export(Hard(), tensors()), tmp_path / "program.pt2")
    code = (
        "import sys, boxsieve; assert 'torch' not in sys.modules; import torch; "
        "program = torch.export.load('program.pt2'); "
        "print(program.module()(*program.example_inputs[0])[1].tolist())"
    )
    assert printed_by(code, tmp_path) == str(Hard()(*tensors())[1].tolist())


def test_torch_may_be_imported_first(tmp_path):
    torch.jit.script(boxsieve.batched_nms).save(str(tmp_path / "nms.pt"))
    code = (
        "import torch, boxsieve; "
        "print(torch.jit.load('nms.pt')(torch.ones(1, 4), torch.ones(1), torch.ones(1), 0.5))"
    )
    assert printed_by(code, tmp_path) == "tensor([0])"


def onnx_file(model, path, road):
    names, model = ["boxes", "scores", "labels"], model.eval()
    if road == "program":
        model = torch.export.export(model, tensors(), dynamic_shapes=ANY_COUNT)
    if road in ("default", "program"):
        options = {"dynamic_shapes": ANY_COUNT, "verbose": False}
    else:
        model = torch.jit.script(model) if road == "scripted" else model
        options = {"dynamo": False, "dynamic_axes": {name: {0: "count"} for name in names}}
    torch.onnx.export(model, tensors(), path, input_names=names, **options)
    return onnxruntime.InferenceSession(path)


@pytest.mark.parametrize("road", ["default", "program", "traced", "scripted"])
def test_onnx_gives_the_same_rows(road, tmp_path):
    session = onnx_file(Hard(), tmp_path / "model.onnx", road)

    def exported(boxes, scores, labels):
        feeds = {"boxes": boxes.numpy(), "scores": scores.numpy(), "labels": labels.numpy()}
        return tuple(map(torch.from_numpy, session.run(None, feeds)))

    assert_same(exported, Hard())
    # An offset for each class would put the second box on the first.
    apart = torch.tensor([[0.0, 0, 10, 10], [-11, -11, -1, -1]])
    assert exported(apart, torch.tensor([0.9, 0.8]), torch.tensor([0, 1]))[1].tolist() == [0, 1]


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    ("road", "options", "cause"),
    [
        ("default", {"iou_threshold": [0.3, 0.4, 0.5]}, "a threshold for each class"),
        ("traced", {"iou_threshold": {"default": 0.5}}, "a threshold for each class"),
        ("traced", {"overlap": "diou"}, "another overlap"),
    ],
)
def test_what_onnx_has_no_operator_for_is_refused(road, options, cause, tmp_path):
    class Model(torch.nn.Module):
        def forward(self, boxes, scores, labels):
            return boxsieve.nms(boxes, scores, labels=labels, **options)

    with pytest.raises(Exception, match=f"can't take {cause}.*boxsieve export"):
        onnx_file(Model(), tmp_path / "model.onnx", road)


@pytest.mark.parametrize("model", [Hard(), Others()])
def test_compiled_and_scripted_calls_on_a_gpu(cuda, model):
    torch.compiler.reset()
    inputs = tensors(count=200)
    moved = [each.to(cuda) for each in inputs]
    for form in model, torch.compile(model, fullgraph=True), torch.jit.script(model):
        found = form(*moved)
        assert found[0].device == cuda
        torch.testing.assert_close(found, model(*inputs), rtol=0, atol=0, check_device=False)


@pytest.mark.parametrize("name", TRACED)
def test_each_argument_reaches_its_place_in_the_operator(name, monkeypatch):
    function = getattr(boxsieve, name)
    names = list(inspect.signature(function).parameters)
    monkeypatch.setattr(inspect.getmodule(function), "is_traced", lambda: True)
    monkeypatch.setitem(TRACED, name, lambda *given: list(given))
    assert function(**{each: each for each in names}) == names
