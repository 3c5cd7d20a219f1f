"""What a user can choose about a training run. Nothing here loads torch."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from boxsieve.errors import InputError

BoxLossName = Literal["iou", "giou", "diou", "ciou", "ratio"]

TRAINING_MODULES = ("torch", "accelerate", "timm", "safetensors", "cv2", "cachetools", "matplotlib")
DEFAULT_MODEL = "mobilenetv4_conv_small.e2400_r224_in1k"
PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"model": DEFAULT_MODEL, "optimizer": "adamw", "batch": 8, "box_loss": "ciou"},
    "paper": {"model": "yolov5s", "optimizer": "sgd", "batch": 56, "box_loss": "ratio"},
}
RATES = {"adamw": 0.002, "sgd": 0.01}
STEPS, PASTED_STEPS = 3000, 2000
MAX_TILE = 2048
MOMENTUM = 0.937


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to train.

    Parameters
    ----------
    preset
        Defaults for the next five. quick: a small pretrained backbone, AdamW, batch 8, CIoU.
        paper: YOLOv5s, SGD at rate 0.01 with momentum 0.937, batch 56, ratio IoU.
    model
        yolov5n, yolov5s, yolov5m, yolov5l or yolov5x, from random weights, or a timm backbone.
    optimizer
        AdamW, or SGD with momentum.
    rate
        The highest learning rate. By default 0.002 for AdamW and 0.01 for SGD.
    batch
        Tiles in one step, over all processes together.
    box_loss
        What a box's error costs. For ratio, the shape is fitted to the tiles' labels.
    steps
        How many batches to learn from. By default 2,000 on pasted pictures, and 3,000 on others.
    pretrained
        Start a timm backbone from its ImageNet weights, which are downloaded once.
    silhouette
        Also learn a map of where targets lie, and draw the edges of boxes to its borders. By
        default on pasted pictures, but not with the paper's preset.
    scale
        Resize every picture by this factor. By default it follows the targets' size.
    size
        Or resize every picture to this long side.
    tile
        The side of the squares that are learnt from, after resizing. By default it follows the
        targets' size.
    seed
        Fixes the first weights and every picture.
    """

    preset: Literal["quick", "paper"] = "quick"
    model: str | None = None
    optimizer: Literal["adamw", "sgd"] | None = None
    rate: float | None = None
    batch: int | None = None
    box_loss: BoxLossName | None = None
    steps: int | None = None
    pretrained: bool = True
    silhouette: bool | None = None
    scale: float | None = None
    size: int | None = None
    tile: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least in (("steps", 1), ("batch", 2), ("seed", 0)):
            value = getattr(self, name)
            if value is not None and value < least:
                raise InputError(f"{name} must be at least {least}, not {value}")
        if self.rate is not None and not 0 < self.rate <= 1:
            raise InputError(f"rate must be above 0 and at most 1, not {self.rate}")
        if self.tile is not None and (self.tile % 32 or not 64 <= self.tile <= MAX_TILE):
            raise InputError(
                f"tile must be a multiple of 32 from 64 to {MAX_TILE}, not {self.tile}"
            )

    def resolved(self, is_pasted: bool = False) -> Self:
        """With the preset's value for whatever was left open."""
        steps = PASTED_STEPS if is_pasted else STEPS
        silhouette = is_pasted and self.preset != "paper"
        preset: dict[str, Any] = {**PRESETS[self.preset], "steps": steps, "silhouette": silhouette}
        filled = replace(self, **{k: v for k, v in preset.items() if getattr(self, k) is None})
        return replace(filled, rate=self.rate or RATES[str(filled.optimizer)])
