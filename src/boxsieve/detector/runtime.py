"""Running the network with PyTorch."""

import ctypes
import platform
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boxsieve.detector.network import Detector
from boxsieve.detector.sizing import Sizing
from boxsieve.errors import InputError
from boxsieve.inference import Model

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def choose_device(name: str) -> torch.device:
    """``"cpu"``, ``"cuda"``, or ``"auto"`` for a GPU where there is one."""
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch finds no CUDA GPU here; use --device cpu")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def keep_freed_memory() -> None:
    """Stop glibc from handing tensors' memory back after each step, only to ask for it again.

    That costs a tenth of the time on a CPU. It holds for the whole process, so commands call this.
    """
    if platform.libc_ver()[0] == "glibc":
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 1 << 30)


def as_input(pixels: Tensor, device: torch.device) -> Tensor:
    """``(B, H, W, 3)`` bytes as the network's input, still with the channels last in memory."""
    return pixels.to(device, non_blocking=True).permute(0, 3, 1, 2).float().div_(255)


class TorchNetwork:
    """A :class:`Detector` as a function of arrays."""

    def __init__(self, module: Detector) -> None:
        self.module, self.card = module.eval(), module.card

    @torch.inference_mode()
    def __call__(self, batch: NDArray[np.float32]) -> tuple[NDArray[Any], ...]:
        device = self.module.head.anchors.device
        images = torch.from_numpy(batch).to(device, memory_format=torch.channels_last)
        return tuple(output.cpu().numpy() for output in self.module(images))


def as_model(module: Detector, sizing: Sizing | None = None) -> Model:
    card = module.card
    return Model(
        TorchNetwork(module), card.layout(sizing), class_ids=card.class_ids, bits=card.bits
    )
