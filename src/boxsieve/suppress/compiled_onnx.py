"""What torch.onnx.export writes for ``nms``: ONNX's own NonMaxSuppression."""

# ruff: noqa: ANN001, ANN202

from collections.abc import Callable
from typing import Any

import torch

from boxsieve.suppress.compiled import HARD_NMS

_OLDEST_OPSET = 11
_FLOAT, _INT64 = 1, 7  # ONNX's numbers for them
_ALL = 2**63 - 1


def teach_dynamo_exporter() -> None:
    from onnxscript import ir, opset18
    from onnxscript.function_libs.torch_lib.registration import torch_op

    def node(kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        return getattr(opset18, kind)(*inputs, **attributes)

    def constant(value: torch.Tensor) -> Any:
        return node("Constant", value=ir.tensor(value.numpy()))

    # onnxscript reads this signature, and warns of *arguments and of annotations not its own.
    @torch_op("boxsieve::nms", trace_only=True)
    def translate(  # type: ignore[no-untyped-def]
        boxes,
        scores,
        iou_threshold,
        labels,
        overlap,
        score_threshold,
        top_k,
        max_output,
        across_classes,
        class_groups,
        geometry,
    ):
        return _hard_nms(locals(), node, constant, lambda value: len(value.shape))


def teach_torchscript_exporter() -> None:
    def translate(graph: Any, *values: Any) -> Any:
        def node(kind: str, *inputs: Any, outputs: int = 1, **attributes: int) -> Any:
            integers = {f"{name}_i": value for name, value in attributes.items()}
            return graph.op(kind, *inputs, outputs=outputs, **integers)

        def constant(value: torch.Tensor) -> Any:
            return graph.op("Constant", value_t=value)

        def plain(value: Any, schema: str) -> Any:
            code: Any = "v" if "Tensor" in schema else schema[0]  # a value, str, int or bool
            parsed = torch.onnx.symbolic_helper.parse_args(code)(lambda graph, value: value)
            return None if value.node().mustBeNone() else parsed(graph, value)

        pairs = zip(HARD_NMS.kinds.items(), values, strict=True)
        given = {name: plain(value, kind.schema) for (name, kind), value in pairs}
        return _hard_nms(given, node, constant, lambda value: value.type().dim())

    torch.onnx.register_custom_op_symbolic("boxsieve::nms", translate, _OLDEST_OPSET)


def _check_standard(given: dict[str, Any], rank: Callable[..., int]) -> None:
    beyond = [
        f"another {name}"
        for name in ("overlap", "geometry")
        if given[name] != HARD_NMS.parameters[name].default
    ]
    beyond += ["class_groups"] * bool(given["class_groups"])
    thresholds = given["iou_threshold"], given["score_threshold"]
    if any(each is not None and rank(each) for each in thresholds):
        beyond.append("a threshold for each class")
    if beyond:
        raise ValueError(
            f"ONNX's NonMaxSuppression can't take {beyond[0]}. Export the network without NMS, "
            "and add any recipe to that file with boxsieve export"
        )


def _hard_nms(
    given: dict[str, Any],
    node: Callable[..., Any],
    constant: Callable[[torch.Tensor], Any],
    rank: Callable[..., int],
) -> Any:
    _check_standard(given, rank)

    def fixed(value: Any) -> Any:
        return constant(torch.tensor(value))

    def floats(value: Any) -> Any:
        return node("Cast", value, to=_FLOAT)

    def shaped(value: Any, *shape: int) -> Any:
        return node("Reshape", value, fixed(shape))

    def leading(values: Any, count: int | None) -> Any:
        return values if count is None else node("Slice", values, fixed([0]), fixed([count]))

    def distinct(values: Any) -> Any:
        return node("Unique", values, sorted=1, outputs=4)[0]

    scores = floats(given["scores"])
    count = node("Shape", scores)
    if given["score_threshold"] is not None:
        passing = node("Greater", scores, floats(given["score_threshold"]))
        count = node("ReduceSum", node("Cast", passing, to=_INT64))
    rows = leading(node("TopK", scores, count, outputs=2)[1], given["top_k"])

    # Ranks stand in for scores, because the operator doesn't say how it breaks ties.
    merits = shaped(floats(node("Range", node("Size", rows), fixed(0), fixed(-1))), 1, 1, -1)
    if given["labels"] is not None and not given["across_classes"]:
        labels = node("Gather", node("Cast", given["labels"], to=_INT64), rows)
        members = node("Equal", shaped(distinct(labels), 1, -1, 1), shaped(labels, 1, 1, -1))
        merits = node("Mul", merits, floats(members))
    boxes = shaped(node("Gather", floats(given["boxes"]), rows), 1, -1, 4)
    threshold = shaped(floats(given["iou_threshold"]), 1)
    kept = node("NonMaxSuppression", boxes, merits, fixed([_ALL]), threshold, fixed([0.5]))
    best_first = distinct(node("Gather", kept, fixed(2), axis=1))
    return node("Gather", rows, leading(best_first, given["max_output"]))
