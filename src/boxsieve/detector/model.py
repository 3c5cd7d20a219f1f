"""What prediction needs of a network, whichever runtime runs it. Nothing here loads torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from boxsieve.detector.card import Card
from boxsieve.detector.sizing import Sizing, letterbox
from boxsieve.errors import InputError, require_extra

MODEL_FILE = "model.safetensors"

Found = tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.int64]]


class Model(Protocol):
    """A network that is ready to run.

    Attributes:
        card: Its classes, and how to resize pictures for it.
    """

    card: Card

    def __call__(self, pixels: NDArray[np.uint8]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Boxes ``(N, 4)`` and scores ``(N, classes)`` for one padded ``(H, W, 3)`` RGB picture."""


def load_model(path: Path, device: str = "auto") -> Model:
    """Open a checkpoint, or the folder of a training run."""
    if path.is_dir():
        path = path / MODEL_FILE
    if not path.is_file():
        raise InputError(f"{path}: no such model; `boxsieve train` writes one")
    require_extra("train", "torch", "safetensors", "timm")
    from boxsieve.detector.checkpoint import load_detector
    from boxsieve.detector.runtime import TorchModel, choose_device

    return TorchModel(load_detector(path).to(choose_device(device)))


class Finds(Protocol):
    """What turns a picture into boxes: a ``Finder``, or an exported detector."""

    @property
    def card(self) -> Card: ...

    def __call__(self, pixels: NDArray[np.uint8]) -> Found: ...


@dataclass(frozen=True)
class Finder:
    """Turns a picture of any size into candidates.

    Attributes:
        model: The network.
        sizing: How to resize pictures, in place of the model's own way.
        floor: Candidates must score above this.
        limit: The most candidates of one picture, the best first.
        mirror: Also look at the mirror image, which doubles both the candidates and the time.
    """

    model: Model
    sizing: Sizing | None = None
    floor: float = 0.001
    limit: int = 10_000
    mirror: bool = False

    @property
    def card(self) -> Card:
        return self.model.card

    def __call__(self, pixels: NDArray[np.uint8]) -> Found:
        """Boxes in the picture's pixels, scores and class ids, by falling score."""
        height, width = pixels.shape[:2]
        boxes, table = self._look(pixels)
        if self.mirror:
            mirrored, more = self._look(pixels[:, ::-1])
            mirrored[:, [0, 2]] = width - mirrored[:, [2, 0]]
            boxes, table = np.concatenate([boxes, mirrored]), np.concatenate([table, more])
        boxes = boxes.clip(0, [width, height] * 2).round(2)
        has_area = (boxes[:, 2:] - boxes[:, :2]).min(axis=1, keepdims=True) > 0
        rows, columns = np.nonzero((table > self.floor) & has_area)
        best = np.argsort(-table[rows, columns], kind="stable")[: self.limit]
        rows, columns = rows[best], columns[best]
        scores = table[rows, columns].astype(np.float64).round(6)
        return boxes[rows], scores, np.array(self.model.card.class_ids, np.int64)[columns]

    def _look(self, pixels: NDArray[np.uint8]) -> tuple[NDArray[Any], NDArray[Any]]:
        sizing = self.sizing or self.model.card.sizing
        padded, factors = letterbox(pixels, sizing)
        boxes, table = self.model(padded)
        likely = table.max(axis=1) > self.floor
        return boxes[likely] / factors, table[likely]
