"""How much pictures vary."""

import math
from dataclasses import dataclass
from typing import Literal

from boxsieve.errors import InputError

MAX_PASTES = 200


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
        How much wider or taller an example may become, as a share.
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
    """

    pastes: tuple[int, int] = (1, 5)
    zoom: tuple[float, float] = (0.7, 1.4)
    stretch: float = 0.15
    rotation: float = 10.0
    flips: Literal["none", "horizontal", "both"] = "both"
    blur: float = 1.2
    brightness: float = 0.3
    contrast: float = 0.3
    colour: float = 0.4

    def __post_init__(self) -> None:
        if not 1 <= self.pastes[0] <= self.pastes[1] <= MAX_PASTES:
            raise InputError(f"pastes must be two rising numbers from 1 to {MAX_PASTES}")
        if not 0.02 <= self.zoom[0] <= self.zoom[1] <= 20:
            raise InputError("zoom must be two rising numbers from 0.02 to 20")
        limits = dict.fromkeys(("stretch", "brightness", "contrast", "colour"), 1)
        for name, limit in (limits | {"rotation": 180, "blur": 20}).items():
            value = getattr(self, name)
            if math.isnan(value) or not 0 <= value <= limit:
                raise InputError(f"{name} must be from 0 to {limit}, not {value}")
