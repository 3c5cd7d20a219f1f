"""Settings that several methods share."""

import math
from typing import Any

from boxsieve.backends.steps import DECAYS
from boxsieve.suppress.settings import number, setting


def iou_threshold(default: float = 0.5) -> Any:
    return number(
        default, "A box goes if its IoU with a kept one is above this.", (0, 1), (0.2, 0.9)
    )


def sigma(default: float) -> Any:
    help = "The Gaussian decay is exp(-IoU² / sigma), so a larger one is gentler."
    return number(default, help, (1e-9, math.inf), (0.02, 2.0), log=True)


def decayed_score_threshold(default: float | None = 0.001) -> Any:
    return number(default, "A box goes once its score is no longer above this.")


def decay() -> Any:
    return setting("gaussian", "How scores fall with overlap.", kind="choice", choices=DECAYS)


def score_floor(score_threshold: Any) -> Any:
    """A score threshold that keeps every box where a function's caller gave None."""
    return -1.0 if score_threshold is None else score_threshold
