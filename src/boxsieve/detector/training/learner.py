"""A network with its optimizer and its running average: one step of learning."""

import copy
import math
from collections.abc import Callable

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from boxsieve import losses
from boxsieve.detector.network import Detector
from boxsieve.detector.network.backbones import TimmBackbone
from boxsieve.detector.runtime import as_input
from boxsieve.detector.training.depthwise import speed_up_depthwise
from boxsieve.detector.training.objective import BoxLoss, detection_loss, silhouette_loss
from boxsieve.detector.training.plan import Plan
from boxsieve.detector.training.replay import Replay
from boxsieve.detector.training.settings import MOMENTUM

_WARM_UP = 0.05  # of the run
_FINAL_RATE = 0.02  # of the highest
_PRETRAINED_RATE = 0.3  # of the rate of the new layers
_PRETRAINED_RATE_ON_PASTES = 0.15
_AVERAGED = 0.1  # the running average reaches back over about this share of the steps so far
_MAX_GRADIENT = 10.0
_RATIO_WEIGHT = 0.01  # a heavier penalty pulls boxes off their targets, towards the mean shape
_DECAY = {"adamw": 0.05, "sgd": 0.0005}


class Learner:
    def __init__(self, plan: Plan, accelerator: Accelerator) -> None:
        self._settings, self._steps, self._accelerator = plan.settings, plan.steps, accelerator
        torch.manual_seed(plan.settings.seed)
        with accelerator.local_main_process_first():  # one download for each machine
            self.network = Detector(plan.card, pretrained=plan.settings.pretrained)
        self.network.to(accelerator.device)
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.both = nn.ModuleDict({"network": self.network, "average": self.average})
        if accelerator.device.type == "cpu":
            speed_up_depthwise(self.network)
        if plan.data.is_pasted and plan.settings.pretrained:
            _keep_pretrained_statistics(self.network)
        share = _PRETRAINED_RATE_ON_PASTES if plan.data.is_pasted else _PRETRAINED_RATE
        self.optimizer = self._make_optimizer(share)
        self._shared = accelerator.prepare_model(self.network)
        self._box_loss = _choose_box_loss(plan)
        self._in_bfloat16 = _has_fast_bfloat16(accelerator.device)
        self._differentiate: Callable[[Tensor, Tensor], Tensor] = self._find_gradients
        if accelerator.device.type == "cuda" and self._shared is self.network:  # not distributed
            self._differentiate = Replay(self._find_gradients, accelerator.device)
        pairs = zip(
            self.average.state_dict().values(), self.network.state_dict().values(), strict=True
        )
        self._averaged = tuple(zip(*(p for p in pairs if p[0].is_floating_point()), strict=True))

    def rate(self, step: int) -> float:
        """A straight rise, then half a cosine."""
        steps = self._steps
        rise = min((step + 1) / (_WARM_UP * steps), 1)
        fall = _FINAL_RATE + (1 - _FINAL_RATE) * (1 + math.cos(math.pi * step / steps)) / 2
        return (self._settings.rate or 0) * rise * fall

    def learn(self, step: int, pixels: Tensor, targets: Tensor) -> Tensor:
        """Take one step, and give the parts of the loss."""
        for group in self.optimizer.param_groups:
            group["lr"] = self.rate(step) * group["share"]
        parts = self._differentiate(pixels, targets)
        self.optimizer.step()
        means, latest = self._averaged
        torch._foreach_lerp_(means, latest, 1 / (1 + _AVERAGED * step))
        return parts

    def _find_gradients(self, pixels: Tensor, targets: Tensor) -> Tensor:
        device = self._accelerator.device
        self.optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, self._in_bfloat16):
            logits = self._shared(as_input(pixels, device), decode=False)
        anchors, targets = self.network.head.anchors, targets.to(device)
        parts = detection_loss(logits[: len(anchors)], anchors, targets, self._box_loss)
        if self.network.silhouette:
            parts[0] += silhouette_loss(logits[-1], targets)  # it too places boxes
        self._accelerator.backward(parts.sum())
        nn.utils.clip_grad_norm_(self.network.parameters(), _MAX_GRADIENT, foreach=True)
        return parts.detach()

    def _make_optimizer(self, pretrained_share: float) -> torch.optim.Optimizer:
        name = str(self._settings.optimizer)
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        for path, parameter in self.network.named_parameters():
            if parameter.requires_grad:
                is_pretrained = self._settings.pretrained and path.startswith("backbone.body.")
                share = pretrained_share if is_pretrained else 1.0
                decay = _DECAY[name] if parameter.ndim > 1 else 0.0
                groups.setdefault((share, decay), []).append(parameter)
        listed = [
            {"params": parameters, "share": share, "weight_decay": decay}
            for (share, decay), parameters in groups.items()
        ]
        if name == "sgd":
            return torch.optim.SGD(listed, momentum=MOMENTUM, nesterov=True)
        return torch.optim.AdamW(listed, betas=(0.9, 0.99), fused=True)


def _keep_pretrained_statistics(network: Detector) -> None:
    """Batch normalisation would otherwise adapt to pasted pictures, and not to real ones."""
    if isinstance(network.backbone, TimmBackbone):
        network.backbone.eval()


def _choose_box_loss(plan: Plan) -> BoxLoss:
    if plan.settings.box_loss == "ratio":
        return losses.RatioIoULoss.from_truth(
            plan.drawn_boxes, weight=_RATIO_WEIGHT, balanced=True, reduction="none"
        )
    return getattr(losses, f"{plan.settings.box_loss}_loss")


def _has_fast_bfloat16(device: torch.device) -> bool:
    """Where the hardware lacks it, bfloat16 is emulated and slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
