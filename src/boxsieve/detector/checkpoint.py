"""Checkpoints: safetensors files whose metadata holds the detector's card."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from boxsieve.detector.card import Card
from boxsieve.detector.network import Detector
from boxsieve.errors import InputError
from boxsieve.output import whole_file

CARD_KEY = "boxsieve.card"


def save_detector(path: Path, network: Detector) -> None:
    write_tensors(path, network.state_dict(), {CARD_KEY: network.card.to_json()})


def load_detector(path: Path) -> Detector:
    """The network of a checkpoint, on the CPU and in evaluation mode. Nothing is downloaded."""
    text, tensors = read_tensors(path, CARD_KEY, "a model that `boxsieve train` wrote")
    network = Detector(Card.from_json(text, path))
    try:
        network.load_state_dict(tensors)
    except RuntimeError:
        raise InputError(f"{path}: the weights don't fit {network.card.architecture}") from None
    return network.eval()


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with whole_file(path) as temporary:
        temporary.write_bytes(save(plain, metadata))


def read_tensors(path: Path, key: str, expected: str) -> tuple[str, dict[str, torch.Tensor]]:
    """The metadata under ``key``, and every tensor."""
    try:
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(key)
            if text is None:
                raise InputError(f"{path}: this is not {expected}")
            return text, {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"{path}: this is damaged, or not {expected} ({error})") from None
