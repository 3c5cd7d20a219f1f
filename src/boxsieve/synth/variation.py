"""How much pictures vary."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

from boxsieve.errors import InputError

if TYPE_CHECKING:
    from boxsieve.boxes.sets import Truth

MAX_PASTES = 200
ONLY_FOR_PASTING = ("pastes", "reshape", "blend", "texture")
_LEAST_STRETCH, _MOST_STRETCH = 0.15, 0.4
_STRETCH_DEVIATIONS = 3.0
_RESHAPED = 0.65
_FORMLESS_SPREAD = 0.25  # the deviation of the logarithm of a class's long sides


@dataclass(frozen=True, kw_only=True)
class Variation:
    """The ranges from which each picture is drawn.

    Parameters
    ----------
    pastes
        The fewest and the most pastes on one background.
    zoom
        The least and the most that an example is magnified.
    stretch
        How much wider or taller an example may become, as a share. By default 0.15, or up to 0.4
        for pasted examples whose targets differ in shape.
    rotation
        The most that an example is turned either way, in degrees.
    flips
        Which mirror images are allowed.
    blur
        The largest deviation of the Gaussian blur, in pixels. One picture in four is blurred.
    brightness
        How much lighter or darker an example may become, as a share.
    contrast
        How much its contrast may change, as a share.
    colour
        How much its saturation may change, as a share. The tint changes by a quarter of this.
    reshape
        The share of pastes whose target gets another shape or size within its photograph. By
        default 0.65 if the targets of each class differ much in size, and else 0.
    blend
        The share of pastes whose target is blended with another of its class.
    texture
        The share of pasted pictures over which another background's texture is laid.
    """

    pastes: tuple[int, int] = (2, 6)
    zoom: tuple[float, float] = (0.7, 1.4)
    stretch: float | None = None
    rotation: float = 10.0
    flips: Literal["none", "horizontal", "both"] = "both"
    blur: float = 1.2
    brightness: float = 0.3
    contrast: float = 0.3
    colour: float = 0.4
    reshape: float | None = None
    blend: float = 0.0
    texture: float = 0.0

    def __post_init__(self) -> None:
        if not 1 <= self.pastes[0] <= self.pastes[1] <= MAX_PASTES:
            raise InputError(f"pastes must be two rising numbers from 1 to {MAX_PASTES}")
        if not 0.02 <= self.zoom[0] <= self.zoom[1] <= 20:
            raise InputError("zoom must be two rising numbers from 0.02 to 20")
        shares = ("stretch", "brightness", "contrast", "colour", "reshape", "blend", "texture")
        for name, limit in (dict.fromkeys(shares, 1) | {"rotation": 180, "blur": 20}).items():
            value = getattr(self, name) or 0
            if math.isnan(value) or not 0 <= value <= limit:
                raise InputError(f"{name} must be from 0 to {limit}, not {value}")

    def resolved(self, pasted: "Truth | None") -> Self:
        """For pasting these examples, or for varying ordinary labelled pictures."""
        if pasted is None:
            filled = replace(self, reshape=0.0, blend=0.0, texture=0.0)
            return filled if self.stretch is not None else replace(filled, stretch=_LEAST_STRETCH)
        stretch, reshape = _suited_to(pasted)
        return replace(
            self,
            stretch=stretch if self.stretch is None else self.stretch,
            reshape=reshape if self.reshape is None else self.reshape,
        )


def _suited_to(examples: "Truth") -> tuple[float, float]:
    """The stretch and the share to reshape: where a few targets differ, unseen ones will too.

    Parts of one size aren't reshaped, as their shape may be what makes them their class.
    """
    import numpy as np

    sizes = examples.boxes[:, 2:] - examples.boxes[:, :2]
    counted = ~examples.ignore & (sizes.min(axis=1) > 0)
    logs, labels = np.log(sizes[counted]), examples.labels[counted]
    classes = [logs[labels == label] for label in np.unique(labels)]
    # Long over short, so that a part that merely lies another way round isn't another shape.
    shapes = [np.abs(np.diff(each)).std() for each in classes]
    stretch = math.expm1(_STRETCH_DEVIATIONS * float(np.mean(shapes or [0])))
    spread = min((each.max(axis=1).std() for each in classes), default=0)
    reshape = _RESHAPED if spread > _FORMLESS_SPREAD else 0.0
    return round(min(max(stretch, _LEAST_STRETCH), _MOST_STRETCH), 2), reshape
