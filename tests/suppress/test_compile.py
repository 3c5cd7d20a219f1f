import pytest
import scenes
import torch

import boxsieve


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
        inputs = [torch.from_numpy(each) for each in scenes.make(count=count)]
        assert torch.equal(compiled(*inputs, threshold), best_boxes(*inputs, threshold))


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
def test_no_graph_break_where_torch_may_capture_sizes_that_depend_on_data():
    torch.compiler.reset()
    inputs = [torch.from_numpy(each) for each in scenes.make()]
    assert torch._dynamo.explain(best_boxes)(*inputs, 0.5).graph_break_count == 0


@pytest.mark.filterwarnings("ignore")
def test_a_trace_never_holds_one_calls_result():
    first, second = ([*map(torch.from_numpy, scenes.make(seed=seed)[:2])] for seed in (0, 1))
    traced = torch.jit.trace(lambda boxes, scores: boxsieve.nms(boxes, scores), first)
    assert torch.equal(traced(*second), boxsieve.nms(*second))
    with pytest.raises(ValueError, match="constant"):
        torch.jit.trace(lambda boxes, scores: boxsieve.soft_nms(boxes, scores), first)
