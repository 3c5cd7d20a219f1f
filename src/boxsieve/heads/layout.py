"""The descriptor of a model's head. The core and the ONNX export both read it."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args, get_origin

import msgspec

from boxsieve import _core
from boxsieve.boxes.columns import Geometry
from boxsieve.errors import InputError
from boxsieve.heads.preparation import Finite, Positive, Preparation, Side
from boxsieve.recipe import HardNMS, Recipe, TopK

Count = Annotated[int, msgspec.Meta(ge=1, le=2**20)]
Shape = Sequence[int | str]


class Span(NamedTuple):
    """The channels from ``start`` up to ``stop`` of one of the outputs."""

    output: int
    start: int
    stop: int

    @property
    def channels(self) -> int:
        return self.stop - self.start


class Layout(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    forbid_unknown_fields=True,
    dict=True,
    cache_hash=True,
):
    """What a model gives, and what it takes.

    Attributes:
        outputs: For each output, what its channels hold, in order: ``"boxes"`` (4 channels),
            ``"objectness"``, ``"classes"`` (all that the others leave), ``"background"``,
            ``"label"``, ``"angle"``, ``"keypoints"``, ``"coefficients"`` or ``"unused"``. A last
            output may be ``("prototypes",)``. A score is the objectness times a class's value.
        anchors_last: Outputs are ``(B, channels, N)``, not ``(B, N, channels)``.
        coding: The four numbers of a box. With ``"grid"`` they are its centre's offset from a cell
            and the logarithm of its size, in units of the cell's level's ``strides``.
        fractions: Boxes and keypoints are fractions of the input, not its pixels.
        activation: What turns the objectness and the classes into probabilities.
        keypoint_shape: How many keypoints there are, and 2 for x, y or 3 for x, y, confidence.
        coefficient_count: How many prototypes a mask is made of.
        quantization: For each output, the scale and the zero point of its integers.
        lone_class_is_objectness: With one class, the objectness alone is the score.
        skips_inverted: A rare box with a negative side is left out, not refused.
        multi_label: Whether its own code makes a candidate of every class that passes.
        nms: Whether its own code suppresses; if not, it may keep only its ``top_k``.
        names: Each class's name, if known.
        output_names: The names of those outputs in the model's file, if known.

    Example:
        >>> layout = Layout(outputs=(("boxes",), ("background", "classes")), activation="softmax")
        >>> print(layout.shapes)
        a pair of (B, N, 4) and (B, N, 1 + C)
    """

    name: str = "custom"
    outputs: tuple[tuple[str, ...], ...]
    anchors_last: bool = False
    coding: Literal["cxcywh", "xyxy", "xywh", "yxyx", "grid"] = "cxcywh"
    strides: tuple[Side, ...] = (8, 16, 32)
    fractions: bool = False
    activation: Literal["none", "sigmoid", "softmax"] = "none"
    keypoint_shape: tuple[Count, Literal[2, 3]] = (17, 3)
    coefficient_count: Count = 32
    quantization: tuple[tuple[Positive, Finite], ...] = ()
    lone_class_is_objectness: bool = False
    skips_inverted: bool = False
    multi_label: bool = False
    nms: bool = True
    top_k: Count | None = None
    names: tuple[str, ...] = ()
    output_names: tuple[str, ...] = ()
    preparation: Preparation = msgspec.field(default_factory=Preparation)

    def __post_init__(self) -> None:
        listed = [content for output in self.outputs for content in output]
        if strangers := [each for each in listed if each not in (*_core.CONTENTS, "prototypes")]:
            raise InputError(
                "outputs must have a list for each output, of "
                f"{', '.join(_core.CONTENTS)} or prototypes; not {strangers[0]!r}"
            )
        has = listed.count
        rules = {
            "name each content once": all(has(each) == 1 for each in set(listed) - {"unused"}),
            "have something in each output": all(self.outputs),
            "have boxes": has("boxes"),
            "have classes or an objectness": has("classes") or has("objectness"),
            "have classes or a label, not both": not (has("classes") and has("label")),
            "have classes for a softmax": has("classes") or self.activation != "softmax",
            "have prototypes, alone in the last output, if it has coefficients": has("coefficients")
            == has("prototypes")
            == ([*map(tuple, self.outputs[-1:])] == [("prototypes",)]),
            "have an angle only with cxcywh or grid boxes, and without masks": not has("angle")
            or (self.coding in ("cxcywh", "grid") and not has("coefficients")),
            "have strides, and neither fractions nor keypoints, with grid boxes": self.coding
            != "grid"
            or (self.strides and not self.fractions and not has("keypoints")),
            "have no quantization, or one for each output": len(self.quantization)
            in (0, len(self.outputs)),
            "have no output_names, or one for each output": len(set(self.output_names))
            == len(self.output_names)
            in (0, len(self.outputs)),
            "not stretch rotated boxes, which would no longer be rectangles": not has("angle")
            or self.preparation.padding != "stretch",
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise InputError(f"a layout must {broken[0]}")

    @classmethod
    def from_dict(cls, document: Any) -> Self:
        """From JSON values. An unknown key is an error."""
        try:
            return msgspec.convert(document, cls, strict=False)
        except msgspec.ValidationError as error:
            cause = re.sub(r"^(.*) - at `\$\.(?:preparation\.)?(.*)`$", r"\2: \1", str(error))
            field = cause.partition(":")[0]
            kind = (Layout.__annotations__ | Preparation.__annotations__).get(field)
            if "Invalid enum value" in cause and get_origin(kind) is Literal:
                cause += f"; it must be one of {', '.join(get_args(kind))}"
            raise InputError(cause.replace("`", "'")) from None

    def to_dict(self) -> dict[str, Any]:
        """As JSON values, with every field spelled out."""
        return dict(msgspec.to_builtins(self, enc_hook=lambda value: value.tolist()))

    def replace(self, **changes: Any) -> Self:
        """A copy with other values for some of its fields, or of its preparation's.

        One number will do for a square ``size``, and one ``quantization`` for all outputs.
        """
        document = self.to_dict()
        changes = msgspec.to_builtins(changes, enc_hook=lambda value: value.tolist())
        if isinstance(preparation := changes.get("preparation"), dict):
            changes = changes.pop("preparation") | changes
        elif preparation is not None:
            raise InputError(f"preparation must have fields such as size, not {preparation!r}")
        if isinstance(size := changes.get("size"), int | float):
            changes["size"] = size, size
        if changes.get("padding") == "center":
            changes["padding"] = "centre"
        match changes.get("quantization"):
            case [int() | float(), _] as pair:
                changes["quantization"] = [pair] * len(self.outputs)
        for field, value in changes.items():
            is_preparation = field in Preparation.__struct_fields__
            (document["preparation"] if is_preparation else document)[field] = value
        return self.from_dict(document)

    def has(self, content: str) -> bool:
        return any(content in output for output in self.outputs)

    @cached_property
    def geometry(self) -> Geometry:
        """The shape of its detections."""
        return "rotated" if self.has("angle") else "mask" if self.has("prototypes") else "upright"

    @cached_property
    def recipe(self) -> Recipe:
        """Hard NMS at 0.5, or none for a model that needs none."""
        stages = [*([HardNMS()] if self.nms else []), *([TopK(self.top_k)] if self.top_k else [])]
        return Recipe(stages, geometry="rotated" if self.has("angle") else "upright")

    @cached_property
    def tables(self) -> tuple[tuple[str, ...], ...]:
        """The outputs that have an entry for each anchor, which is all but the prototypes."""
        return tuple(output for output in self.outputs if "prototypes" not in output)

    @property
    def shapes(self) -> str:
        """The shapes of its outputs, in words."""
        shapes = []
        for output in self.tables:
            sums = [self.channels_of(each) for each in output if each != "classes"]
            channels = " + ".join([str(sum(sums))] * bool(sums) + ["C"] * ("classes" in output))
            shapes.append(f"(B, {channels}, N)" if self.anchors_last else f"(B, N, {channels})")
        prototypes = [f"prototypes (B, {self.coefficient_count}, H, W)"] * self.has("prototypes")
        return "a pair of " * (len(self.outputs) == 2) + " and ".join(shapes + prototypes)

    def channels_of(self, content: str) -> int:
        """0 for the classes, which take what is left."""
        points, numbers = self.keypoint_shape
        counts = {"keypoints": points * numbers, "coefficients": self.coefficient_count}
        return (counts | {"boxes": 4, "classes": 0}).get(content, 1)

    def lowered(self) -> dict[str, Any]:
        """The fields of the core's ``Layout``, in order. Enums go by name."""
        return {
            "parts": [
                {"content": content, "output": output, "count": self.channels_of(content)}
                for output, contents in enumerate(self.tables)
                for content in contents
            ],
            "anchors_last": self.anchors_last,
            "coding": self.coding,
            "activation": self.activation,
            "fractions": self.fractions,
            "lone_class_is_objectness": self.lone_class_is_objectness,
            "skips_inverted": self.skips_inverted,
            "class_count": len(self.names),
            "keypoint_size": self.keypoint_shape[1],
            "strides": list(self.strides),
        }

    @cached_property
    def core(self) -> _core.Layout:
        fields = self.replace().lowered()  # which checks one that was made in Python
        fields["parts"] = [
            (_core.CONTENTS.index(part["content"]), part["output"], part["count"])
            for part in fields["parts"]
        ]
        fields["coding"] = _core.CODINGS.index(self.coding)
        fields["activation"] = _core.ACTIVATIONS.index(self.activation)
        return _core.Layout(*fields.values())

    def locate(self, shapes: Sequence[Shape]) -> tuple[int, Mapping[str, Span]]:
        """The number of anchors and the place of each content, in outputs of these shapes."""
        anchors, parts = self.core.locate([[int(n) for n in shape[1:]] for shape in shapes])
        return anchors, {
            content: Span(output, first, first + count)
            for content, (output, first, count) in zip(_core.CONTENTS, parts, strict=True)
            if count
        }

    def class_count(self, spans: Mapping[str, Span]) -> int | None:
        """None if it gives labels, and has no names to say how many there are."""
        if "classes" in spans:
            return spans["classes"].channels
        return len(self.names) or None if "label" in spans else 1
