"""Two small ridge regressions. A search makes hundreds of fits, where a library's checks of its
input would take longer than the arithmetic, and each weight here has a penalty of its own."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

Array = NDArray[np.float64]


def huber_ridge(
    inputs: Array, wanted: Array, weights: Array, penalties: Array, width: float
) -> Array:
    """Least squares in which an error beyond ``width`` counts only linearly."""
    slopes = np.zeros(inputs.shape[1])
    for _ in range(8):
        weighted = inputs.T * (
            weights * width / np.maximum(np.abs(wanted - inputs @ slopes), width)
        )
        slopes[:] = np.linalg.solve(weighted @ inputs + np.diag(penalties), weighted @ wanted)
    return slopes


def logistic_ridge(
    inputs: Array, wanted: Array, weights: Array, penalties: Array, prior: Array
) -> Array:
    """Newton's method, with the slopes drawn towards ``prior``. ``wanted`` may be fractions."""

    def loss(slopes: Array) -> float:
        odds = inputs @ slopes
        misfit = weights @ (np.logaddexp(0, odds) - wanted * odds)
        return float(misfit + penalties @ (slopes - prior) ** 2 / 2)

    slopes, least = prior, loss(prior)
    for _ in range(50):
        chance = expit(inputs @ slopes)
        curvature = (inputs.T * (weights * chance * (1 - chance))) @ inputs + np.diag(penalties)
        descent = inputs.T @ (weights * (wanted - chance)) - penalties * (slopes - prior)
        step = np.linalg.solve(curvature, descent)
        if step @ descent < 1e-3:
            break
        for _ in range(30):
            if (lower := loss(slopes + step)) < least:
                break
            step /= 2
        slopes, least = slopes + step, lower
    return slopes
