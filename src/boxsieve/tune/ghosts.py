"""The ghost ellipse, fitted to where false boxes lie around targets and how near targets come."""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from boxsieve.boxes.rotated import unrotated
from boxsieve.evaluate.matching import match
from boxsieve.recipe import AnisotropicNMS
from boxsieve.tune.result import Ellipse, GhostMap
from boxsieve.tune.tuning_set import Hidden, TuningSet

Array = NDArray[np.float64]
_ALONG = np.array([0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 12, 16])
_ACROSS = np.array([0.5, 0.75, 1, 1.5, 2, 3, 4, 6])
_FIXED_ANGLES = (0.0, round(np.pi / 2, 4))
_MEDIUM_SCORE = 0.05
# Unseen targets will come a little nearer, and score a little lower, than the labelled ones.
_SIZE_MARGIN, _RATIO_MARGIN = 1.25, 0.8
_CAUTIOUS_RATIO = 0.5
_NEARLY_ALL = 0.95  # a smaller or simpler ellipse wins if it removes this share of the most
_LEAST_GHOSTS = 10
_NEIGHBOURS = 64
_MAP_POINTS = 4000


@dataclass(frozen=True, eq=False)
class _Pairs:
    """Two boxes of one class and picture each, the keeper's score being at least the other's."""

    keeper: NDArray[np.int64]
    other: NDArray[np.int64]
    ratio: Array

    def take(self, chosen: NDArray[np.bool_] | NDArray[np.int64]) -> "_Pairs":
        return _Pairs(self.keeper[chosen], self.other[chosen], self.ratio[chosen])


class Ghosts:
    """Plain NMS's boxes above ``least_score``, and how they lie to each other.

    By default that score is 0.05, or lower where over a twentieth of the found targets score less.
    """

    def __init__(self, data: TuningSet, least_score: float | None = None) -> None:
        self.data = data
        self.least_score = least_score
        self.kept, self.rows = data.plain
        self.matches = match(self.kept, data.truth)
        is_rotated = self.kept.geometry == "rotated"
        frames = self.kept.shapes if is_rotated else unrotated(self.kept.boxes)
        self.centres, self.sides = frames[:, :2], np.maximum(frames[:, 2:4], 1e-9)
        self.long_side = frames[:, 4] + np.pi / 2 * (self.sides[:, 1] > self.sides[:, 0])

    def fit(self, hidden: Hidden = ()) -> Ellipse | None:
        """The smallest ellipse that removes nearly the most ghosts and endangers no target."""
        ghosts, targets = self._split(hidden)
        directions = self._directions(ghosts)
        # No ellipse goes above the cautious ratio, so the pairs beyond it change nothing.
        ghosts = ghosts.take(ghosts.ratio <= _CAUTIOUS_RATIO)
        targets = targets.take(_RATIO_MARGIN * targets.ratio < _CAUTIOUS_RATIO)
        options = [
            option
            for direction, angle in directions
            for option in self._options(ghosts, targets, direction, angle)
        ]
        most = max((removed for removed, _ in options), default=0)
        if most < _LEAST_GHOSTS:
            return None
        return min(
            (ellipse for removed, ellipse in options if removed >= _NEARLY_ALL * most),
            key=lambda e: (e.direction == "tensor", e.along * e.across, e.max_score_ratio),
        )

    def map(self, ellipse: Ellipse | None, in_recipe: bool) -> GhostMap:
        ghosts, targets = self._split(())
        targets = targets.take(self.matches.found[targets.keeper])
        frame = (ellipse.direction, ellipse.angle) if ellipse else ("box", 0.0)
        ghosts, targets = (self._nearby_sample(pairs, *frame) for pairs in (ghosts, targets))
        return GhostMap(
            ghosts=self._offsets(ghosts, *frame),
            ghost_ratios=ghosts.ratio,
            targets=self._offsets(targets, *frame),
            target_ratios=targets.ratio,
            ellipse=ellipse,
            in_recipe=in_recipe,
        )

    def _split(self, hidden: Hidden) -> tuple[_Pairs, _Pairs]:
        """Ghosts beside found targets, and found targets beside any box that could remove them."""
        visible = self.data.visible(self.kept, hidden)
        found, scores = self.matches.found, self.kept.scores
        least = self.least_score
        if least is None:
            seen = scores[found & visible]
            least = min(_MEDIUM_SCORE, float(np.quantile(seen, 0.05))) if len(seen) else 0
        pairs = self._pairs
        pairs = pairs.take(visible[pairs.other] & (scores[pairs.other] > least))
        ghosts = found[pairs.keeper] & self.matches.false[pairs.other]
        return pairs.take(ghosts), pairs.take(found[pairs.other])

    @cached_property
    def _pairs(self) -> _Pairs:
        """Each found target with its nearest boxes, among the best of its picture and class."""
        kept, found = self.kept, self.matches.found
        floor = min(_MEDIUM_SCORE, kept.scores[found].min(initial=1), self.least_score or 1)
        rows = np.flatnonzero((kept.scores >= floor) & (kept.scores > 0))
        keys = np.column_stack([kept.picture_of_row(), kept.labels])[rows]
        pile = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        order = np.argsort(pile, kind="stable")
        pairs = [np.empty((0, 2), dtype=np.int64)]
        for members in np.split(rows[order], np.flatnonzero(np.diff(pile[order])) + 1):
            targets = members[found[members]]
            if len(targets) and len(members) > 1:
                count = min(_NEIGHBOURS, len(members))
                near = KDTree(self.centres[members]).query(self.centres[targets], count)[1]
                pairs.append(np.column_stack([np.repeat(targets, count), members[near].ravel()]))
        # Detections come best first, so the lower row is the keeper.
        both = np.sort(np.vstack(pairs), axis=1)
        codes = np.unique((both[:, 0] << 32 | both[:, 1])[both[:, 0] < both[:, 1]])
        keeper, other = codes >> 32, codes & (2**32 - 1)
        return _Pairs(keeper, other, kept.scores[other] / kept.scores[keeper])

    def _directions(self, ghosts: _Pairs) -> list[tuple[str, float]]:
        if len(ghosts.keeper) < _LEAST_GHOSTS:
            return []
        x, y = (self.centres[ghosts.other] - self.centres[ghosts.keeper]).T
        usual = float(np.angle(np.exp(2j * np.arctan2(y, x)).sum()) / 2)
        directions = [("box", 0.0), *(("fixed", a) for a in (*_FIXED_ANGLES, round(usual, 2)))]
        return directions + [("tensor", 0.0)] * (self.data.angles is not None)

    def _offsets(self, pairs: _Pairs, direction: str, angle: float) -> Array:
        sides = self.sides[pairs.keeper]
        angles = np.full(len(sides), angle)
        if direction == "tensor" and self.data.angles is not None:
            angles = self.data.angles[self.rows[pairs.keeper]]
        elif direction == "box":
            angles = self.long_side[pairs.keeper]
        x, y = (self.centres[pairs.other] - self.centres[pairs.keeper]).T
        along = x * np.cos(angles) + y * np.sin(angles)
        across = y * np.cos(angles) - x * np.sin(angles)
        return np.column_stack([along / sides.max(axis=1), across / sides.min(axis=1)])

    def _options(
        self, ghosts: _Pairs, targets: _Pairs, direction: str, angle: float
    ) -> list[tuple[int, Ellipse]]:
        """For each size, the highest safe score ratio and the number of ghosts that go."""
        ghost_squares = self._offsets(ghosts, direction, angle) ** 2
        target_squares = (self._offsets(targets, direction, angle) / _SIZE_MARGIN) ** 2
        options = []
        for along in _ALONG.tolist():
            for across in _ACROSS.tolist():
                scale = np.array([along, across]) ** -2.0
                endangered = targets.ratio[target_squares @ scale <= 1]
                ratio = min(_RATIO_MARGIN * endangered.min(initial=1), _CAUTIOUS_RATIO)
                ratio = float(np.floor(ratio * 100) / 100)
                faint = np.flatnonzero(ghosts.ratio <= ratio)
                inside = faint[ghost_squares[faint] @ scale <= 1]
                ellipse = Ellipse(
                    along=along,
                    across=across,
                    max_score_ratio=ratio,
                    direction=direction,
                    angle=angle,
                )
                options.append((len(np.unique(ghosts.other[inside])), ellipse))
        return options

    def _nearby_sample(self, pairs: _Pairs, direction: str, angle: float) -> _Pairs:
        near = np.abs(self._offsets(pairs, direction, angle)).max(axis=1) <= _ALONG[-1]
        return pairs.take(np.random.default_rng(0).permutation(np.flatnonzero(near))[:_MAP_POINTS])


def ellipse_stage(ellipse: Ellipse) -> AnisotropicNMS:
    return AnisotropicNMS(iou_threshold=0.5, **asdict(ellipse))
