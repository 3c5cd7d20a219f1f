"""A model's complete layout, from what its file says of it and from the user's options."""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from boxsieve.errors import InputError
from boxsieve.heads.layout import Layout, Shape
from boxsieve.heads.named import LAYOUTS, LayoutLike, as_layout, named_layout
from boxsieve.heads.outputs import chosen_outputs, fits

_SUFFIX_OF_TASK = {"detect": "", "obb": "-obb", "pose": "-pose", "segment": "-seg"}
_MOST_CLASSES = 2**20
# Integer inputs take a picture's own bytes.
_VALUES_OF_TYPE = {
    "uint8": {"scale": 1, "mean": [0] * 3, "deviation": [1] * 3},
    "int8": {"scale": 1, "mean": [128] * 3, "deviation": [1] * 3},
}


@dataclass(frozen=True)
class Port:
    """An input or an output of a model. Axes of any length have names."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]

    def __str__(self) -> str:
        return f"{self.name} ({', '.join(map(str, self.shape))})"


def listed(ports: Sequence[Port]) -> str:
    return ", ".join(map(str, ports)) or "none"


def picture_input(inputs: Sequence[Port]) -> tuple[Port, tuple[int, int]]:
    """The input that takes the pictures, and its axes of height and width."""
    for rank in (4, 3):
        for port in inputs:
            if len(port.shape) == rank:
                channels_last = port.shape[-1] in (1, 3, 4) and port.shape[-3] not in (1, 3, 4)
                return port, (rank - 3, rank - 2) if channels_last else (rank - 2, rank - 1)
    raise InputError(f"none of its inputs is a picture: {listed(inputs)}")


def layout_of_model(
    metadata: Mapping[str, str],
    inputs: Sequence[Port],
    outputs: Sequence[Port],
    layout: LayoutLike | None = None,
    names: Mapping[int, str] | Sequence[str] | None = None,
    **overrides: Any,
) -> Layout:
    """All that is needed to run a model.

    The options come first, then the model's file, then the named layout's usual values.

    Args:
        metadata: Of which ultralytics' ``task``, ``end2end``, ``names``, ``imgsz`` and
            ``kpt_shape`` are read.
        layout: Needed if the metadata has no task.
        names: The name of each column of scores.
        overrides: Fields of ``Layout`` or ``Preparation``. None changes nothing.

    Raises:
        InputError: An option contradicts the file, or the outputs don't fit the layout.
    """
    shapes = {port.name: port.shape for port in outputs if port.dtype != "other"}
    overrides = {field: value for field, value in overrides.items() if value not in (None, ())}
    given = None if layout is None else as_layout(layout)
    stated_names = names_by_column(_literal(metadata, "names"))
    stated = _stated_layout(metadata, shapes, stated_names)
    if not (chosen := given or stated):
        raise InputError(
            "its metadata doesn't say how to read it, so give its layout, such as yolov5, yolov8, "
            f"yolox, end2end or detr; its outputs are {listed(outputs)}"
        )
    is_usual = layout is None or named_layout(layout) is not None
    facts: dict[str, Any] = {}
    if stated:
        facts["skips_inverted"] = True  # YOLO26's metadata is like YOLOv8's
        if is_usual:
            facts["keypoint_shape"] = stated.keypoint_shape
            facts["coefficient_count"] = stated.coefficient_count
    if is_usual and (size := _literal(metadata, "imgsz")):
        facts["size"] = size
    fixed = _fixed_by_input(inputs)
    values = _VALUES_OF_TYPE.get(fixed["dtype"], {}) if is_usual else {}
    chosen = chosen.replace(**facts | values | fixed | overrides)
    for field, value in fixed.items():
        if (asked := getattr(chosen.preparation, field)) != value:
            raise InputError(f"the {field} of its input is {value}, not {asked}")
    if stated and _head_of(chosen) != _head_of(stated):
        details = f", with keypoints {stated.keypoint_shape}" * stated.has("keypoints")
        raise InputError(
            f"by its metadata its layout is {stated.name}{details}, not {chosen.name}; "
            "leave the layout out"
        )
    chosen = _with_names(chosen, names, stated_names, _with_ranks(chosen, shapes))
    return chosen.replace(output_names=chosen_outputs(chosen, _with_ranks(chosen, shapes)))


def _literal(metadata: Mapping[str, str], key: str) -> Any:
    """YOLO exporters write Python literals."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(metadata.get(key, "None"))
    return None


def names_by_column(names: Any) -> tuple[str, ...]:
    """From a list, or from a mapping in the order of its ids."""
    if not isinstance(names, Mapping):
        return tuple(map(str, names)) if isinstance(names, list | tuple) else ()
    if not all(str(label).isdecimal() for label in names):
        raise InputError("the names of a model's classes must be numbered, from 0")
    return tuple(str(names[label]) for label in sorted(names, key=int))


def _with_names(
    layout: Layout, names: Any, stated: tuple[str, ...], shapes: Mapping[str, Shape]
) -> Layout:
    """The names in order, or else at their ids: a DETR has columns for COCO's unused ids too."""
    in_order = names_by_column(names)
    named = layout.replace(names=_agreed_names(in_order or layout.names, stated))
    if not in_order or fits(named, shapes):
        return named
    from boxsieve.formats.pairing.classes import COCO_IDS

    own_ids = [sorted(map(int, names))] if isinstance(names, Mapping) else []
    for ids in (*own_ids, COCO_IDS):
        if len(ids) == len(in_order) and ids[-1] < _MOST_CLASSES:
            by_id = dict(zip(ids, in_order, strict=True))
            spread = [by_id.get(column, str(column)) for column in range(ids[-1] + 1)]
            if fits(other := layout.replace(names=spread), shapes):
                return other
    return named


def _agreed_names(given: tuple[str, ...], stated: tuple[str, ...]) -> tuple[str, ...]:
    """Classes may be renamed, but not counted or ordered otherwise."""
    if given and stated:
        if len(given) != len(stated):
            raise InputError(
                f"there are {len(given)} class names, and its metadata has {len(stated)}"
            )
        for column, name in enumerate(given):
            if name != stated[column] and name in stated and not name.isdecimal():
                raise InputError(
                    f"by its metadata {name!r} is class {stated.index(name)}, not {column}; "
                    "leave the names out"
                )
    return given or stated


def _stated_layout(
    metadata: Mapping[str, str], shapes: Mapping[str, Shape], names: tuple[str, ...]
) -> Layout | None:
    """Old files lack some of the keys, and their shapes then decide."""
    if (task := metadata.get("task")) is None:
        return None
    if task not in _SUFFIX_OF_TASK:
        if metadata.get("author") != "Ultralytics":
            return None
        raise InputError(f"by its metadata its task is {task!r}, which gives no boxes")
    arguments = _literal(metadata, "args")
    has_nms = isinstance(arguments, dict) and arguments.get("nms") is True
    heads = (
        ["end2end", "yolov8"] if has_nms or _literal(metadata, "end2end") else ["yolov8", "end2end"]
    )
    heads = [head + _SUFFIX_OF_TASK[task] for head in heads]
    if "RTDETR" in metadata.get("head", ""):
        heads = ["rtdetr-end2end"]
    elif "rtdetr" in metadata.get("description", "").lower().replace("-", ""):
        heads.insert(0, "rtdetr-scores")
        heads.insert(1, "rtdetr-end2end")
    facts: dict[str, Any] = {"names": names}
    if keypoints := _literal(metadata, "kpt_shape"):
        facts["keypoint_shape"] = keypoints
    for shape in shapes.values():
        if len(shape) == 4 and isinstance(shape[1], int) and task == "segment":
            facts["coefficient_count"] = shape[1]
    layouts = [LAYOUTS[head].replace(**facts) for head in heads]
    return next(
        (each for each in layouts if fits(each, shapes)),
        None if "author" not in metadata else layouts[0],
    )


def _fixed_by_input(inputs: Sequence[Port]) -> dict[str, Any]:
    port, (rows, columns) = picture_input(inputs)
    channels_last = columns != len(port.shape) - 1
    fixed: dict[str, Any] = {"channels_last": channels_last, "dtype": port.dtype}
    if isinstance(port.shape[rows], int) and isinstance(port.shape[columns], int):
        fixed["size"] = port.shape[rows], port.shape[columns]
    if port.shape[-1 if channels_last else -3] == 1:
        fixed["channels"] = "grey"
    return fixed


def _head_of(layout: Layout) -> tuple[Any, ...]:
    keypoints = layout.keypoint_shape if layout.has("keypoints") else None
    return layout.outputs, layout.anchors_last, layout.coding, layout.activation, keypoints


def _with_ranks(layout: Layout, shapes: Mapping[str, Shape]) -> dict[str, Shape]:
    """Some files declare no shapes for their outputs, which then have the layout's, in order."""
    if any(shapes.values()):
        return dict(shapes)
    ranks = [3] * len(layout.tables) + [4] * layout.has("prototypes")
    pairs = zip(layout.output_names or shapes, ranks, strict=False)
    return {name: ("?",) * rank for name, rank in pairs if name in shapes}
