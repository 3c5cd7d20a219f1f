"""Backbones. Each turns RGB in 0..1 into features at strides 8, 16 and 32."""

import logging
from typing import Any, Self

import torch
from torch import Tensor, nn

from boxsieve.detector.card import STRIDES
from boxsieve.detector.network.blocks import CSP, Conv, Focus
from boxsieve.errors import InputError

# Channels of the stem, and bottlenecks in the shallowest block.
YOLO_SIZES = {
    "yolov5n": (16, 1),
    "yolov5s": (32, 1),
    "yolov5m": (48, 2),
    "yolov5l": (64, 3),
    "yolov5x": (80, 4),
}


class CSPBackbone(nn.Module):
    """YOLOv5's own backbone, up to its SPP block, which opens the neck."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()

        def stage(inputs: int, repeats: int) -> nn.Module:
            return nn.Sequential(
                Conv(inputs, 2 * inputs, 3, 2),
                CSP(2 * inputs, 2 * inputs, repeats, residual=True),
            )

        self.channels = (4 * width, 8 * width, 16 * width)
        self.fine = nn.Sequential(Focus(3, width), stage(width, depth), stage(2 * width, 3 * depth))
        self.middle = stage(4 * width, 3 * depth)
        self.coarse = Conv(8 * width, 16 * width, 3, 2)

    def forward(self, images: Tensor) -> list[Tensor]:
        fine = self.fine(images)
        middle = self.middle(fine)
        return [fine, middle, self.coarse(middle)]


class TimmBackbone(nn.Module):
    """An ImageNet classifier from timm, without its head.

    Pretrained layers up to stride 4 stay as they are: a few examples can't improve on their edge
    filters, and their gradients would take a quarter of the time. So do depthwise filters, which
    hold few of the weights and whose gradients would take half of it on a CPU.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        self.body = _create_timm_model(name, pretrained)
        strides = self.body.feature_info.reduction()
        if not set(STRIDES) <= set(strides):
            raise InputError(f"model {name} has features at strides {strides}, not 8, 16 and 32")
        self._levels = [strides.index(stride) for stride in STRIDES]
        self.channels = tuple(self.body.feature_info.channels()[i] for i in self._levels)
        for statistic in ("mean", "std"):
            values = torch.tensor(self.body.pretrained_cfg[statistic])
            self.register_buffer(statistic, values.view(1, 3, 1, 1))
        self._frozen: list[nn.Module] = []
        if pretrained and self._levels[0] > 0:
            self._freeze_up_to(self._levels[0] - 1)
        for layer in self.body.modules():
            if pretrained and is_depthwise(layer):
                layer.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        features = self.body((images - self.mean) / self.std)
        return [features[level] for level in self._levels]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen:
            module.eval()
        return self

    def _freeze_up_to(self, level: int) -> None:
        """Layers have other names in each family, so ask autograd which ones feed this level."""
        parameters = list(self.body.eval().parameters())
        early = self.body(torch.zeros(1, 3, 64, 64))[level]
        gradients = torch.autograd.grad(early.sum(), parameters, allow_unused=True)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.requires_grad_(gradient is None)
        self._frozen = [
            module
            for module in self.body.modules()
            if any(not own.requires_grad for own in module.parameters(recurse=False))
        ]
        self.train()


def is_depthwise(layer: nn.Module) -> bool:
    return type(layer) is nn.Conv2d and 1 < layer.groups == layer.in_channels == layer.out_channels


def _create_timm_model(name: str, pretrained: bool) -> Any:
    import timm

    if ":" in name or not timm.is_model(name):
        raise InputError(
            f"unknown model {name!r}: give one of {', '.join(YOLO_SIZES)}, or a timm model's name"
        )
    # It would warn that the classifier's weights go unused.
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    try:
        weights = {"file": _download_weights(name), "custom_load": False} if pretrained else None
        return timm.create_model(
            name, pretrained=pretrained, features_only=True, pretrained_cfg_overlay=weights
        )
    except RuntimeError as error:
        raise InputError(f"model {name} can't be a backbone: {error}") from error


def _download_weights(name: str) -> str:
    """Fetch the safetensors file ourselves: timm would fall back on a pickled one."""
    from huggingface_hub import hf_hub_download
    from timm.models import get_pretrained_cfg

    repository = getattr(get_pretrained_cfg(name), "hf_hub_id", None)
    if not repository:
        raise InputError(f"model {name} has no published weights: add --no-pretrained")
    try:
        return hf_hub_download(repository, "model.safetensors")
    except OSError as error:
        raise InputError(
            f"can't download {repository} from the Hugging Face Hub ({type(error).__name__}). "
            "Without a connection, copy it into HF_HOME, or train --model yolov5n from nothing"
        ) from error
