"""The layouts of well-known models, each with what its own code feeds it."""

import os
import re
from pathlib import Path
from types import MappingProxyType
from typing import Any

from boxsieve.errors import InputError
from boxsieve.heads.layout import Layout
from boxsieve.recipe.file import read_document

LayoutLike = Layout | str | os.PathLike[str]

_IMAGENET: dict[str, Any] = {"mean": (0.485, 0.456, 0.406), "deviation": (0.229, 0.224, 0.225)}
_PROTOTYPES = ("prototypes",)
_SAME_AS = {r"yolov?(9|11|12)": "yolov8", r"yolov26": "yolo26", r"yolov10": "end2end"}


def _with_tasks(layout: Layout) -> list[Layout]:
    """A head, and those that add to its channels for rotated boxes, keypoints and masks."""
    name, (row,) = layout.name, layout.outputs
    return [
        layout,
        layout.replace(name=f"{name}-obb", outputs=[(*row, "angle")], coding="cxcywh"),
        layout.replace(name=f"{name}-pose", outputs=[(*row, "keypoints")]),
        layout.replace(name=f"{name}-seg", outputs=[(*row, "coefficients"), _PROTOTYPES]),
    ]


def _named() -> list[Layout]:
    yolov5 = Layout(name="yolov5", outputs=(("boxes", "objectness", "classes"),))
    yolov8 = Layout(name="yolov8", outputs=(("boxes", "classes"),), anchors_last=True)
    final = Layout(name="end2end", outputs=(("boxes", "objectness", "label"),), nms=False)
    separate = Layout(name="separate", outputs=(("boxes",), ("classes",)), coding="xyxy")
    yolox = yolov5.replace(size=416, padding="corner", channels="bgr", scale=1)
    queries = Layout(outputs=(("classes",), ("boxes",)), fractions=True, nms=False)
    queries = queries.replace(padding="stretch")
    focal = queries.replace(activation="sigmoid", multi_label=True, top_k=300, antialias=True)
    return [
        yolov5,
        yolov5.replace(name="yolov5-seg", outputs=_with_tasks(yolov5)[-1].outputs),
        yolov5.replace(name="yolov7", lone_class_is_objectness=True),
        *_with_tasks(yolov8),
        # It predicts a box's sides as plain distances, which may be negative.
        *_with_tasks(yolov8.replace(name="yolo26", skips_inverted=True)),
        *_with_tasks(final.replace(coding="xyxy", skips_inverted=True)),
        yolox.replace(name="yolox", coding="grid"),
        yolox.replace(name="yolox-decoded"),
        queries.replace(
            name="detr",
            outputs=[("classes", "background"), ("boxes",)],
            activation="softmax",
            size=None,
            short_side=800,
            long_side=1333,
            antialias=True,
            **_IMAGENET,
        ),
        focal.replace(name="rtdetr"),
        focal.replace(name="dfine"),
        focal.replace(name="rfdetr", size=560, antialias=False, **_IMAGENET),
        queries.replace(
            name="rtdetr-deploy",
            outputs=[("label",), ("boxes",), ("objectness",)],
            coding="xyxy",
            antialias=True,
        ),
        queries.replace(name="rtdetr-end2end", outputs=final.outputs),
        queries.replace(name="rtdetr-scores", outputs=yolov8.outputs),
        separate,
        separate.replace(
            name="boxsieve",
            multi_label=True,
            size=None,
            multiple=32,
            padding="corner",
            antialias=True,
        ),
    ]


LAYOUTS = MappingProxyType({layout.name: layout for layout in _named()})


def named_layout(layout: LayoutLike) -> Layout | None:
    """The layout of this name, however it is spelled."""
    if not isinstance(layout, str):
        return None
    if layout in LAYOUTS:
        return LAYOUTS[layout]
    name = re.sub(r"^(rt|rf|d)-", r"\1", layout.lower())
    for others, ours in _SAME_AS.items():
        name = re.sub(f"^{others}", ours, name)
    return LAYOUTS.get(name)


def as_layout(layout: LayoutLike) -> Layout:
    """A layout from its name or its JSON file, in which ``"base"`` may name one to start from."""
    if isinstance(layout, Layout):
        return layout
    if named := named_layout(layout):
        return named
    if not isinstance(layout, str | os.PathLike) or Path(layout).suffix.lower() != ".json":
        raise InputError(
            f"layout must be one of {', '.join(LAYOUTS)}, or a .json file, not {layout!r}"
        )
    if not Path(layout).is_file():
        raise InputError(f"{layout}: no such layout file")
    try:
        document = read_document(Path(layout))
        if not isinstance(document, dict):
            raise InputError('a layout is a JSON object, with "outputs" or a "base"')
        if "base" not in document:
            base = Layout.from_dict({"outputs": document.get("outputs")})
        elif not (base := named_layout(document.pop("base"))):  # type: ignore[assignment]
            raise InputError(f"base must be one of {', '.join(LAYOUTS)}")
        return base.replace(**{"name": Path(layout).stem} | document)
    except ValueError as error:
        raise InputError(f"{layout}: {str(error).replace('recipe', 'layout')}") from None
