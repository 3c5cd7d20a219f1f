"""The fit of ``rescore``: a logistic regression with one broken line for each feature."""

import math
import warnings

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from boxsieve.suppress.rescore import SCORE_FEATURES, Curve, Rescore
from boxsieve.tune.examples import Examples
from boxsieve.tune.fit_boxes import LEAST_EXAMPLES
from boxsieve.tune.scene import Hidden

Array = NDArray[np.float64]
_KNOT_QUANTILES = (0.1, 0.5, 0.9)  # among the boxes that found targets
_PENALTY = 2.0
# Larger columns need smaller weights, and so are penalised less.
_SCORE_SCALE, _CLASS_SCALE = 14.0, 4.0
_SCORE_RANGE = (math.log(1e-3), math.log(1 + 1e-3))
_FALSE_EXAMPLES = 2500
_MOST_TRUE_EXAMPLES = 10_000  # ample for some fifty weights, and it bounds the fit's memory


def fit_rescoring(examples: Examples, hidden: Hidden, thresholds: int) -> Rescore | None:
    """Predict the share of the goal's IoU thresholds at which each box finds a target."""
    rows, weights = _sample(examples, hidden)
    hits = examples.matches.hits[rows]
    share = sum((hits >> bit) & 1 for bit in range(thresholds)) / thresholds
    share = np.asarray(share, dtype=np.float64)
    if min((share > 0).sum(), (share < 1).sum()) < LEAST_EXAMPLES:
        return None

    values = {name: examples.features[name][rows] for name in SCORE_FEATURES}
    bases = {
        name: _Basis(name, column, share > 0)
        for name, column in values.items()
        if np.ptp(column) > 0.01
    }
    labels = examples.detections.labels[rows]
    classes = examples.scene.classes if len(examples.scene.classes) > 1 else np.empty(0, np.int64)
    blocks = [basis.columns(values[name]) for name, basis in bases.items()]
    blocks.append((labels[:, None] == classes) * _CLASS_SCALE)
    constant, slopes = _logistic(np.hstack(blocks), share, weights)

    *parts, class_slopes = np.split(slopes, np.cumsum([block.shape[1] for block in blocks[:-1]]))
    curves = {name: bases[name].curve(part) for name, part in zip(bases, parts, strict=True)}
    biases = (constant + _CLASS_SCALE * class_slopes).round(4).tolist()
    own = dict(zip(classes.tolist(), biases, strict=True))
    default = round(constant, 4)
    return Rescore(bias={**own, "default": default} if own else default, curves=curves)


def _sample(examples: Examples, hidden: Hidden) -> tuple[NDArray[np.int64], Array]:
    """A weighted sample: found boxes evenly, and the others with a liking for high scores."""
    detections, matches = examples.detections, examples.matches
    usable = examples.visible(hidden) & (matches.skipped & 1 == 0)
    rows = np.flatnonzero(usable & np.isin(detections.labels, examples.scene.classes))
    found = matches.hits[rows] > 0
    interest = np.where(found, 0, detections.scores[rows] + 1e-9)
    interest += interest.sum() / max(len(rows), 1) / 2
    true = min(int(found.sum()), _MOST_TRUE_EXAMPLES)
    false_chance = np.minimum((_FALSE_EXAMPLES + true) * interest / max(interest.sum(), 1e-300), 1)
    chance = np.where(found, true / max(found.sum(), 1), false_chance)
    drawn = np.random.default_rng(0).random(len(rows)) < chance
    return rows[drawn], 1 / chance[drawn]


class _Basis:
    """A line and hinges over one feature. Outside the range seen, the curve stays level."""

    def __init__(self, name: str, values: Array, found: NDArray[np.bool_]) -> None:
        ends = [values.min(), values.max(), *(_SCORE_RANGE if name == "score" else ())]
        inner = np.quantile(values[found], _KNOT_QUANTILES)
        self.knots = np.unique(np.round([min(ends), *inner, max(ends)], 3))
        self.scales = np.full(len(self.knots) - 1, 1 / values.std())
        self.scales[0] *= _SCORE_SCALE if name == "score" else 1
        self.centre = self._hinges(values).mean(axis=0)

    def columns(self, values: Array) -> Array:
        return self._hinges(values) - self.centre

    def curve(self, slopes: Array) -> Curve:
        adds = (self.columns(self.knots) @ slopes).round(4)
        return Curve(at=tuple((self.knots + 0.0).tolist()), adds=tuple((adds + 0.0).tolist()))

    def _hinges(self, values: Array) -> Array:
        return np.maximum(values[:, None] - self.knots[:-1], 0) * self.scales


def _logistic(inputs: Array, share: Array, weights: Array) -> tuple[float, Array]:
    """A share counts as that much of a true example, and the rest of a false one."""
    true, false = share > 0, share < 1
    model = LogisticRegression(C=1 / _PENALTY, solver="newton-cholesky", tol=1e-5)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # cross-validation judges the fit
        model.fit(
            np.vstack([inputs[true], inputs[false]]),
            np.repeat([1, 0], [true.sum(), false.sum()]),
            np.concatenate([(weights * share)[true], (weights * (1 - share))[false]]),
        )
    return float(model.intercept_[0]), model.coef_[0]
