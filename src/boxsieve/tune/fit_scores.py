"""The fit of ``rescore``: a logistic regression with one broken line for each feature."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from boxsieve.suppress.rescore import TILE_FEATURES, Curve, Rescore
from boxsieve.tune.examples import LEAST_EXAMPLES, Examples
from boxsieve.tune.regression import logistic_ridge
from boxsieve.tune.tuning_set import Hidden

Array = NDArray[np.float64]
_FEATURES = (
    *("score", "relative_score", "peak", "support", "agreement", "wide_spread", "narrow_spread"),
    *("overlap", "covered", "covers", "rival", "aspect", "size_in_layout", "size_variety"),
)
_SIZED_FEATURES = (*_FEATURES, "size_in_picture", "edge")
_KNOT_QUANTILES = (0.1, 0.5, 0.9)  # among the boxes that found targets
# Ridge penalties. A curve's are on weights for one standard deviation of its feature.
_CURVE_PENALTY, _SCORE_PENALTY, _CLASS_PENALTY, _CONSTANT_PENALTY = 2.0, 0.01, 0.125, 1e-3
_SLOPE_PENALTY, _OFFSET_PENALTY = 4.0, 1.0
_LEAST_SLOPE = 0.1
_SCORE_RANGE = (math.log(1e-3), math.log(1 + 1e-3))
_SCORE_KNOTS = np.array([0, 0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 1])
_FALSE_EXAMPLES = 2500
_MOST_TRUE_EXAMPLES = 10_000  # ample for some sixty weights, and it bounds the fit's memory
_MOST_BIASES = 100


def fit_rescoring(
    examples: Examples, hidden: Hidden, thresholds: int, sized: bool
) -> Rescore | None:
    """Rank by the share of the goal's IoU thresholds at which a box is expected to find a target.

    A rising map then makes that the probability of finding one at IoU 0.5.
    """
    sample = _Sample(examples, hidden)
    hits = examples.matches.hits[sample.rows]
    share = np.mean([(hits >> bit) & 1 for bit in range(thresholds)], axis=0)
    if min((share > 0).sum(), (share < 1).sum()) < LEAST_EXAMPLES:
        return None
    names = (*(_SIZED_FEATURES if sized else _FEATURES), *TILE_FEATURES)
    values = {name: examples.features[name][sample.rows] for name in names}
    bases = {
        name: _Basis(name, column, share > 0)
        for name, column in values.items()
        if np.ptp(column) > 0.01
    }
    blocks = [sample.classes, *(basis.columns(values[name]) for name, basis in bases.items())]
    penalties = np.concatenate(
        [sample.penalties(_CLASS_PENALTY), *(basis.penalties for basis in bases.values())]
    )
    inputs, prior = np.hstack(blocks), np.zeros(len(penalties))
    prior[0] = _log_odds(np.average(share, weights=sample.weights))
    slopes = logistic_ridge(inputs, share, sample.weights, penalties, prior)

    biases, *parts = np.split(slopes, np.cumsum([block.shape[1] for block in blocks[:-1]]))
    curves = {name: bases[name].curve(part) for name, part in zip(bases, parts, strict=True)}
    return sample.calibrated(inputs @ slopes, biases, curves)


def fit_score_calibration(examples: Examples, hidden: Hidden) -> Rescore:
    """Probabilities from the score alone, which leaves the order within each class as it is."""
    sample = _Sample(examples, hidden)
    top = max(float(examples.detections.scores.max(initial=0)), 1)
    at = np.log(top * _SCORE_KNOTS + 1e-3).round(3)
    adds = np.log((_SCORE_KNOTS + 1e-3) / (1.02 - _SCORE_KNOTS))
    odds = np.interp(examples.features["score"][sample.rows], at, adds)
    no_biases = np.zeros(sample.classes.shape[1])
    return sample.calibrated(odds, no_biases, {"score": Curve(tuple(at), tuple(adds))})


class _Sample:
    """Weighted examples: found boxes evenly, and the others with a liking for high scores.

    Attributes:
        classes: A column of ones, then one that marks each class with a bias of its own.
    """

    def __init__(self, examples: Examples, hidden: Hidden) -> None:
        detections, matches = examples.detections, examples.matches
        rows = np.flatnonzero(examples.visible(hidden) & (matches.skipped & 1 == 0))
        found = matches.hits[rows] > 0
        interest = np.where(found, 0, detections.scores[rows] + 1e-9)
        interest += interest.sum() / max(len(rows), 1) / 2
        true = min(int(found.sum()), _MOST_TRUE_EXAMPLES)
        false_chance = (_FALSE_EXAMPLES + true) * interest / max(interest.sum(), 1e-300)
        chance = np.where(found, true / max(found.sum(), 1), np.minimum(false_chance, 1))
        drawn = np.random.default_rng(0).random(len(rows)) < chance
        self.rows, self.weights = rows[drawn], 1 / chance[drawn]
        self.found = matches.found[self.rows].astype(np.float64)

        labels = detections.labels[self.rows]
        present, counts = np.unique(labels, return_counts=True)
        most = _MOST_BIASES if len(present) > 1 else 0
        self.own = np.sort(present[np.argsort(-counts, kind="stable")[:most]])
        self.classes = np.column_stack([np.ones(len(labels)), labels[:, None] == self.own])

    def penalties(self, of_a_class: float) -> Array:
        return np.array([_CONSTANT_PENALTY, *[of_a_class] * len(self.own)])

    def calibrated(self, odds: Array, biases: Array, curves: Mapping[str, Curve]) -> Rescore:
        """Platt's scaling of a model that gives these examples the log-odds ``odds``."""
        penalties = np.append(self.penalties(_OFFSET_PENALTY), _SLOPE_PENALTY)
        prior = np.append(np.zeros(len(biases)), 1.0)
        inputs = np.column_stack([self.classes, odds])
        fitted = logistic_ridge(inputs, self.found, self.weights, penalties, prior)
        slope = max(float(fitted[-1]), _LEAST_SLOPE)
        default, *extras = (fitted[:-1] + slope * biases).tolist()
        own: dict[int | str, float] = {
            label: round(default + extra, 4)
            for label, extra in zip(self.own.tolist(), extras, strict=True)
        }
        scaled = {
            name: curve._replace(adds=tuple(round(slope * add, 4) + 0.0 for add in curve.adds))
            for name, curve in curves.items()
        }
        return Rescore(bias=own | {"default": round(default, 4)}, curves=scaled)


class _Basis:
    """A line and hinges over one feature. Outside the range seen, the curve stays level."""

    def __init__(self, name: str, values: Array, found: NDArray[np.bool_]) -> None:
        ends = [values.min(), values.max(), *(_SCORE_RANGE if name == "score" else ())]
        inner = np.quantile(values[found], _KNOT_QUANTILES)
        self.knots = np.unique(np.round([min(ends), *inner, max(ends)], 3))
        self.penalties = np.full(len(self.knots) - 1, _CURVE_PENALTY * values.var())
        if name == "score":
            self.penalties[0] = _SCORE_PENALTY * values.var()
        self.centre = self._hinges(values).mean(axis=0)

    def columns(self, values: Array) -> Array:
        return self._hinges(values) - self.centre

    def curve(self, slopes: Array) -> Curve:
        return Curve(tuple((self.knots + 0.0).tolist()), tuple(self.columns(self.knots) @ slopes))

    def _hinges(self, values: Array) -> Array:
        return np.maximum(values[:, None] - self.knots[:-1], 0)


def _log_odds(chance: float) -> float:
    return math.log(chance / (1 - chance))
