"""A run's folder: what it has reached, and all that it needs to go on."""

from dataclasses import asdict
from pathlib import Path

import msgspec
import torch
from torch import Tensor, nn

from boxsieve.detector.checkpoint import read_tensors, write_tensors
from boxsieve.detector.training.plan import Plan
from boxsieve.errors import InputError
from boxsieve.synth.sources import digest_truth

STATE_FILE = "resume.safetensors"
STATE_VERSION = 1
_KEY = "boxsieve.run"
DIGESTS = ("examples", "classes", "backgrounds", "validation")  # choices that are kept as hashes
_NOT_IN_FIRST_RELEASE = {"reshape": "0.0", "blend": "0.0", "texture": "0.0", "silhouette": "False"}


class Report(msgspec.Struct, frozen=True):
    """One validation, with the mean losses since the one before."""

    step: int
    seconds: float
    rate: float
    box_loss: float
    objectness_loss: float
    class_loss: float
    ap: float
    ap50: float


class Progress(msgspec.Struct, kw_only=True):
    """How far a run is. ``choices`` tells it from other runs.

    ``keeps_last`` is set where validation shows the training examples again. Its AP then rewards
    learning them by heart, and can't choose a step.
    """

    version: int = STATE_VERSION
    choices: dict[str, str]
    keeps_last: bool = False
    step: int = 0
    seconds: float = 0.0
    loss_sums: tuple[float, ...] = (0.0, 0.0, 0.0)
    reports: list[Report] = []

    @property
    def kept(self) -> Report:
        """The saved model's validation: the last, or the latest of those with the highest AP."""
        if self.keeps_last:
            return self.reports[-1]
        return max(self.reports, key=lambda report: (report.ap, report.step))


def describe_choices(plan: Plan) -> dict[str, str]:
    validation = plan.data.validation
    choices = asdict(plan.settings) | {"validation": validation and digest_truth(validation)}
    return {name: str(value) for name, value in choices.items()} | plan.composer.describe()


def save_state(
    folder: Path, progress: Progress, networks: nn.Module, optimizer: torch.optim.Optimizer
) -> None:
    tensors = dict(networks.state_dict())
    for position, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer.{position}.{name}": value for name, value in moments.items()}
    write_tensors(folder / STATE_FILE, tensors, {_KEY: msgspec.json.encode(progress).decode()})


def read_state(folder: Path) -> tuple[Progress, dict[str, Tensor]]:
    path = folder / STATE_FILE
    text, tensors = read_tensors(path, _KEY, "the state of a training run")
    try:
        progress = msgspec.json.decode(text, type=Progress)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: can't resume from this ({error}); add --overwrite") from None
    if progress.version > STATE_VERSION:
        raise InputError(f"{path}: format version {progress.version} needs a newer boxsieve")
    progress.choices = _NOT_IN_FIRST_RELEASE | progress.choices
    return progress, tensors


def restore(
    tensors: dict[str, Tensor], networks: nn.Module, optimizer: torch.optim.Optimizer
) -> None:
    moments: dict[int, dict[str, Tensor]] = {}
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    for key in [key for key in tensors if key.startswith("optimizer.")]:
        _, position, name = key.split(".")
        value, parameter = tensors.pop(key), parameters[int(position)]
        if value.ndim:  # fused optimizers need the parameter's own memory layout
            value = torch.empty_like(parameter).copy_(value)
        moments.setdefault(int(position), {})[name] = value
    networks.load_state_dict(tensors)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
