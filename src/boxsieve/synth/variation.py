"""How much pictures vary."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

from boxsieve.errors import InputError

if TYPE_CHECKING:
    from boxsieve.boxes.sets import Truth

MAX_PASTES = 200
_LEAST_STRETCH, _MOST_STRETCH = 0.15, 0.4
_STRETCH_DEVIATIONS = 3.0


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
    blend: float = 0.0
    texture: float = 0.0

    def __post_init__(self) -> None:
        if not 1 <= self.pastes[0] <= self.pastes[1] <= MAX_PASTES:
            raise InputError(f"pastes must be two rising numbers from 1 to {MAX_PASTES}")
        if not 0.02 <= self.zoom[0] <= self.zoom[1] <= 20:
            raise InputError("zoom must be two rising numbers from 0.02 to 20")
        shares = ("stretch", "brightness", "contrast", "colour", "blend", "texture")
        for name, limit in (dict.fromkeys(shares, 1) | {"rotation": 180, "blur": 20}).items():
            value = getattr(self, name) or 0
            if math.isnan(value) or not 0 <= value <= limit:
                raise InputError(f"{name} must be from 0 to {limit}, not {value}")

    def resolved(self, pasted: "Truth | None") -> Self:
        """For pasting these examples, or for varying ordinary labelled pictures."""
        if self.stretch is not None:
            stretch = self.stretch
        else:
            stretch = _LEAST_STRETCH if pasted is None else _stretch_for(pasted)
        filled = replace(self, stretch=stretch)
        return replace(filled, blend=0.0, texture=0.0) if pasted is None else filled


def _stretch_for(examples: "Truth") -> float:
    """Where a few targets of one class differ in shape, unseen ones will differ still more."""
    import numpy as np

    sizes = examples.boxes[:, 2:] - examples.boxes[:, :2]
    counted = ~examples.ignore & (sizes.min(axis=1) > 0)
    # Long over short, so that a part that merely lies another way round isn't another shape.
    shapes, labels = np.abs(np.diff(np.log(sizes[counted]))).ravel(), examples.labels[counted]
    deviations = [shapes[labels == label].std() for label in np.unique(labels)]
    stretch = math.expm1(_STRETCH_DEVIATIONS * float(np.mean(deviations or [0])))
    return round(min(max(stretch, _LEAST_STRETCH), _MOST_STRETCH), 2)
