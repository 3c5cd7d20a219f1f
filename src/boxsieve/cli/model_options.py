"""The options with which ``predict``, ``tune`` and ``export`` read a user's model."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

from boxsieve.cli.examples import Device
from boxsieve.cli.recipe_option import Count
from boxsieve.errors import InputError

Score = Annotated[float | None, Parameter(validator=validators.Number(gte=0, lte=1))]
Switch = Annotated[bool | None, Parameter(negative_bool="no-", negative_none=())]
Triple = tuple[float, float, float] | None


@Parameter(
    name="*",
    group=Group(
        "For your own ONNX model",
        help="By default as the model's file says, and else as is usual for its layout.",
        sort_key=1,
    ),
    negative_iterable=(),
)
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """How to feed a model and read its output.

    Args:
        layout: Its raw output: yolov5, yolov7, yolov8, yolo11, yolo26 (the last three also with
            -obb, -pose or -seg), yolox, end2end, detr, rtdetr, dfine, rfdetr or separate; or a
            .json file that describes it.
        candidate_threshold: A candidate has a score above this.
        multi_label: Make a candidate of every class that passes, not only of the best.
        input_size: The input's height and width, or one number, where the model takes any.
        padding: How a picture is fitted into the input.
        scale_up: Whether small pictures are enlarged.
        channels: The order of the colours.
        pixels: The values that it takes. imagenet is 0-1 with ImageNet's mean and deviation.
        mean: Three numbers to subtract from those values.
        deviation: Three numbers to divide by after that.
        fractions: Its boxes are fractions of the input, not pixels.
        raw_output: The name of each output to read, in the layout's order.
    """

    layout: str | None = None
    candidate_threshold: Score = None
    multi_label: Switch = None
    input_size: Annotated[
        tuple[int, ...], Parameter(consume_multiple=True, show_default=False)
    ] = ()
    padding: Literal["centre", "center", "corner", "stretch", "none"] | None = None
    scale_up: Switch = None
    channels: Literal["rgb", "bgr"] | None = None
    pixels: Literal["0-1", "0-255", "imagenet"] | None = None
    mean: Triple = None
    deviation: Triple = None
    fractions: Switch = None
    raw_output: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()

    def overrides(self) -> dict[str, Any]:
        """The fields of the layout that were given, as ``layout_of_model`` takes them."""
        from boxsieve.inference.preparing import PIXEL_VALUES

        if len(self.input_size) > 2:
            raise InputError("--input-size takes a height and a width; put it after the sources")
        fields = {
            "size": (self.input_size * 2)[:2] or None,
            "padding": None if self.padding == "none" else self.padding,
            "scale_up": self.scale_up,
            "channels": self.channels,
            "mean": self.mean,
            "deviation": self.deviation,
            "fractions": self.fractions,
            "output_names": self.raw_output or None,
        }
        given = {name: value for name, value in fields.items() if value is not None}
        return PIXEL_VALUES.get(self.pixels or "", {}) | given

    def for_loading(self) -> dict[str, Any]:
        """All of them, as ``load_model`` takes them."""
        unresized = {"zoom": 1.0} if self.padding == "none" else {}
        own = {"score_threshold": self.candidate_threshold, "multi_label": self.multi_label}
        return {"layout": self.layout, **own, **unresized, **self.overrides()}


@Parameter(name="*", group=Group("Running the model", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How its network runs.

    Args:
        bits: How many bits of 16-bit pictures the camera fills. By default as in training or
            tuning, or else the fewest that hold all the pictures.
        batch: How many pictures or tiles the network gets at once. More than 1 helps on a GPU.
        device: Where to run. auto takes a CUDA GPU if there is one.
    """

    bits: Count = None
    batch: Count = None
    device: Device = "auto"


def changed_options(options: Any) -> list[str]:
    """The fields of a group of options that aren't at their defaults."""
    return [name for name, value in vars(options).items() if value != getattr(type(options), name)]
