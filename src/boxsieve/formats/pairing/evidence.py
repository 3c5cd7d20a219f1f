"""What the boxes say about a pairing: whether a rival one finds the targets that it misses.

Everything here looks at a bounded sample, and compares two pairings on the pictures or the classes
that they treat differently. So a weak detector, which is as weak under every rival, passes.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.suppress.overlap import box_iou

Positions = NDArray[np.int64]
Confusion = Counter[tuple[int, int]]

_PICTURES_FOR_PICTURES = 48
_PICTURES_FOR_CLASSES = 128
_CANDIDATES = 48
_TARGETS = 4000
_MATCH_IOU = 0.5
NEXT_TO_NOTHING = 0.15


class Comparison(NamedTuple):
    """How many of the sampled targets the present pairing finds, and how many its rival."""

    present: int
    rival: int
    merit: float


class _Hits(NamedTuple):
    """The targets of one picture that the best candidates of one picture find, in any class.

    ``credit`` grows from 0 at the least IoU to 1 for an exact box, as AP does. ``possible`` is
    how many targets so many candidates could find.
    """

    classes: list[tuple[int, int]]
    credit: float
    possible: int


class Evidence:
    """Matches the boxes of any picture of the candidates with those of any of the truth."""

    def __init__(self, candidates: ScoredBoxes, truth: Truth) -> None:
        self._candidates, self._truth = candidates, truth
        self._seen: dict[tuple[int, int], _Hits] = {}

    def against_pictures(self, present: Positions, rival: Positions) -> Comparison | None:
        """How a rival pairing of pictures does, if it is plainly the better one."""
        ours, others = self._inverse(present), self._inverse(rival)
        reach, rival_reach = (np.count_nonzero(side >= 0) for side in (ours, others))
        if 2 * rival_reach < reach:  # as sparse ids that are off by one meet a few by chance
            return None
        differing = np.flatnonzero(ours != others)
        scores = np.maximum(self._best_scores[ours], self._best_scores[others])[differing]
        chosen = differing[np.argsort(-scores, kind="stable")[:_PICTURES_FOR_PICTURES]].tolist()
        now, then = ([self._hits(int(side[at]), at) for at in chosen] for side in (ours, others))
        wins = sum(b.credit > a.credit for a, b in zip(now, then, strict=True))
        losses = sum(b.credit < a.credit for a, b in zip(now, then, strict=True))
        credit, rival_credit = (sum(hits.credit for hits in side) for side in (now, then))
        found, rival_found = (sum(len(hits.classes) for hits in side) for side in (now, then))
        possible = sum(hits.possible for hits in then)
        if rival_found < 2 or rival_credit < 1.1 * credit:
            return None
        # Boxes that meet by chance barely reach the least IoU.
        is_tight = rival_credit >= 0.35 * rival_found
        takes_all = credit <= NEXT_TO_NOTHING * rival_credit and is_tight
        # In a video the wrong frame's boxes match too, but less well in nearly every frame.
        is_steady = wins >= 4 * losses and wins - losses >= 4 * math.sqrt(wins + losses) > 0
        if not reach:  # any chance hit wins against no pairing at all
            is_steady = is_steady and (is_tight or 2 * rival_found >= possible)
        is_exact = rival_credit >= 0.9 * possible and wins >= 3 and not losses
        if is_steady or is_exact or (takes_all and (2 * rival_found >= possible or wins >= 8)):
            return Comparison(found, rival_found, rival_credit - credit)
        return None

    def classes(self, pictures: int = _PICTURES_FOR_CLASSES) -> "ClassEvidence":
        """Which class finds which, for two sets that have the same pictures."""
        paired = np.flatnonzero(self._inverse(np.arange(len(self._truth.pictures))) >= 0)
        chosen = paired[np.linspace(0, len(paired) - 1, min(pictures, len(paired))).astype(int)]
        hits = [self._hits(at, at) for at in chosen.tolist()]
        confusion = Counter(pair for each in hits for pair in each.classes)
        return ClassEvidence(confusion, sum(each.possible for each in hits))

    @cached_property
    def _best_scores(self) -> NDArray[np.float64]:
        """Of each picture, and at the end of none, for the position -1."""
        offsets = self._candidates.offsets
        best = np.full(len(offsets), -np.inf)
        filled = np.flatnonzero(np.diff(offsets))
        best[filled] = np.maximum.reduceat(self._candidates.scores, offsets[filled])
        return best

    @cached_property
    def _has_targets(self) -> NDArray[np.bool_]:
        counted = np.concatenate([[0], np.cumsum(~self._truth.ignore)])
        return np.diff(counted[self._truth.offsets]) > 0

    def _inverse(self, positions: Positions) -> Positions:
        """For each picture with targets, the picture with candidates that it meets, or -1."""
        own = np.flatnonzero((positions >= 0) & (self._best_scores[:-1] > -np.inf))
        inverse = np.full(len(self._truth.pictures), -1)
        inverse[positions[own]] = own
        return np.where(self._has_targets, inverse, -1)

    def _hits(self, ours: int, theirs: int) -> _Hits:
        if ours < 0:
            return _Hits([], 0.0, 0)
        if (ours, theirs) not in self._seen:
            self._seen[ours, theirs] = self._match(ours, theirs)
        return self._seen[ours, theirs]

    def _match(self, ours: int, theirs: int) -> _Hits:
        candidates, truth = self._candidates, self._truth
        rows, target_rows = candidates.rows(ours), truth.rows(theirs)
        order = -candidates.scores[rows]
        best = np.argpartition(order, min(_CANDIDATES, len(order)) - 1)[:_CANDIDATES]
        best = rows.start + best[order[best].argsort(kind="stable")]
        wanted = target_rows.start + np.flatnonzero(~truth.ignore[target_rows])[:_TARGETS]
        boxes, targets = candidates.boxes[best], truth.boxes[wanted]
        if candidates.relative != truth.relative:
            pictures = truth.pictures[theirs], candidates.pictures[ours]
            sizes = [(p.width, p.height) * 2 for p in pictures if p.width and p.height]
            if not sizes:
                return _Hits([], 0.0, 0)
            (boxes if candidates.relative else targets)[...] *= sizes[0]
        overlaps = box_iou(boxes, targets)
        closest = overlaps.max(axis=0)
        found = np.flatnonzero(closest >= _MATCH_IOU)
        finds = overlaps[:, found] >= _MATCH_IOU
        # Targets of two classes can share a place, so each prefers a box that fits it best.
        preference = finds * (1 + (overlaps.argmax(axis=1)[:, None] == found))
        ours_found = candidates.labels[best[preference.argmax(axis=0)]]
        theirs_found = truth.labels[wanted[found]]
        return _Hits(
            list(zip(ours_found.tolist(), theirs_found.tolist(), strict=True)),
            float((closest[found] - _MATCH_IOU).sum() / (1 - _MATCH_IOU)),
            min(len(best), len(wanted)),
        )


class ClassEvidence(NamedTuple):
    """How often a class of the candidates is the best-scored one on a class of targets."""

    confusion: Confusion
    possible: int

    def against(
        self, present: Mapping[int, int], rival: Mapping[int, int], *, is_fitted: bool = False
    ) -> Comparison | None:
        """How a rival pairing of classes does, if it is plainly the better one.

        A rival that ``is_fitted`` to these very boxes has to explain more of them.
        """
        moved = self.moved(present, rival)
        found, rival_found = (
            sum(self.confusion[label, pairs[label]] for label in moved if label in pairs)
            for pairs in (present, rival)
        )
        at_stake = sum(n for (label, _), n in self.confusion.items() if label in moved)
        if not rival_found or found > NEXT_TO_NOTHING * rival_found:
            return None
        total = self.confusion.total()
        is_common = rival_found >= max(0.6 * at_stake, 10 + is_fitted * 3 * len(moved))
        is_flawless = (
            rival_found == at_stake >= min(2, self.possible)
            and 2 * total >= self.possible
            and 2 * rival_found >= total * is_fitted
        )
        if is_common or is_flawless:
            return Comparison(found, rival_found, rival_found - found)
        return None

    def moved(self, present: Mapping[int, int], rival: Mapping[int, int]) -> set[int]:
        """The classes that find targets, and that the two pairings treat differently."""
        return {label for label, _ in self.confusion if present.get(label) != rival.get(label)}

    def likeliest(self, settled: Collection[int]) -> dict[int, int]:
        """The one-to-one pairing that the boxes suggest, of the classes that aren't settled."""
        pairs: dict[int, int] = {}
        for (ours, theirs), _ in self.confusion.most_common():
            if ours not in pairs and theirs not in pairs.values():
                pairs[ours] = theirs
        return {ours: theirs for ours, theirs in sorted(pairs.items()) if ours not in settled}
